"""Checking a job's arguments, and reading its data."""
