"""What makes work safe to run anywhere: seeds, thread limits, compiled kernels and content hashes."""
