"""Checks for rows and columns that would flatter or spoil a model."""
