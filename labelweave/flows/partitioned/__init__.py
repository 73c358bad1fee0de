"""`train`, `evaluate` and `retrain` on data that no one process holds."""
