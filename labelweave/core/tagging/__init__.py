"""Choosing the rows to tag next, and finding the rows that were tagged wrongly."""
