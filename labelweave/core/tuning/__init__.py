"""Searching for settings: the spaces, the order of work, and successive halving."""
