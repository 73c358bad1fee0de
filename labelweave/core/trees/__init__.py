"""C4.5, compiled: `features` prepares, `growth` grows, `pruning` prunes and `forest` predicts.

Kernels here call kernels in other files, and numba's cache watches only the caller's file. After editing
one, delete `__pycache__` in this folder.
"""
