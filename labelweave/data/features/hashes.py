"""Row hashes, which find a training row again in a later export. They are part of the model format."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, blocks
from labelweave.data.features.typed import Features
from labelweave.data.schema.names import fold, name_key

# A spreadsheet keeps 15 digits of a number and a CSV file 17, so the last bits must not count.
_DROPPED_BITS = 12


def row_hashes(features: Features) -> Array:
    """A uint64 for each row: a sum over its cells, so the order of rows and columns does not matter."""
    salts = hash_texts(map(name_key, features.names))
    first_level = np.full(len(salts), -1)
    sizes = [len(levels) + 1 for levels in features.levels.values()]
    first_level[list(features.levels)] = np.cumsum([0, *sizes])[:-1]
    # Each column's hashes start with that of a missing value.
    level_hashes = hash_texts(level for levels in features.levels.values() for level in ("", *levels))

    def cell_hashes(columns: Array, values: Array) -> Array:
        bits = np.where(np.isnan(values), np.nan, values).view(np.uint64)
        bits = (bits + np.uint64(1 << (_DROPPED_BITS - 1))) >> np.uint64(_DROPPED_BITS)
        nominal = first_level[columns] >= 0
        codes = np.nan_to_num(values[nominal], nan=-1).astype(int)
        bits[nominal] = level_hashes[first_level[columns[nominal]] + 1 + codes]
        return mix_bits(bits ^ salts[columns])

    # Start from a row of zeros and add the differences, which is the same for dense and sparse rows.
    of_zero = cell_hashes(np.arange(len(salts)), np.zeros(len(salts))) if len(features) else salts
    hashes = np.full(len(features), of_zero.sum(), np.uint64)
    is_sparse = sparse.issparse(features.values)
    for rows in blocks(len(features), 50_000 if is_sparse else 1_000_000 // max(1, len(salts))):
        part = sparse.csr_array(features.values[rows])
        totals = np.zeros(part.nnz + 1, np.uint64)
        np.cumsum(cell_hashes(part.indices, part.data) - of_zero[part.indices], out=totals[1:])
        hashes[rows] += np.diff(totals[part.indptr])
    for name, texts in features.texts.items():
        hashes += mix_bits(hash_texts(map(fold, texts)) ^ hash_texts([name_key(name)]))
    return hashes


def hash_texts(texts: Iterable[str]) -> Array:
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def mix_bits(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
