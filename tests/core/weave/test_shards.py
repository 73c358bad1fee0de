from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from labelweave.core.runner import SerialRunner
from labelweave.core.weave.experts.columns import share_columns
from labelweave.core.weave.inputs import shards
from labelweave.core.weave.training import Training

VALUES = st.lists(st.sampled_from([1, 2, 255, 256, -1, 0.5, 1e300, np.nan]), min_size=1, max_size=3)


def matrix(rows, width, values):
    rng = np.random.default_rng(rows)
    places = rng.integers(rows, size=2 * rows), np.append(rng.integers(width, size=2 * rows - 1), width - 1)
    X = sparse.csr_array((np.ones(2 * rows), np.array(places, np.int32)), shape=(rows, width))
    X.data = rng.choice(np.array(values, float), X.nnz)
    return X


def assert_same(found, expected):
    assert (found.shape, found.format) == (expected.shape, expected.format)
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


@given(rows=st.integers(2, 60), width=st.sampled_from([1, 70, 2**16, 2**16 + 1]), values=VALUES)
def test_shards_lose_nothing(rows, width, values):
    X = matrix(rows, width, values)
    with patch.object(shards, "_FEWEST_VALUES", 0):
        parts = shards.divide(X)
    assert len(parts) > 1
    assert_same(shards.join_shards(*parts), X)


def test_counts_travel_in_three_bytes_each():
    X = matrix(50, 70, [1, 255])
    shard = shards.Shard.of(X, slice(0, 50))
    assert shard.columns.nbytes + shard.values.nbytes == 3 * X.nnz


@given(rows=st.integers(8, 60), values=VALUES)
def test_joined_columns_are_the_standardised_features(rows, values):
    X, Y = matrix(rows, 70, values), sparse.csr_array(np.eye(rows, 2, dtype=np.uint8))
    with patch.object(shards, "_FEWEST_VALUES", 0):
        training = Training.of(SerialRunner(), X, Y, None, 0)
    assert_same(
        share_columns(training).result(),
        sparse.csc_array(training.scaling.result().transform(X).standardised),
    )
