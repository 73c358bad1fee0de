"""Cholesky's factorisation, by scipy's LAPACK but without the GIL, which scipy's own wrappers hold."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from labelweave.core.arrays import Array

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


class Cholesky:
    """The factor of a positive definite matrix, in its precision. Only the upper triangle is read.

    Raises `LinAlgError` for any other matrix.
    """

    def __init__(self, matrix: Array, overwrite: bool = False) -> None:
        if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
            raise ValueError(f"Only a square matrix has a factor, not one of shape {matrix.shape}.")
        self._side = side = len(matrix)
        # L is the lower triangle, in LAPACK's column order. The rest is what the matrix held.
        self._lower = np.array(matrix.T, order="F", copy=None if overwrite else True)
        _call("potrf", self._lower.dtype, b"L", side, self._lower, side)

    def diagonal(self) -> Array:
        return self._lower.diagonal()

    def solve(self, values: Array) -> Array:
        """The matrix's inverse times `values`."""
        side, solved = self._side, np.array(values, dtype=self._lower.dtype, order="F")
        if len(solved) != side:
            raise ValueError(f"The matrix has {side} rows, but the values have {len(solved)}.")
        _call("potrs", solved.dtype, b"L", side, solved.size // side, self._lower, side, solved, side)
        return solved

    def inverse_factor(self) -> Array:
        """L⁻¹ on and below the diagonal. What is above it means nothing."""
        inverse = self._lower.copy(order="F")
        _call("trtri", inverse.dtype, b"L", b"N", self._side, inverse, self._side)
        return inverse

    def inverse(self) -> Array:
        lower = self._lower.copy(order="F")
        _call("potri", lower.dtype, b"L", self._side, lower, self._side)
        return np.ascontiguousarray(np.where(np.tri(self._side, dtype=bool), lower, lower.T))


def _call(name: str, dtype: np.dtype, *arguments: bytes | int | Array) -> None:
    failure = ctypes.c_int()
    routine = _routine(_PREFIXES[dtype] + name, len(arguments) + 1)
    routine(*map(_pointer, arguments), ctypes.byref(failure))
    if failure.value:
        raise np.linalg.LinAlgError(f"The matrix is not positive definite ({name} gave {failure.value}).")


def _pointer(value: bytes | int | Array) -> object:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return ctypes.byref(ctypes.c_int(value)) if isinstance(value, int) else value


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
