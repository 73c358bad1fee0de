"""Checks of one attribute: its shape, and that its values are finite or in range."""

from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array


def require(holds: Any, part: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {type(part).__name__} has impossible {what}")


def numbers(part: Any, name: str, *shape: int | None, infinite: bool = False) -> tuple[int, ...]:
    """The shape of `part.name`, a number, array or CSR matrix, which must be `shape`. None is any length."""
    value = getattr(part, name)
    require(_has_shape(value, shape), part, name)
    if sparse.issparse(value):
        require(value.format == "csr" and (np.diff(value.indptr) >= 0).all(), part, name)
    values = np.asarray(value.data if sparse.issparse(value) else value)
    require(values.dtype.kind in "biuf", part, name)
    require(not np.isnan(values).any() if infinite else np.isfinite(values).all(), part, name)
    return np.shape(value)


def indices(part: Any, name: str, stop: float, *shape: int | None, start: int = 0) -> Array:
    """`part.name`, which must be whole numbers from `start` and below `stop`, in `shape`."""
    values = np.asarray(getattr(part, name))
    require(_has_shape(values, shape) and within(values, stop, start), part, name)
    return values


def label_rows(part: Any, name: str, q: int) -> int:
    """The number of rows in `part.name`, which must be a sparse matrix that lists each row's labels once."""
    n, _ = numbers(part, name, None, q)
    rows = getattr(part, name)
    require(rows.has_canonical_format and (rows.data == 1).all(), part, name)
    return n


def within(values: Array, stop: float, start: int = 0) -> bool:
    return not values.size or bool(values.dtype.kind in "iu" and start <= values.min() <= values.max() < stop)


def _has_shape(value: Any, shape: tuple[int | None, ...]) -> bool:
    found = np.shape(value)
    return len(found) == len(shape) and all(b in (None, a) for a, b in zip(found, shape, strict=True))
