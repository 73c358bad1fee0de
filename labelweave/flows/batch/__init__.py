"""Predicting files and folders of any size, and watching them for drift."""
