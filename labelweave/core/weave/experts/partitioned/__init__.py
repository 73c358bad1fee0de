"""The experts that learn from every partition of data that no one process holds."""
