"""Model selection: cross-validation, searches for settings, and benchmarks of methods."""
