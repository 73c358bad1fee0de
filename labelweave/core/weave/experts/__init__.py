"""The stronger models that Weave sends its doubtful rows to."""
