"""Checks that a model from a file is one that training could have made, before anything predicts with it.

Compiled kernels do not check their indices, so a wrong one would crash the process or read other memory.
Only what prediction reads is checked. A failed check raises ValueError.
"""
