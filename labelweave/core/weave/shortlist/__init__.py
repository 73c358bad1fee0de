"""Weave with many labels: a label tree is the first stage, and all that follows reads its shortlist."""
