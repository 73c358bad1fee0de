"""Multi-label methods that are built from single-label classifiers, by default `C45`."""
