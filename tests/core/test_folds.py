import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from labelweave.core.errors import UserError
from labelweave.core.folds import MultiLabelKFold, group_folds, split_rows, stratified_folds, time_periods


def rare_labels(n, q, seed=0):
    return np.random.default_rng(seed).random((n, q)) < np.geomspace(0.01, 0.4, q)


def unevenness(Y, fold_of):
    counts = np.array([Y[fold_of == fold].sum(axis=0) for fold in np.unique(fold_of)])
    return (counts.var(axis=0) / counts.mean(axis=0)).mean()


@given(seed=st.integers(0, 1000), folds=st.integers(2, 7), extra=st.integers(0, 20), rate=st.floats(0, 1))
def test_every_row_is_tested_once_and_no_fold_is_empty(seed, folds, extra, rate):
    rng = np.random.default_rng(seed)
    Y = rng.random((folds + extra, 3)) < rate
    groups = np.r_[np.arange(folds), rng.integers(folds + 2, size=extra)]
    for grouping in (None, groups):
        splits = split_rows(Y, folds, seed=seed, groups=grouping)
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(Y)))
        for split in splits:
            assert len(split.test) > 0
            assert sorted([*split.train, *split.test]) == list(range(len(Y)))
            assert grouping is None or not set(groups[split.train]) & set(groups[split.test])


def test_exclusive_labels_are_shared_out_exactly():
    Y = np.repeat(np.eye(4, 3, dtype=int), [5, 10, 35, 50], axis=0)
    fold_of = stratified_folds(Y, 5, seed=3)
    for fold in range(5):
        assert Y[fold_of == fold].sum(axis=0).tolist() == [1, 2, 7]
    assert np.bincount(fold_of).tolist() == [20] * 5


def test_labels_are_far_more_even_than_by_chance():
    Y = rare_labels(1000, 20)
    assert unevenness(Y, stratified_folds(Y)) < 0.1 * unevenness(Y, np.arange(1000) % 5)


def test_group_folds_balance_labels_and_sizes():
    Y, groups = rare_labels(1000, 20), np.random.default_rng(1).integers(200, size=1000)
    by_size = np.empty(1000, dtype=int)
    for fold, (_, test) in enumerate(GroupKFold(5).split(Y, groups=groups)):
        by_size[test] = fold
    fold_of = group_folds(Y, groups)
    assert unevenness(Y, fold_of) < 0.3 * unevenness(Y, by_size)
    assert np.ptp(np.bincount(fold_of)) <= 20


@pytest.mark.parametrize("groups", [None, np.arange(100) // 3])
def test_the_seed_decides_and_repeats_differ(groups):
    def tests(seed):
        return [tuple(split.test) for split in split_rows(rare_labels(100, 5), 2, 2, seed, groups)]

    assert tests(0) == tests(0)
    assert len({*tests(0), *tests(1)}) == 8


@given(times=st.lists(st.integers(0, 9), min_size=4, max_size=40).filter(lambda times: len(set(times)) > 3))
def test_time_folds_test_on_strictly_later_rows(times):
    times = np.array(times)
    splits = split_rows(np.ones((len(times), 1)), 3, repeats=2, times=times)
    assert len(splits) == 3
    for split in splits:
        assert split.train.tolist() == np.flatnonzero(times < times[split.test].min()).tolist()
        assert times[split.train].max() < times[split.test].min()


def test_times_given_as_text_are_ordered_as_times():
    assert time_periods(["10", "9", "100", "11"], 2).tolist() == [0, 0, 1, 1]
    assert time_periods(["2024-01-01T23:00-05:00", "2024-01-02T01:00Z"], 2).tolist() == [1, 0]


def test_time_folds_do_not_train_on_tested_groups():
    (split,) = split_rows(np.ones((4, 1)), 1, times=[1, 2, 3, 4], groups=list("abac"))
    assert (split.train.tolist(), split.test.tolist()) == ([1], [2, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2 folds"),
        ({"folds": 5}, "at least 5 rows"),
        ({"repeats": 0}, "at least 1 repeat"),
        ({"groups": list("aaaa")}, "at least 2 groups"),
        ({"groups": ["a", None, "b", "c"]}, "Row 2 has no group"),
        ({"groups": [1, 2]}, "4 rows, but 2"),
        ({"times": [1, 1, 2, 2]}, "at least 3 different times"),
        ({"times": ["1/2/2020"] * 4}, "neither a number nor a date"),
        ({"times": [1, 2, 3, 4], "groups": list("aaaa")}, "no rows to train on"),
    ],
)
def test_impossible_folds_are_explained(options, message):
    with pytest.raises(UserError, match=message):
        split_rows(np.eye(4), **{"folds": 2, **options})


def test_the_splitter_keeps_copies_of_a_row_on_one_side():
    groups = np.arange(120) // 2
    X, Y = groups[:, None], np.random.default_rng(0).integers(2, size=(60, 4))[groups]

    def accuracy(**options):
        return (cross_val_predict(KNeighborsClassifier(1), X, Y, cv=MultiLabelKFold(), **options) == Y).mean()

    assert accuracy(groups=groups) < 0.65 < 0.85 < accuracy()
