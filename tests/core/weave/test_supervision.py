"""Weave with unknown cells, row weights and targets."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from labelweave import MLkNN, UserError, Weave
from labelweave.core.metrics import label_counts, label_metrics
from labelweave.core.weave.decisions.targets import precision_threshold, recall_threshold
from labelweave.core.weave.experts.known_ridge import fit_ridge
from labelweave.core.weave.inputs.weighting import repeated_rows
from labelweave.data.labels.rules import resolve_rules


def problem(n, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, (X[:, :3] + noise * rng.normal(size=(n, 3)) > 0.3).astype(float)


def test_each_label_has_the_ridge_of_its_known_rows():
    X, Y = problem(25)
    unknown = np.random.default_rng(1).random(Y.shape) < 0.4
    weights, intercepts, left_out = fit_ridge(X @ X.T, Y * ~unknown, unknown, 0.5, None)
    for label, known in enumerate(~unknown.T):
        whole = Ridge(0.5).fit(X[known], Y[known, label]).predict(X)
        np.testing.assert_allclose(X @ X.T @ weights[:, label] + intercepts[label], whole, atol=1e-6)
        for row in range(3):
            rest = known & (np.arange(25) != row)
            expected = Ridge(0.5).fit(X[rest], Y[rest, label]).predict(X[[row]])[0]
            assert left_out[row, label] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("experts", ["lemll", "network", "forest"])
def test_a_label_that_came_late_is_given_at_its_true_rate(experts):
    (X, Y), (X_test, Y_test) = problem(400), problem(1000, seed=1)
    Y[:280, 0] = np.nan
    model = Weave(experts=experts).fit(X, pd.DataFrame(Y).astype("Int8"))
    assert model.predict_proba(X_test)[:, 0].mean() == pytest.approx(Y_test[:, 0].mean(), abs=0.08)
    assert label_counts(Y_test, model.predict(X_test)).f1[0] > 0.8
    assert model.training_summary()["label_quality"]["support"] == np.nansum(Y, axis=0).tolist()


def test_other_methods_refuse_unknown_cells():
    X, Y = problem(40)
    Y[0, 0] = np.nan
    with pytest.raises(UserError, match="Only Weave"):
        MLkNN().fit(X, Y)


def test_a_weight_of_zero_is_an_absent_row_and_equal_weights_are_none():
    X, Y = problem(90)
    weighted = Weave(experts="lemll").fit(X, Y, sample_weight=pd.Series([0] * 30 + [0.3] * 60))
    plain = Weave(experts="lemll").fit(X[30:], Y[30:])
    assert np.array_equal(weighted.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("heavy", [0, 1])
def test_the_heavier_rows_win_a_disagreement(heavy):
    (X, Y), (X_test, Y_test) = problem(300), problem(300, seed=1)
    side = np.arange(300) % 2
    model = Weave(experts="lemll").fit(X, abs(Y - side[:, None]), sample_weight=np.where(side == heavy, 5, 1))
    assert label_metrics(abs(Y_test - heavy), model.predict(X_test))["hamming_loss"] < 0.25


def test_repeats_follow_the_weights_within_limits():
    assert np.bincount(repeated_rows(np.array([0.1, 0.3, 0.1, 0.2]), 0)).tolist() == [1, 3, 1, 2]
    assert np.bincount(repeated_rows(np.append(np.ones(99), 1e12), 0)).tolist() == [1] * 99 + [20]
    assert len(repeated_rows(np.tile([1.0, 15.0], 500), 0)) == pytest.approx(3000, abs=60)


def test_thresholds_leave_room_for_sampling_error():
    scores = np.arange(1, 101) / 101
    fewest_hits = stats.binom.isf(0.1, 100, 0.9) + 1
    assert (scores > recall_threshold(scores, 0.9)).sum() == fewest_hits == 95
    assert (scores[:10] > recall_threshold(scores[:10], 0.9)).all()
    # The top 40 are right. 40 of 41 shows a precision of 0.9, and 40 of 42 does not.
    assert (scores > precision_threshold(scores, scores > 0.6, 0.9, usual=0.3)).sum() == 41
    assert precision_threshold(scores, scores > 0.6, 0.9, usual=0.7) == 0.7
    assert precision_threshold(scores, scores < 0.6, 0.9, usual=0.3) > 0.999


def test_targets_hold_on_new_rows():
    (X, Y), (X_test, Y_test) = problem(600, noise=0.8), problem(4000, seed=1, noise=0.8)
    rules = resolve_rules({"recall": {"a": 0.95}, "precision": {"b": 0.8}}, list("abc"))
    model = Weave(experts="lemll").fit(X, Y, rules=rules)
    counts = label_counts(Y_test, model.predict(X_test))
    assert counts.recall[0] > 0.94 > counts.recall[2] and counts.precision[0] > 0.45
    assert counts.precision[1] > 0.79 > counts.precision[2]
