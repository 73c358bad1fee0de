"""Training rows that no one process holds, as Weave's experts see them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import Handle, Runner
from labelweave.core.weave.inputs.scaling import Scaling
from labelweave.core.weave.inputs.weighting import repeated_rows

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Some rows' features, and their labels and unknown cells as sparse matrices."""

    X: Matrix
    Y: Matrix
    unknown: Matrix
    weights: Array


@dataclass(frozen=True)
class ScaledRows:
    """A partition's rows in one scaling. `repeats` lists each row as often as its weight asks."""

    X: Matrix
    Y: Matrix
    unknown: Matrix
    repeats: Array

    @classmethod
    def of(cls, batches: Iterable[Batch], scaling: Scaling, which: str, seed: int) -> "ScaledRows | None":
        """Scaled a batch at a time, since unscaled rows take several times the memory. None without rows."""
        parts = [(scaling.transform(b.X).scaled(which), b.Y, b.unknown, b.weights) for b in batches]
        if not parts:
            return None
        X, Y, unknown, weights = map(list, zip(*parts, strict=True))
        del parts
        return cls(_stack(X), _stack(Y), _stack(unknown), repeated_rows(np.concatenate(weights), seed))


def _stack(parts: list[Any]) -> Matrix:
    """Empties `parts` as it goes, so that the values are never all held twice."""
    if not sparse.issparse(parts[0]):
        return np.vstack(parts)
    starts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]).cumsum(dtype=np.int32)
    shape, first = (len(starts) - 1, parts[0].shape[1]), 0
    values, columns = np.empty(starts[-1], parts[0].dtype), np.empty(starts[-1], np.int32)
    while parts:
        part = parts.pop(0)
        values[first : first + part.nnz], columns[first : first + part.nnz] = part.data, part.indices
        first += part.nnz
    return sparse.csr_array((values, columns, starts), shape=shape)


class Partitions(ABC):
    """All training rows, of which Weave's `X` is a sample. Each partition is like the others.

    Attributes
    ----------
    sizes : list of int
        About how many rows each partition has.
    rows : int
    label_counts, known_counts : arrays of q int
        On how many rows each label is true, and known.
    """

    sizes: list[int]
    rows: int
    label_counts: Array
    known_counts: Array

    @abstractmethod
    def without(self, sample_rows: Array) -> "Partitions":
        """The same without these rows of the sample, their copies and their groups. The counts stay."""

    @abstractmethod
    def submit(
        self, runner: Runner, stage: str, function: Callable[..., T], number: int, *more: Any, seconds: float
    ) -> Handle[T]:
        """Starts `function(batches, *more)` on one partition, as a task. There may be no batch."""

    @property
    def label_rates(self) -> Array:
        return self.label_counts / np.maximum(self.known_counts, 1)

    def constant_labels(self) -> Array:
        """The value of each label that never varies, and -1 for the others."""
        return np.select([self.label_counts == 0, self.label_counts == self.rows], [0, 1], -1)
