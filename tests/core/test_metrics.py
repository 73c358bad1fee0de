import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as reference
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labelweave.core.errors import UserError
from labelweave.core.metrics import (
    METRICS,
    SCORERS,
    label_counts,
    row_counts,
    row_ranking,
    score_all,
    scores_of,
)
from tests.samples import dense_problem

Y = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
SCORES = np.array([[0.9, 0.6, 0.3, 0.1], [0.7, 0.7, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4], [0.6, 0.6, 0.6, 0.2]])


def test_a_hand_worked_case():
    assert score_all(Y, SCORES > 0.5, SCORES) == pytest.approx(
        {
            "hamming_loss": 4 / 16,
            "ranking_loss": (1 / 4 + 1 / 3) / 2,
            "one_error": (0 + 1 / 2) / 2,
            "coverage": (2 + 1) / 2,
            "average_precision": ((1 + 2 / 3) / 2 + 1 / 2) / 2,
            "micro_f1": 10 / 14,
            "macro_f1": (4 / 5 + 4 / 5 + 2 / 3 + 0) / 4,
            "subset_accuracy": 1 / 4,
        }
    )
    np.testing.assert_array_equal(row_ranking(Y, SCORES).coverage, [2, 1, np.nan, np.nan])
    np.testing.assert_array_equal(row_counts(Y, SCORES > 0.5).errors, [2, 1, 0, 1])
    np.testing.assert_allclose(label_counts(Y, SCORES > 0.5).precision, [2 / 3, 2 / 3, 1, 0])
    np.testing.assert_allclose(label_counts(Y, SCORES > 0.5).recall, [1, 1, 1 / 2, 0])


@given(
    seed=st.integers(0, 1000),
    q=st.sampled_from([2, 7, 70, 700]),
    levels=st.sampled_from([2, 5, 10**6]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_equal_to_scikit_learn_with_and_without_ties(seed, q, levels, dtype):
    rng = np.random.default_rng(seed)
    truth = rng.random((12, q)) < rng.random((12, 1))
    truth[0, :2], truth[1], truth[2] = (True, False), False, True
    scores = (rng.integers(levels, size=truth.shape) / levels).astype(dtype)
    labels = scores > 0.4
    ranked = truth.any(axis=1) & ~truth.all(axis=1)
    some = truth[ranked], scores[ranked]
    assert score_all(truth, labels, scores) == pytest.approx(
        {
            "hamming_loss": reference.hamming_loss(truth, labels),
            "ranking_loss": reference.label_ranking_loss(*some),
            "one_error": np.mean([1 - y[s == s.max()].mean() for y, s in zip(*some, strict=True)]),
            "coverage": reference.coverage_error(*some) - 1,
            "average_precision": reference.label_ranking_average_precision_score(*some),
            "micro_f1": reference.f1_score(truth, labels, average="micro", zero_division=0),
            "macro_f1": reference.f1_score(truth, labels, average="macro", zero_division=0),
            "subset_accuracy": reference.accuracy_score(truth, labels),
        }
    )


def test_containers_make_no_difference():
    expected = score_all(Y, SCORES > 0.5, SCORES)
    assert score_all(sparse.csr_array(Y), pd.DataFrame(SCORES > 0.5), SCORES.tolist()) == expected


def test_one_label_has_no_ranking():
    found = score_all([1, 0, 1], [1, 0, 0], [0.9, 0.1, 0.4])
    assert np.isnan(found["average_precision"])
    assert found["micro_f1"] == pytest.approx(2 / 3)


def test_bad_scores_are_named():
    with pytest.raises(UserError, match="shape"):
        score_all(Y, Y, SCORES[:, :3])
    with pytest.raises(UserError, match="row 2 include NaN"):
        score_all(Y, Y, np.where(SCORES == 0.7, np.nan, SCORES))


def test_scorers_negate_losses():
    X, truth = dense_problem()
    model = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression()))
    train, test = np.arange(150), np.arange(150, 200)
    found = cross_validate(model, X, truth, cv=[(train, test)], scoring=SCORERS)
    model.fit(X[train], truth[train])
    for name, value in score_all(truth[test], model.predict(X[test]), model.predict_proba(X[test])).items():
        assert found[f"test_{name}"][0] == pytest.approx(value if METRICS[name] else -value)


def test_scores_of_a_forest_with_constant_labels():
    X, truth = dense_problem(n=40, q=3)
    truth[:, 0], truth[:, 1] = 0, 1
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0).fit(X, truth)
    np.testing.assert_array_equal(scores_of(forest, X), truth)


def test_unknown_cells_count_nowhere():
    rng = np.random.default_rng(0)
    Y, labels, scores = rng.random((60, 6)) < 0.4, rng.random((60, 6)) < 0.4, rng.random((60, 6)).round(1)
    known = rng.random(Y.shape) < 0.6
    known[0], known[:, 5] = False, False
    # Each row, and each label, is scored as a problem of its known cells alone.
    by_row = [score_all(*(a[[i]][:, k] for a in (Y, labels, scores))) for i, k in enumerate(known) if k.any()]
    by_label = [score_all(*(a[k, c] for a in (Y, labels, scores))) for c, k in enumerate(known.T) if k.any()]
    expected = {name: np.nanmean([row[name] for row in by_row]) for name in by_row[0]}
    pooled = score_all(Y[known], labels[known], scores[known])
    expected |= {name: pooled[name] for name in ("hamming_loss", "micro_f1")}
    expected["macro_f1"] = np.mean([label["micro_f1"] for label in by_label])
    assert score_all(np.where(known, Y, np.nan), labels, scores) == pytest.approx(expected)
