import itertools
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from labelweave import UserError, Weave, read_dataset
from labelweave.core.metrics import score_all
from labelweave.core.runner import SerialRunner
from labelweave.core.weave import splits, training
from labelweave.core.weave.experts import kernel as kernels
from labelweave.core.weave.experts.logistic import LogisticExpert
from labelweave.core.weave.inputs import shards
from labelweave.data.model import fit_model
from tests.samples import dense_problem, sparse_problem


def known_probabilities(n, seed):
    """Labels drawn from probabilities that no linear model can give."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    a, b, c, d = X.T[:4]
    P = expit(np.column_stack([4 * a * b, 4 * c - 2, 5 * np.abs(d) - 6, 3 * a + 3 * c - 5, b - 3]))
    return X, (rng.random(P.shape) < P).astype(int), P


TRAIN, TEST = known_probabilities(1200, 0)[:2], known_probabilities(4000, 1)


@pytest.fixture(scope="module")
def model():
    return Weave().fit(*TRAIN)


def metrics(model, X=TEST[0], Y=TEST[1]):
    prediction = model.predict_all(X)
    return score_all(Y, prediction.labels, prediction.scores)


def test_probabilities_are_near_the_true_ones_and_calibrated(model):
    X, Y, truth = TEST
    P = model.predict_proba(X)
    linear = OneVsRestClassifier(LogisticRegression()).fit(*TRAIN).predict_proba(X)
    assert np.abs(P - truth).mean() < 0.45 * np.abs(linear - truth).mean()
    bins = (P * 5).astype(int)
    for level in range(5):
        assert Y[bins == level].mean() == pytest.approx(P[bins == level].mean(), abs=0.05)


def test_predict_applies_the_tuned_thresholds(model):
    np.testing.assert_array_equal(model.predict(TEST[0]), model.predict_proba(TEST[0]) > model.thresholds_)


def test_each_objective_does_best_on_its_own_metric():
    names = ["micro_f1", "macro_f1", "hamming_loss", "subset_accuracy"]
    found = {name: metrics(Weave(optimize=name, experts="lemll").fit(*TRAIN)) for name in names}
    for name, other in itertools.permutations(names, 2):
        sign = -1 if name == "hamming_loss" else 1
        assert sign * found[name][name] > sign * found[other][name] - 0.01
    assert found["macro_f1"]["macro_f1"] > found["hamming_loss"]["macro_f1"] + 0.015


def test_least_and_most_labels_hold():
    counts = Weave(min_labels=1, max_labels=2, defer=0).fit(*TRAIN).predict(TEST[0]).sum(axis=1)
    assert set(counts) == {1, 2}


def test_the_deferred_share_is_as_asked_and_buys_accuracy():
    precision = []
    for share in (0, 0.3, 1):
        model = Weave(defer=share, experts="lemll").fit(*TRAIN)
        assert model.explain(TEST[0]).deferred.mean() == pytest.approx(share, abs=0.05)
        precision.append(metrics(model)["average_precision"])
    # Deferring at random would gain 30% of what deferring everything does.
    assert precision[1] - precision[0] > 0.4 * (precision[2] - precision[0]) > 0


def test_review_marks_the_rows_with_most_mistakes(model):
    prediction = model.predict_all(TEST[0])
    mistakes = (prediction.labels != TEST[1]).sum(axis=1)
    assert prediction.review.mean() == pytest.approx(model.training_summary()["review_share"], abs=0.04)
    assert mistakes[prediction.review].mean() > 1.5 * mistakes[~prediction.review].mean()


def test_a_far_outlier_is_deferred_and_reviewed(model):
    outlier = np.full((1, 6), 1e6)
    assert model.explain(outlier).deferred[0]
    assert model.predict_all(outlier).review[0]


def test_the_target_precision_holds_on_new_rows():
    model = Weave(target_precision=0.9).fit(*TRAIN)
    prediction = model.predict_all(TEST[0])
    tags = prediction.labels[~prediction.review]
    assert (tags * TEST[1][~prediction.review]).sum() / tags.sum() > 0.89
    assert 0.1 < prediction.review.mean() < 0.9
    assert prediction.review.mean() == pytest.approx(model.training_summary()["review_share"], abs=0.08)


def test_a_target_that_cannot_be_reached_is_said_so():
    X, Y = dense_problem(n=300, noise=5)
    model = Weave(target_precision=0.99).fit(X, Y)
    assert "cannot be reached" in " ".join(model.training_summary()["notes"])
    assert model.predict_all(X).review.all()


def test_noise_gives_no_confidence():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 30)), (rng.random((300, 6)) < 0.2).astype(int)
    assert np.abs(Weave().fit(X[:300], Y).predict_proba(X[300:]) - 0.2).mean() < 0.04


def test_copies_within_a_group_give_no_false_confidence():
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(80), 5)
    X = rng.normal(size=(80, 10))[customers] + 0.01 * rng.normal(size=(400, 10))
    frame = pd.DataFrame(X).add_prefix("x").assign(customer=[f"c{number}" for number in customers])
    frame[["y0", "y1", "y2"]] = (rng.random((80, 3)) < 0.4)[customers].astype(int)

    def reaches_target(**options):
        dataset = read_dataset(frame, labels="y*", **options)
        return fit_model(dataset, Weave(target_precision=0.9)).summary["target_reached"]

    assert reaches_target(ignore="customer")
    assert not reaches_target(group="customer")


def test_units_gaps_and_wild_values_need_no_preparation(model):
    def as_measured(X, seed):
        X = X * [1e-6, 1, 1e9, 3, 1, 1] + [0, 1e8, 0, 0, 0, 0]
        rng = np.random.default_rng(seed)
        X[rng.random(X.shape) < 0.01] = np.nan
        X[0, 3] = 1e15
        return X

    raw = Weave().fit(as_measured(TRAIN[0], 0), TRAIN[1])
    assert (
        metrics(raw, as_measured(TEST[0], 1))["average_precision"]
        > metrics(model)["average_precision"] - 0.015
    )


def test_a_gap_can_itself_be_the_signal():
    X, Y = dense_problem(n=300)
    Y[:, 0] = np.arange(300) % 3 == 0
    X[Y[:, 0] == 1, 0] = np.nan
    np.testing.assert_array_equal(Weave().fit(X[:200], Y[:200]).predict(X[200:])[:, 0], Y[200:, 0])


def test_a_raw_number_among_sparse_counts_neither_drowns_them_nor_vanishes():
    X, Y = sparse_problem(n=900, d=80, density=0.08, noise=0.1)
    year = np.random.default_rng(0).integers(1990, 2020, (900, 1))
    X, Y = sparse.hstack([X, year]).tocsr(), np.hstack([Y, year > 2010])
    right = Weave().fit(X[:700], Y[:700]).predict(X[700:]) == Y[700:]
    assert right[:, :-1].mean() > 0.88
    assert right[:, -1].mean() > 0.88


def test_flipped_labels_are_the_suspects():
    X, Y = dense_problem(n=600, noise=0.05)
    wrong = Y.copy()
    wrong[:20, 0] ^= 1
    rows, labels, _ = Weave().fit(X, wrong).suspects_[:12].T.astype(int)
    assert (wrong != Y)[rows, labels].mean() > 0.9


def test_named_experts_are_all_kept_and_each_helps():
    alone = metrics(Weave(defer=0).fit(*TRAIN))["average_precision"]
    for name in ("lemll", "network", "forest", "cckel"):
        model = Weave(experts=name, defer=1).fit(*TRAIN)
        assert any(key.startswith(name) for key in model.training_summary()["expert_weights"])
        assert metrics(model)["average_precision"] > alone + 0.03


@pytest.mark.parametrize(("all_folds_up_to", "refit_above"), [(500, 0.1), (500, 0.5), (8000, 0.1)])
def test_the_path_for_large_data_is_nearly_as_good(model, monkeypatch, all_folds_up_to, refit_above):
    monkeypatch.setattr(splits, "LEAST_SHARE_FOR_REFIT", refit_above)
    monkeypatch.setattr(splits, "_MOST_ROWS_FOR_ALL_FOLDS", all_folds_up_to)
    monkeypatch.setattr(kernels, "_MOST_EXACT_ROWS", 500)
    monkeypatch.setattr(kernels, "_LANDMARKS", 300)
    large = Weave(experts=["lemll", "network", "forest"]).fit(*TRAIN)
    assert [len(e.basis) for e in large.panel_.experts if isinstance(e, kernels.FittedKernel)] == [300, 300]
    assert metrics(large)["average_precision"] > metrics(model)["average_precision"] - 0.015


def test_sharp_rules_on_sparse_data_are_learnt_as_well_as_by_the_lasso():
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 1500), density=0.02, format="csr", rng=rng).sign()
    signal = X @ (rng.normal(size=(1500, 6)) * (rng.random((1500, 6)) < 0.05))
    Y = (signal > np.quantile(signal, 0.85, axis=0)).astype(int)
    peer = OneVsRestClassifier(LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0))
    peer.fit(X[:2500], Y[:2500])
    theirs = score_all(Y[2500:], peer.predict(X[2500:]), peer.predict_proba(X[2500:]))["micro_f1"]
    with_it, without = (
        metrics(Weave(experts=experts, defer=1).fit(X[:2500], Y[:2500]), X[2500:], Y[2500:])["micro_f1"]
        for experts in (["network", "logistic"], ["network"])
    )
    assert without < theirs - 0.01 < with_it


def test_fits_that_are_divided_among_tasks_give_the_same_model(monkeypatch):
    X, Y = sparse_problem(n=300, d=80)
    whole = Weave(experts="cckel").fit(X, Y).predict_proba(X)
    monkeypatch.setattr(training, "_SECONDS_WORTH_DIVIDING", 0)
    np.testing.assert_array_equal(Weave(experts="cckel", n_jobs=2).fit(X, Y).predict_proba(X), whole)


def test_features_that_travel_in_shards_give_the_same_model(monkeypatch):
    X, Y = sparse_problem(n=300, d=80)
    X = sparse.csr_array(X, dtype=float)
    X.data[::50] = np.nan
    experts = ["lemll", "network", "forest", "logistic"]
    whole = Weave(experts=experts).fit(X, Y).predict_proba(X)
    monkeypatch.setattr(shards, "_FEWEST_VALUES", 0)
    assert len(training.Training.of(SerialRunner(), X, sparse.csr_array(Y), None, 0).shards) > 1
    np.testing.assert_array_equal(Weave(experts=experts, n_jobs=2).fit(X, Y).predict_proba(X), whole)


def test_the_first_stage_takes_a_sample_only_beside_the_logistic_expert(monkeypatch):
    monkeypatch.setattr(LogisticExpert, "most_first_stage_rows", 100)
    X, Y = sparse_problem(n=300, d=80)
    for experts, rows in (("logistic", 100), ("network", 300)):
        stage = Weave(experts=experts).fit(X, Y).first_stage_
        assert stage.profiles[0].neighbourhoods[0].class_sizes.sum() == rows


def test_a_spent_time_budget_samples_rows_and_skips_experts(monkeypatch):
    clock = itertools.count(step=100.0)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    summary = Weave(time_budget=1e-6).fit(*TRAIN).training_summary()
    assert (summary["rows_used"], list(summary["expert_weights"])) == (1000, ["llsf"])
    assert "1,000 of 1,200 rows" in summary["notes"][-1]


def test_an_ample_time_budget_changes_nothing(model):
    budgeted = Weave(time_budget=1e6).fit(*TRAIN)
    np.testing.assert_array_equal(budgeted.predict_proba(TEST[0][:200]), model.predict_proba(TEST[0][:200]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"min_labels": 3, "max_labels": 2}, "2 at most"), ({"experts": ["svm"]}, "no expert 'svm'")],
)
def test_impossible_settings_are_named(settings, cause):
    with pytest.raises(UserError, match=cause):
        Weave(**settings).fit(*TRAIN)


@pytest.mark.filterwarnings("ignore:Label not")
def test_beats_logistic_regression_on_real_data(real_data):
    dataset = read_dataset(real_data / "enron.arff.gz")
    X, Y, held = sparse.csr_array(dataset.X), dataset.Y, np.arange(len(dataset)) % 4 == 0
    peer = OneVsRestClassifier(LogisticRegression(C=0.1)).fit(X[~held], Y[~held])
    theirs = score_all(Y[held], peer.predict(X[held]), peer.predict_proba(X[held]))
    ours = metrics(Weave().fit(X[~held], Y[~held]), X[held], Y[held])
    assert ours["average_precision"] > theirs["average_precision"] + 0.01
    assert ours["micro_f1"] > theirs["micro_f1"] + 0.03
