from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge as Oracle

from labelweave.core.tagging.choice import choose_rows, reduce_variance
from labelweave.core.tagging.mistakes import audit_labels, size_distribution
from labelweave.core.tagging.scores import LabelScores, Likeness
from labelweave.core.tagging.similarity import KernelRidge, table_kernel
from labelweave.data.labels.rules import resolve_rules
from labelweave.data.labels.rules_file import read_rules

seeds = st.integers(0, 1000)


@given(seeds)
def test_held_out_scores_are_those_of_a_fit_without_the_group(seed):
    rng = np.random.default_rng(seed)
    kernel, Y, groups = (
        table_kernel(rng.normal(size=(12, 3))),
        rng.integers(0, 2, (12, 2)),
        rng.integers(0, 7, 12),
    )
    scores = KernelRidge(kernel, Y, 0.5).held_out_scores(groups)
    out, rates = groups == groups[0], Y.mean(axis=0)
    oracle = Oracle(alpha=0.5, kernel="precomputed").fit(kernel[~out][:, ~out], Y[~out] - rates)
    np.testing.assert_allclose(scores[out], oracle.predict(kernel[out][:, ~out]) + rates, atol=1e-4)


@given(seeds)
def test_each_chosen_row_most_lowers_the_variance(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(10, 6)), rng.uniform(0.2, 2, 10)
    kernel, expected = X @ X.T, []

    def variance(rows):
        explained = kernel[:, rows] @ np.linalg.solve(
            kernel[np.ix_(rows, rows)] + np.eye(len(rows)) / 2, kernel[rows]
        )
        return weights @ (kernel - explained).diagonal()

    for _ in range(4):
        drops = {r: variance(expected) - variance([*expected, r]) for r in range(10) if r not in expected}
        expected.append(max(drops, key=drops.get))
    assert reduce_variance(kernel, weights, 4).tolist() == expected


def test_the_clusters_without_a_tagged_row_come_first_the_larger_before_the_smaller():
    cluster = np.repeat([0, 0, 1, 2], [10, 30, 8, 20])
    X = 6 * np.eye(3)[cluster] + np.random.default_rng(0).normal(0, 0.2, (68, 3))
    choices = choose_rows(Likeness(table_kernel(X)), np.ones((10, 1), np.uint8), 2, None, 0)
    assert [cluster[10 + choice.row] for choice in choices] == [2, 1]
    assert [round(58 * choice.share) for choice in choices] == [20, 8]


def test_the_chance_of_each_number_of_labels():
    chances, expected = np.array([0.1, 0.5, 0.8, 0.3]), np.zeros(5)
    for on in product([0, 1], repeat=4):
        expected[sum(on)] += np.where(on, chances, 1 - chances).prod()
    np.testing.assert_allclose(size_distribution(chances[None], 4)[:, 0], expected)


def test_each_kind_of_slip_is_found_and_undone_but_an_unknown_cell_is_none():
    rng = np.random.default_rng(0)
    truth = np.tile([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 1]], (40, 1)).astype(np.uint8)
    Y, unknown = truth.copy(), np.zeros(truth.shape, bool)
    Y[:4] = [[1, 0, 0, 0, 0], [0, 0, 1, 0, 1], [0, 0, 1, 1, 0], [0, 0, 0, 1, 1]]
    Y[6, 1], unknown[6, 1] = 0, True
    found = audit_labels(
        Likeness(table_kernel(truth + rng.normal(0, 0.1, truth.shape))), Y, None, unknown, None, 0
    )
    assert np.flatnonzero(found.suspicion > 1 / 3).tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(found.proposed[:4], truth[:4])


def test_names_rank_the_labels_of_rows_that_resemble_no_other():
    rng = np.random.default_rng(0)
    truth = np.eye(4, dtype=np.uint8)[rng.integers(4, size=80)]
    scores = LabelScores(Likeness(np.eye(80), 0.4 * truth + rng.normal(0, 0.05, truth.shape)), truth[:60])
    chances = scores.calibration(0).probabilities(scores.untagged)
    np.testing.assert_array_equal(chances > 0.5, truth[60:])


@settings(max_examples=10)
@given(seeds)
def test_every_proposal_keeps_the_rules_and_every_row_that_breaks_one_is_certain(seed):
    rng = np.random.default_rng(seed)
    rules = resolve_rules(read_rules({"implies": {"b": ["a"]}, "excludes": {"a": ["c"]}}), list("abcd"))
    X = rng.normal(size=(60, 4))
    Y = (X + rng.normal(size=X.shape) > 0.7).astype(np.uint8)
    Y[:, 0] |= Y[:, 1]
    found = audit_labels(Likeness(table_kernel(X)), Y, None, None, rules, seed)
    a, b, c, _ = found.proposed.T
    assert not (b & ~a).any() and not (a & c).any()
    np.testing.assert_array_equal(found.forbidden, Y[:, 0] & Y[:, 2])
    assert (found.suspicion[found.forbidden] == 1).all()
