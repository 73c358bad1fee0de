"""Readers, the steps from tables to features and labels, and the model file."""
