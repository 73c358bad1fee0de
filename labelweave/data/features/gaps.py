"""Counting the empty cells of typed columns."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.data.features.typed import Features


def gap_counts(features: Features) -> Array:
    """How many rows have no value in each feature column, and then in each text column."""
    values = features.values
    if sparse.issparse(values):
        counts = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1])
    else:
        counts = _is_gap(features).sum(axis=0)
    return np.append(counts, [np.sum(texts == "") for texts in features.texts.values()]).astype(np.int64)


def rows_without_values(features: Features) -> Array:
    """Which rows are empty in every column. A sparse row is empty if it lists nothing."""
    is_empty, values = np.ones(len(features), bool), features.values
    for texts in features.texts.values():
        is_empty &= texts == ""
    if is_empty.any():
        is_empty &= np.diff(values.indptr) == 0 if sparse.issparse(values) else _is_gap(features).all(axis=1)
    return is_empty


def _is_gap(features: Features) -> Array:
    is_gap = np.isnan(features.values)
    for column, levels in features.levels.items():
        if "" in levels:
            is_gap[:, column] |= features.values[:, column] == levels.index("")
    return is_gap
