"""Finds the rows of a table that stand for the same item, as when two exports overlap."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.copies import group_copies, merge_groups
from labelweave.data.dataset import Dataset
from labelweave.data.features.hashes import row_hashes
from labelweave.data.features.text import count_words
from labelweave.data.features.typed import Features

_MOST_ROWS_PER_ID = 10


def find_copies(dataset: Dataset) -> Array | None:
    """A group number for each row, or None if no row is a copy.

    Copies have the same features, or the same id, or the same text: a status or an age may have changed
    between two exports of one item.
    """
    features = dataset.features
    views = [features]
    if features.texts and features.names:
        views.append(features.without(features.names))
    by_content = [group_copies(row_hashes(view), partial(_values_and_words, view)) for view in views]
    return merge_groups(*by_content, _same_id(dataset.ids))


def _values_and_words(features: Features, rows: Array) -> Matrix:
    words = [count_words(texts[rows]).matrix for texts in features.texts.values()]
    return sparse.hstack([sparse.csr_array(features.values[rows]), *words], format="csr")


def _same_id(ids: Array | None) -> Array | None:
    if ids is None:
        return None
    numbers = pd.factorize(ids)[0]
    counts = np.bincount(numbers)[numbers]
    shared = (counts > 1) & (counts <= _MOST_ROWS_PER_ID) & (ids != "")
    return np.where(shared, numbers, -1 - np.arange(len(ids))) if shared.any() else None
