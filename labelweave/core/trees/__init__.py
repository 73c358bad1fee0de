"""C4.5 in numba: `features` sorts the columns, `growth` grows, `pruning` prunes and `forest` predicts."""
