"""What Weave learns from: the rows with their weights, their scalings, and their shards or partitions."""
