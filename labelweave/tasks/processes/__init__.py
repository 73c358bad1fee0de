"""The server processes that labelweave starts, and the folder where it keeps their state."""
