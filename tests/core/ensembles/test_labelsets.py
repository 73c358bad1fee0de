from math import comb, exp

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

from labelweave import C45, CCkEL, LabelPowerset, RAkEL
from labelweave.core.ensembles.cckel import compensation, correlated_labelsets
from labelweave.core.ensembles.labelsets import list_positives, powerset_classes
from tests.samples import dense_problem, sparse_problem


def plain_powerset(estimator, X, Y):
    """A fitted classifier over the distinct rows of Y, commonest first, and those rows."""
    rows = [tuple(row) for row in Y]
    patterns = sorted(set(rows), key=lambda row: (-rows.count(row), rows.index(row)))
    return clone(estimator).fit(X, [patterns.index(row) for row in rows]), np.array(patterns)


def plain_vote_shares(estimator, X, Y, labelsets, new):
    votes, voters = np.zeros((new.shape[0], Y.shape[1])), np.zeros(Y.shape[1])
    for labelset in labelsets:
        model, patterns = plain_powerset(estimator, X, Y[:, labelset])
        votes[:, labelset] += patterns[model.predict(new)]
        voters[labelset] += 1
    return votes / voters


@pytest.mark.parametrize("estimator", [C45(), GaussianNB()])
def test_powerset_gives_the_likeliest_row_and_marginal_scores(estimator):
    X, Y = dense_problem(300, q=5)
    model, patterns = plain_powerset(estimator, X[:200], Y[:200])
    fitted = LabelPowerset(estimator).fit(X[:200], Y[:200])
    assert_array_equal(fitted.predict(X[200:]), patterns[model.predict(X[200:])])
    assert_allclose(fitted.predict_proba(X[200:]), model.predict_proba(X[200:]) @ patterns, atol=1e-12)


@given(
    seed=st.integers(0, 10**6), q=st.sampled_from([1, 3, 70, 200]), density=st.sampled_from([0, 0.01, 0.5, 1])
)
def test_rows_share_a_class_exactly_when_they_agree_on_the_labelset(seed, q, density):
    rng = np.random.default_rng(seed)
    Y = (rng.random((20, q)) < density).astype(np.uint8)[rng.integers(20, size=50)]
    labelset = rng.permutation(q)[: max(1, q - 1)]
    classes, examples = powerset_classes(list_positives(Y), labelset)
    assert_array_equal(Y[examples[classes]][:, labelset], Y[:, labelset])
    assert len(examples) == len(np.unique(Y[:, labelset], axis=0))
    assert (np.diff(np.bincount(classes)) <= 0).all()


@pytest.mark.parametrize(
    ("problem", "estimator"), [(dense_problem, C45()), (sparse_problem, C45()), (dense_problem, GaussianNB())]
)
def test_cckel_follows_its_equations(problem, estimator):
    X, Y = problem(300, q=12)
    Y[60:, -1] = 0
    Y[:, 1] = Y[:, 0]
    fitted = CCkEL(estimator, lambda2=3, order_ties=False).fit(X[:200], Y[:200])
    assert len({tuple(labelset) for labelset in fitted.labelsets_}) < 12, "repeated labelsets must vote again"
    shares = plain_vote_shares(estimator, X[:200], Y[:200], fitted.labelsets_, X[200:])
    ratios = [(200 - count) / count for count in Y[:200].sum(axis=0)]
    factors = np.array([1 + 1 / (1 + exp(-0.02 * (ratio - 3))) if ratio >= 3 else 1 for ratio in ratios])
    assert_allclose(fitted.predict_scores(X[200:]), factors * shares / 2)
    assert_array_equal(fitted.predict(X[200:]), factors * shares > 0.5)
    assert ((factors * shares > 0.5) & (shares <= 0.5)).any()


def test_compensation_by_hand():
    # Of 100 rows: constant labels, a majority label, ratios of 3 and 4, and a ratio of 99.
    factors = compensation(np.array([0, 100, 95, 25, 20, 1]), 100, 0.02, 4)
    assert_allclose(factors, [1, 1, 1, 1, 1.5, 1.869892], atol=1e-6)


@pytest.mark.parametrize(("q", "k"), [(1, 1), (2, 2), (6, 3), (11, 3), (14, 4)])
def test_cckel_takes_a_third_of_the_labels(q, k):
    assert [len(labelset) for labelset in CCkEL().fit(*dense_problem(40, q=q)).labelsets_] == [k] * q


@given(seed=st.integers(0, 10**6), k=st.integers(1, 9))
def test_labelsets_hold_the_labels_of_largest_jaccard_index(seed, k):
    Y = np.random.default_rng(seed).random((30, 9)) < np.linspace(0, 0.5, 9)
    for label, labelset in enumerate(correlated_labelsets(Y.astype(np.uint8), k)):
        jaccard = np.array(
            [(Y[:, label] & other).sum() / max((Y[:, label] | other).sum(), 1) for other in Y.T]
        )
        assert labelset[0] == label
        assert_allclose(jaccard[labelset[1:]], np.sort(np.delete(jaccard, label))[::-1][: k - 1])


def test_jaccard_ties_do_not_follow_column_order():
    Y = np.eye(6, dtype=np.uint8).repeat([1, 2, 3, 5, 8, 13], axis=0)
    order = np.array([3, 0, 5, 1, 4, 2])
    assert_array_equal(order[correlated_labelsets(Y[:, order].copy(), 3)], correlated_labelsets(Y, 3)[order])


@pytest.mark.parametrize("disjoint", [False, True])
def test_rakel_turns_a_label_on_from_half_of_its_votes(disjoint):
    X, Y = dense_problem(300, q=7)
    fitted = RAkEL(disjoint=disjoint, order_ties=False, random_state=0).fit(X[:200], Y[:200])
    shares = plain_vote_shares(C45(), X[:200], Y[:200], fitted.labelsets_, X[200:])
    assert_allclose(fitted.predict_scores(X[200:]), shares)
    assert_array_equal(fitted.predict(X[200:]), shares >= 0.5)


@given(seed=st.integers(0, 10**6), q=st.integers(1, 12), k=st.integers(1, 6))
def test_overlapping_labelsets_are_distinct_and_cover_every_label(seed, q, k):
    labelsets = RAkEL(k=k, random_state=seed).fit(*dense_problem(10, q=q)).labelsets_
    assert (
        len({tuple(labelset) for labelset in labelsets}) == len(labelsets) == min(2 * q, comb(q, min(k, q)))
    )
    assert {len(set(labelset)) for labelset in labelsets} == {min(k, q)}
    assert set(np.concatenate(labelsets)) == set(range(q))


@pytest.mark.parametrize(
    ("q", "k", "sizes"), [(6, 3, [3, 3]), (7, 3, [3, 4]), (8, 3, [3, 3, 2]), (2, 3, [2]), (3, 1, [1, 1, 1])]
)
def test_disjoint_labelsets_divide_the_labels(q, k, sizes):
    labelsets = RAkEL(k=k, disjoint=True, random_state=0).fit(*dense_problem(10, q=q)).labelsets_
    assert [len(labelset) for labelset in labelsets] == sizes
    assert sorted(np.concatenate(labelsets)) == list(range(q))


def test_too_few_labelsets_are_reported():
    fitted = RAkEL(k=2, n_labelsets=2, random_state=0).fit(*dense_problem(q=7))
    assert fitted.training_summary()["notes"][0].startswith("3 labels are in no labelset")
