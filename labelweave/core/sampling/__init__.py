"""Resampling of training rows, to even out rare and common labels."""
