from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from labelweave.core.runner import SerialRunner
from labelweave.core.validation import check_sparse_labels
from labelweave.core.weave import calibration
from labelweave.core.weave.decisions.deferral import fewest_rows
from labelweave.core.weave.decisions.review import fit_review
from labelweave.core.weave.decisions.thresholds import Decision, fit_decision
from labelweave.core.weave.experts.backpropagation import _sigmoid
from labelweave.core.weave.experts.basis import Basis
from labelweave.core.weave.experts.forest import ForestExpert
from labelweave.core.weave.experts.kernel import KernelExpert
from labelweave.core.weave.experts.logistic import LogisticExpert
from labelweave.core.weave.experts.network import NetworkExpert
from labelweave.core.weave.inputs.scaling import QUANTILE_OR_IDF, STANDARDISED, fit_scaling
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training
from tests.samples import dense_problem, sparse_problem


def test_quantiles_follow_ranks_and_share_ties():
    X = np.column_stack([np.random.default_rng(0).lognormal(size=2000), np.arange(2000) % 4 == 0])
    quantiles = fit_scaling(X, 0).transform(X).quantile_or_idf
    np.testing.assert_allclose(quantiles, rankdata(X, axis=0) / 2000 - 0.5, atol=0.02)


def test_sparse_counts_are_damped_weighted_and_brought_to_unit_length():
    counts = np.random.default_rng(0).poisson(0.1, (200, 80)) * np.arange(1.0, 81)
    logs, present = np.log1p(counts), (counts > 0).sum(axis=0)
    plain = logs / np.sqrt((logs**2).sum(axis=0) / present)
    X = sparse.csr_array(counts)
    inputs = fit_scaling(X, 0).transform(X)
    for found, scaled in (
        (inputs.standardised, plain),
        (inputs.quantile_or_idf, plain * (1 + np.log(201 / (1 + present)))),
    ):
        squares = (scaled**2).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(
            found.toarray(), scaled / np.sqrt(squares + np.median(squares) / 20), rtol=1e-6
        )


def test_the_networks_sigmoid_is_right_to_three_digits():
    log_odds = np.linspace(-12, 40, 500, dtype=np.float32)
    np.testing.assert_allclose([_sigmoid.py_func(value) for value in log_odds], expit(log_odds), rtol=1e-3)


@given(d=st.integers(1, 9), scaling=st.sampled_from([STANDARDISED, QUANTILE_OR_IDF]))
def test_the_kernel_follows_its_formula(d, scaling):
    X = np.random.default_rng(d).random((30, d), dtype=np.float32)
    distances = cdist(X, X, "cityblock" if scaling == QUANTILE_OR_IDF else "sqeuclidean")
    distances /= distances.mean()
    expected = np.exp(-distances / 2) + np.exp(-4 * distances) / 2
    np.testing.assert_allclose(Basis.of(X, scaling).similarities(X), expected, atol=1e-4)
    if scaling == STANDARDISED:
        X = sparse.csr_array(X)
        np.testing.assert_allclose(Basis.of(X, scaling).similarities(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("problem", "expert"),
    [
        *product(
            [dense_problem, sparse_problem], [ForestExpert(), NetworkExpert(), KernelExpert(STANDARDISED)]
        ),
        (sparse_problem, LogisticExpert()),
    ],
)
def test_held_out_scores_know_nothing_of_their_own_labels(problem, expert):
    X, Y = problem(n=500, d=70)
    Y = np.column_stack([Y, np.random.default_rng(1).random(500) < 0.5]).astype(np.uint8)
    candidate = expert.fit(Training.of(SerialRunner(), X, check_sparse_labels(Y, 500), None, 0), np.inf)
    real, coin = (np.corrcoef(candidate.out_of_fold[0, :, c], Y[:, c])[0, 1] for c in (0, -1))
    assert real > 0.2
    assert abs(coin) < 0.15


def test_held_out_parts_return_to_their_rows():
    splits = Splits.of(dense_problem(n=23)[1], 0)
    np.testing.assert_array_equal(
        splits.join([splits.split(fold)[1] for fold in range(splits.folds)]), np.arange(23)
    )


def test_the_calibrations_solver_agrees_with_scikit_learn():
    X, Y = dense_problem(n=3000, d=4)
    counts = np.random.default_rng(0).integers(1, 4, 3000).astype(np.float32)
    design = np.vstack([X.T, np.ones(3000)]).astype(np.float32)
    weights, _, _ = calibration._logistic(design, Y[:, 0].astype(np.float32), counts)
    peer = LogisticRegression(C=1 / 20, tol=1e-8).fit(X, Y[:, 0], sample_weight=counts)
    np.testing.assert_allclose(weights, [*peer.coef_[0], *peer.intercept_], atol=0.02)


def test_thinning_the_cells_keeps_probabilities_unbiased():
    rng = np.random.default_rng(0)
    P = rng.beta(0.1, 3, (4000, 100)).astype(np.float32)
    Y = (rng.random(P.shape) < P).astype(np.uint8)
    scores = np.sqrt(P)[None]
    fit = calibration.fit_calibration(
        scores, np.array([True]), Y, calibration.smoothed_rates(Y), np.ones(100, bool), 0
    )
    assert np.abs(fit.calibration.probabilities(scores) - P).mean() < 0.1 * P.mean()


def test_the_fewest_rows_within_tolerance_are_deferred():
    # The mean gain is 2 after the first ten rows, 2.8 after thirty, and at best 3.2.
    gains = np.concatenate([np.full(10, 20.0), np.full(20, 4.0), np.full(20, 2.0), np.full(50, -1.0)])
    assert fewest_rows(gains, standard_errors=0) == 16
    # Of 100 allowed, 18 rows give up 88 + √322, and 20 rows give up 80 + √290.
    assert fewest_rows(gains, standard_errors=1) == 20


def test_rows_are_not_kept_from_the_experts_for_a_loss_that_may_be_chance():
    # No share is within 100. Stopping at the peak risks √(25 · 1076) = 164, and deferring all loses 150.
    gains = np.concatenate([np.full(50, 10.0), np.tile([20.0, -26.0], 25)])
    assert fewest_rows(gains, standard_errors=1) == 100


def test_the_threshold_for_f1_is_as_good_as_a_search():
    rng = np.random.default_rng(0)
    P = rng.beta(0.5, 3, (3000, 5))
    Y = (rng.random(P.shape) < P).astype(np.uint8)
    best = max(f1_score(Y, threshold < P, average="micro") for threshold in np.arange(0.05, 0.6, 0.02))
    assert f1_score(Y, fit_decision(P, Y, "micro_f1", 0, None).labels(P), average="micro") > best - 0.005


def test_a_limit_never_swaps_a_label_for_one_under_its_threshold():
    decision = Decision(np.array([0.9, 0.2, 0.2]), fewest=1, most=1)
    P = np.array([[0.8, 0.3, 0.25], [0.1, 0.05, 0.15]])
    np.testing.assert_array_equal(decision.labels(P), [[0, 1, 0], [0, 0, 1]])


def test_the_review_cut_leaves_room_for_sampling_error():
    # The first 100 tags are right and the rest wrong. At 106, 100 − 95.4 − 2 < √(106 × 0.09).
    P = np.linspace(0.99, 0.6, 200)[:, None]
    labels, Y = np.ones((200, 1), dtype=np.uint8), (np.arange(200) < 100)[:, None]
    review = fit_review(P, labels, Y, 0.9)
    assert (review.doubt(P, labels) <= review.cutoff).sum() == 105
