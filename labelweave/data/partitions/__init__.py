"""Data that no one process holds: cutting it into partitions, and what is read from them on the workers."""
