import numpy as np
import pytest
from scipy.spatial.distance import cdist

from labelweave import Tagger, Weave, load_model
from labelweave.core.weave.dense_columns import octile_ranks, quantile_ranks
from labelweave.core.weave.experts.row_sums import GAP, PRODUCT, SQUARED_GAP, Panels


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
