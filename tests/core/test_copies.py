import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from labelweave import Weave
from labelweave.core.copies import copies_in, merge_groups
from labelweave.core.folds import split_rows


def together(groups):
    return np.equal.outer(groups, groups)


@given(seed=st.integers(0, 1000), container=st.sampled_from([np.asarray, sparse.csr_array]))
def test_copies_are_the_rows_that_were_repeated(seed, container):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 12)) * (rng.random((100, 12)) < 0.7)
    origin = np.append(np.arange(100), rng.integers(100, size=30))
    assert (together(copies_in(container(X[origin]))) == together(origin)).all()
    assert copies_in(container(X)) is None


@pytest.mark.parametrize("columns", [3, 6, 9])
def test_rows_that_are_equal_by_chance_are_not_copies(columns):
    assert copies_in(np.random.default_rng(0).integers(2, size=(600, columns)).astype(float)) is None


def test_a_few_common_inputs_are_not_copies_even_when_their_columns_repeat_each_other():
    category = np.random.default_rng(0).integers(40, size=2000)
    assert copies_in(np.column_stack([category, category // 2, category * 3.0, -category])) is None


def test_groups_are_joined_through_shared_rows():
    merged = merge_groups(np.array([0, 0, 1, 2, 3]), None, np.array([5, 6, 6, 7, 8]))
    assert (together(merged) == together(np.array([0, 0, 0, 1, 2]))).all()


def test_groups_are_not_chained_into_one():
    pairs = np.arange(100) // 2
    assert (merge_groups(pairs, np.roll(pairs, 1)) == pairs).all()


@pytest.mark.parametrize("rule", [{}, {"groups": np.arange(120) // 6}, {"times": np.arange(120)}])
def test_no_split_tests_on_a_copy_of_a_training_row(rule):
    rng = np.random.default_rng(0)
    copies = rng.permutation(np.append(np.arange(90), np.arange(30)))
    for split in split_rows(rng.integers(2, size=(120, 3)), 3, copies=copies, **rule):
        assert len(split.train) > 10
        assert not set(copies[split.train]) & set(copies[split.test])


def test_repeated_rows_do_not_make_weave_believe_in_noise():
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(150), 2)
    X, Y = rng.normal(size=(150, 10))[rows], rng.integers(2, size=(150, 3))[rows]
    assert not Weave(target_precision=0.9).fit(X, Y).training_summary()["target_reached"]
