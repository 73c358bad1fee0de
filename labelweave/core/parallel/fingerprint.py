"""Content hashes of Python values, by which equal tasks and arguments are recognised."""

import hashlib
import weakref
from dataclasses import dataclass, fields, is_dataclass
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from scipy import sparse

_WORTH_REMEMBERING = 50_000
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class AsArray:
    """A CSR matrix that hashes as its dense copy would, though only a few rows are ever dense."""

    matrix: Any

    def content_name(self) -> str:
        (n, q), digest = self.matrix.shape, hashlib.sha256()
        starts, columns, values = self.matrix.indptr, self.matrix.indices, self.matrix.data
        cells = np.repeat(np.arange(n) * q, np.diff(starts)) + columns
        step = max(1, _CELLS_AT_ONCE // max(q, 1))
        for first in range(0, n, step):
            last = min(first + step, n)
            block, stored = np.zeros((last - first) * q, values.dtype), slice(starts[first], starts[last])
            block[cells[stored] - first * q] = values[stored]
            digest.update(block.data)
        return f"{values.dtype.str}{(int(n), int(q))}{digest.hexdigest()}"


def is_plain_array(value: Any) -> bool:
    """Whether `value` is a dense or compressed sparse array whose bytes are its whole content."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufU"
    return sparse.issparse(value) and value.format in ("csr", "csc")


class Fingerprints:
    """Hashes values. A large array is hashed once, so it must not change while this object is in use."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], str]] = {}

    def __call__(self, value: Any) -> str:
        digest = hashlib.sha256()
        self._feed(value, digest)
        return digest.hexdigest()[:32]

    def _feed(self, value: Any, digest: Any) -> None:
        if isinstance(value, AsArray):
            digest.update(f"ndarray({value.content_name()})".encode())
            return
        digest.update(type(value).__qualname__.encode() + b"(")
        if value is None or isinstance(value, (bool, int, float, str, bytes, slice, range, np.generic)):
            digest.update(repr(value).encode())
        elif type(value) is np.ndarray and is_plain_array(value):
            digest.update(self._array(value).encode())
        elif is_plain_array(value):
            self._feed((value.shape, value.data, value.indices, value.indptr), digest)
        elif isinstance(value, (list, tuple)):
            for part in value:
                self._feed(part, digest)
        elif isinstance(value, dict):
            self._feed(list(value.items()), digest)
        elif isinstance(value, FunctionType):
            digest.update(f"{value.__module__}.{value.__qualname__}".encode())
        elif is_dataclass(value) and not isinstance(value, type):
            self._feed([getattr(value, field.name) for field in fields(value)], digest)
        else:
            digest.update(joblib.hash(value).encode())
        digest.update(b")")

    def _array(self, array: np.ndarray) -> str:
        key = id(array)
        known = self._known.get(key)
        if known and known[0]() is array:
            return known[1]
        content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
        name = f"{array.dtype.str}{array.shape}{content}"
        if array.nbytes > _WORTH_REMEMBERING:
            remembered = self._known
            remembered[key] = weakref.ref(array, lambda _: remembered.pop(key, None)), name
        return name
