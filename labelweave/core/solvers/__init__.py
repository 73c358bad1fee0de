"""Numerical solvers that several methods share. They know nothing of labels' meaning."""
