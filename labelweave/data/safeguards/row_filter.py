"""Which rows a model has seen, in a bounded number of bits: a Bloom filter of their copy keys."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.stored import stored
from labelweave.data.features.hashes import mix_bits, row_hashes
from labelweave.data.features.typed import Features

_BITS_PER_ROW, _MOST_BITS, _PROBES = 16, 2**28, 3


def copy_keys(features: Features) -> Array:
    """A uint64 that a row shares with its copies. Beside a text, the other columns may have changed."""
    if not (features.texts and features.names):
        return row_hashes(features)
    has_text = np.logical_or.reduce([texts != "" for texts in features.texts.values()])
    return np.where(has_text, row_hashes(features.without(features.names)), row_hashes(features))


@stored("RowFilter")
@dataclass(frozen=True, eq=False)
class RowFilter:
    """It holds every key that was added, and by chance 1 in 200 others, or more past 16 million rows."""

    bits: Array

    @classmethod
    def for_rows(cls, rows: int) -> "RowFilter":
        return cls(np.zeros(min(_BITS_PER_ROW * max(rows, 1000), _MOST_BITS) // 8, np.uint8))

    @property
    def false_share(self) -> float:
        """The share of other keys that it holds by chance."""
        return float(np.bitwise_count(self.bits).mean() / 8) ** _PROBES

    def add(self, keys: Array) -> None:
        np.bitwise_or.at(self.bits, *self._places(keys))

    def holds(self, keys: Array) -> Array:
        places, masks = self._places(keys)
        return np.asarray((self.bits[places] & masks).all(axis=0))

    def _places(self, keys: Array) -> tuple[Array, Array]:
        bits = mix_bits(keys + np.arange(_PROBES, dtype=np.uint64)[:, None]) % np.uint64(8 * len(self.bits))
        return (bits >> 3).astype(np.intp), (1 << (bits & 7)).astype(np.uint8)
