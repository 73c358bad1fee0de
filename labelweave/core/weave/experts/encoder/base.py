"""What the heads on the encoder read, and what they have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.encoders.states import TokenStates


@dataclass(frozen=True)
class EncodedRows:
    states: TokenStates
    terms: Matrix  # the n-grams and other columns, weighted by IDF

    @cached_property
    def pooled(self) -> Array:
        return self.states.pooled()

    def __getitem__(self, rows: Array | slice) -> "EncodedRows":
        return EncodedRows(self.states[rows], self.terms[rows])

    def __len__(self) -> int:
        return len(self.states)


class Head(Protocol):
    def scores(self, rows: EncodedRows) -> Array:
        """m × n × q, on the 0-1 scale."""


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, at length 1. Zeros stay zeros."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
