"""C4.5, compiled: `features` prepares, `growth` grows, `pruning` prunes and `forest` predicts."""
