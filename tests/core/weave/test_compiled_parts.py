import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from labelweave import Tagger, Weave, load_model
from labelweave.core.distances import dense_products
from labelweave.core.weave.calibration import Calibration
from labelweave.core.weave.experts.row_sums import GAP, PRODUCT, SQUARED_GAP, Panels
from labelweave.core.weave.experts.sparse_basis import SparseBasis
from labelweave.core.weave.inputs.dense_columns import octile_ranks, quantile_ranks


@pytest.mark.parametrize(("n", "d", "m"), [(1, 1, 1), (3, 5, 32), (70, 129, 33), (6, 300, 100)])
def test_sums_over_features_are_right_and_do_not_depend_on_the_other_rows(n, d, m):
    rng = np.random.default_rng(d)
    X, columns = rng.normal(size=(n, d)).astype(np.float32), rng.normal(size=(d, m)).astype(np.float32)
    panels = Panels(columns)
    for term, expected in (
        (PRODUCT, X.astype(float) @ columns),
        (GAP, cdist(X, columns.T, "cityblock")),
        (SQUARED_GAP, cdist(X, columns.T, "sqeuclidean")),
    ):
        sums = panels.sum_over_features(X, term)
        np.testing.assert_allclose(sums, expected, rtol=1e-5, atol=1e-4)
        np.testing.assert_array_equal(sums, np.vstack([panels.sum_over_features(x[None], term) for x in X]))
    with pytest.raises(ValueError, match="features"):
        panels.sum_over_features(X[:, 1:], PRODUCT)


def plain_rank(value, marks):
    equal = np.flatnonzero(marks == value)
    if marks[0] == marks[-1]:
        return 0
    if not marks[0] <= value <= marks[-1]:
        return np.sign(value - marks[0]) * (0.5 + 0.5 / 64)
    place = equal.mean() if len(equal) else np.interp(value, marks, np.arange(len(marks)))
    return place / (len(marks) - 1) - 0.5


@pytest.mark.parametrize("count", [9, 65])
def test_ranks_interpolate_between_marks_and_take_the_middle_of_ties(count):
    rng = np.random.default_rng(count)
    spreads = np.arange(60)[:, None]
    marks = np.sort((rng.normal(size=(60, count)) * spreads).round(), axis=1)
    X = (rng.normal(size=(40, 60)) * (4 * spreads.T + 1)).round() / 2
    found = quantile_ranks(X, marks) if count == 65 else octile_ranks(X, np.ascontiguousarray(marks.T))
    np.testing.assert_allclose(found, [list(map(plain_rank, row, marks)) for row in X], atol=1e-6)


def test_wide_rows_are_profiled_on_the_columns_in_use_and_survive_a_model_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(160, 1000))
    Y = X[:, [3, 500]] > 0
    model = Tagger(Weave(experts="network")).fit(X[:120], Y[:120]).model_
    stage = model.estimator.first_stage_
    assert {3, 500} <= set(stage.columns) and len(stage.columns) < 500
    model.save(tmp_path / "wide.model")
    scores = load_model(tmp_path / "wide.model").estimator.predict_proba(X[120:])
    np.testing.assert_array_equal(scores, model.estimator.predict_proba(X[120:]))
    assert ((scores > 0.5) == Y[120:]).mean() > 0.85


@pytest.mark.parametrize("interactions", [False, True])
def test_the_calibration_follows_its_formula(interactions):
    rng = np.random.default_rng(0)
    scores, rates = rng.uniform(-3, 3, (2, 90, 7)) ** 3 / 9, rng.uniform(1e-4, 0.9, 7)
    blended = 0.3 * scores[0] + 0.6 * scores[1]
    share, prior = blended.clip(0, 1), logit(rates) - np.log(rates).mean()
    top, total = share.max(axis=1, keepdims=True), share.sum(axis=1, keepdims=True)
    lift, first = np.arcsinh((np.array([blended, scores[0]]) - rates) / (0.1 * np.sqrt(rates) + 0.004))
    clipped = scores.clip(0, 1)
    second = np.log((clipped[1] + 3e-4) / (1.01 - clipped[1]))
    features = [
        prior,
        prior**2,
        top,
        total,
        share,
        np.sqrt(share),
        share / (top + 0.02),
        np.log(1.02 - share),
    ]
    features += [prior * share, lift, prior * lift, clipped[0], first, clipped[1], second]
    features += [prior * first, prior * second, lift * first, lift * second] * interactions
    weights = rng.normal(size=len(features)) / 20
    rates, blend, rounded = (np.float32(values) for values in (rates, [0.3, 0.6], weights))
    calibration = Calibration(rates, np.array([False, True]), blend, rounded, 0.5, None, interactions)
    expected = expit(0.5 + sum(weight * feature for weight, feature in zip(weights, features, strict=True)))
    np.testing.assert_allclose(calibration.probabilities(scores), expected, atol=1e-5)
    scores[1, 4, 2] = np.nan
    assert np.isnan(calibration.probabilities(scores)[4, 2])


def test_sparse_products_are_right_for_common_and_rare_features():
    rng = np.random.default_rng(0)
    X, B = np.float32(rng.normal(size=(2, 50, 40)) * (rng.random((2, 50, 40)) < np.linspace(0, 0.6, 40)))
    rows = sparse.csr_array(X)
    np.testing.assert_allclose(SparseBasis(sparse.csr_array(B.T)).products(rows), X @ B.T, atol=1e-5)
    np.testing.assert_allclose(dense_products(rows, B.T), X @ B.T, atol=1e-5)
