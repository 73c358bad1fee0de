import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.many_labels_data import documents
from labelweave import Weave, load_model, read_dataset
from labelweave.core.label_matrices import top_labels
from labelweave.core.metrics import label_counts, precision_at_k
from labelweave.core.runner import use_runner
from labelweave.core.weave.decisions.thresholds import fit_shortlist_decision
from labelweave.core.weave.shortlist import sizes
from labelweave.core.weave.shortlist.stage import LabelStatistics
from labelweave.data.labels.rules import resolve_rules
from labelweave.data.model import fit_model
from tests.samples import WatchingRunner
from tests.tiny_encoder import TOPICS, tickets, write_encoder

TRAINING_ROWS, LABELS = 8200, 1100


@pytest.fixture(scope="module")
def data():
    X, Y = documents(TRAINING_ROWS + 1500, LABELS)
    return X[:TRAINING_ROWS], Y[:TRAINING_ROWS], X[TRAINING_ROWS:], Y[TRAINING_ROWS:]


@pytest.fixture(scope="module")
def model(data):
    return Weave(target_precision=0.85).fit(*data[:2])


@pytest.fixture
def from_100_labels(monkeypatch):
    monkeypatch.setattr(sizes, "NEVER_SCORED", 100)


def test_answers_are_sparse_and_beat_the_nearest_centroid(model, data):
    X, Y, test_X, test_Y = data
    prediction = model.predict_all(test_X)
    assert prediction.scores.has_canonical_format
    assert set(np.diff(prediction.scores.indptr)) == {model.summary_["shortlist"]["length"]}
    rarity = np.log(TRAINING_ROWS / (1 + (X > 0).sum(axis=0)))
    sums = ((Y.T @ X) * rarity).toarray()
    nearest = (test_X * rarity) @ (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)).T
    assert precision_at_k(test_Y, prediction.scores, 3) > precision_at_k(test_Y, nearest, 3) + 0.05
    np.testing.assert_array_equal(model.predict(test_X[:9]), prediction.labels[:9].toarray())


def test_probabilities_and_promises_hold_on_new_rows(model, data):
    *_, X, Y = data
    prediction = model.predict_all(X)
    truth = Y[prediction.scores.nonzero()]
    for low, high in [(0.02, 0.1), (0.1, 0.4), (0.4, 0.8), (0.8, 1)]:
        cells = (low < prediction.scores.data) & (prediction.scores.data <= high)
        assert truth[cells].mean() == pytest.approx(prediction.scores.data[cells].mean(), abs=0.08)
    assert truth.sum() / Y.nnz == pytest.approx(model.summary_["shortlist"]["recall"], abs=0.05)
    automatic = ~prediction.review
    assert automatic.mean() > 0.2
    assert label_counts(Y[automatic], prediction.labels[automatic]).total().precision > 0.83


def test_neither_threads_nor_batches_change_an_answer(model, data):
    X, Y, test_X, _ = data
    whole = model.predict_all(test_X[:50]).scores
    assert (
        Weave(target_precision=0.85, n_jobs=3).fit(X, Y).predict_all(test_X[:50]).scores != whole
    ).nnz == 0
    assert (sparse.vstack([model.predict_all(test_X[[row]]).scores for row in range(50)]) != whole).nnz == 0


def test_a_row_with_no_known_feature_is_reviewed(model, data):
    assert model.predict_all(sparse.csr_array((1, data[0].shape[1]))).review[0]


def test_degrees_are_intuitionistic(model, data):
    found = model.explain(data[2][:40])
    assert found.membership.shape == (40, LABELS)
    assert min(found.membership.min(), found.non_membership.min(), found.hesitation.min() + 1e-6) >= 0


def test_companions_are_smoothed_conditional_rates():
    Y = sparse.csr_array(np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]], np.uint8))
    found = LabelStatistics.of(sparse.eye_array(4, format="csr"), Y).companions.toarray()
    np.testing.assert_allclose(found, [[0, 2 / 5, 1 / 5], [2 / 4, 0, 0], [1 / 3, 0, 0]], rtol=1e-6)


def test_labels_that_the_shortlist_missed_lower_the_best_threshold():
    # The F1 of the surer cells alone is 2·0.9/(1 + 1.2) = 0.82, and of both 0.75. With three more labels
    # missed in each row, these are 0.35 and 0.39.
    probabilities, shortlist = np.tile([0.9, 0.3], (10, 1)), np.tile([0, 1], (10, 1))
    Y = (np.arange(10)[:, None] < [9, 3]).astype(np.uint8)
    for missed, expected in [(0, 0.5), (3, 0.29)]:
        arguments = shortlist, np.full(10, missed), np.ones(5), "micro_f1", 0, None
        assert fit_shortlist_decision(probabilities, Y, *arguments).thresholds[0] == expected


@pytest.mark.parametrize("optimize", ["macro_f1", "hamming_loss", "subset_accuracy"])
def test_limits_hold_for_each_objective(from_100_labels, optimize):
    X, Y = documents(300, 120)
    tags = Weave(optimize=optimize, min_labels=2, max_labels=3).fit(X, Y).predict(X).sum(axis=1)
    assert set(tags) == {2, 3}


def test_rules_hold(from_100_labels):
    X, Y = documents(1500, 120)
    names = [f"t{label}" for label in range(120)]
    rules = resolve_rules({"implies": {"t1": ["t119"]}, "recall": {"t0": 0.9}}, names)
    labels = Weave().fit(X[:1000], Y[:1000], rules=rules).predict(X[1000:])
    assert labels[:, 1].any() and labels[labels[:, 1] == 1, 119].all()
    assert labels[Y[1000:].toarray()[:, 0] == 1, 0].mean() > 0.85


def test_dense_features_with_gaps(from_100_labels):
    rng = np.random.default_rng(0)
    label = rng.integers(150, size=1700)
    X = rng.normal(size=(150, 40))[label] + 0.5 * rng.normal(size=(1700, 40))
    X[rng.random(X.shape) < 0.05] = np.nan
    model = Weave().fit(X[:1500], np.eye(150)[label[:1500]])
    assert (top_labels(model.predict_top_k(X[1500:], 1), 1).labels[:, 0] == label[1500:]).mean() > 0.95


def test_hundreds_of_labels_are_all_scored():
    X, Y = documents(900, 260)
    model = Weave(defer=0).fit(X[:700], Y[:700])
    scores = model.predict_all(X[700:]).scores
    assert scores.min() > 0
    assert precision_at_k(Y[700:], scores, 1) > 0.6
    assert not hasattr(model, "base_")


def test_the_encoder_reads_a_shortlist_and_is_saved(from_100_labels, tmp_path):
    rare = pd.DataFrame(
        {"text": [f"code{k} code{k}" for k in range(110)], "tags": [f"t{k}" for k in range(110)]}
    )
    frame, test = pd.concat([tickets(120, 0), rare], ignore_index=True), tickets(60, 1)
    dataset = read_dataset(frame, labels="tags", types={"text": "text"})

    def accuracy(model):
        found = model.predict(test)["labels"]
        return np.mean(
            [
                set(own) == {t for t in TOPICS if t in tags}
                for own, tags in zip(found, test["tags"], strict=True)
            ]
        )

    fit_model(dataset, Weave(encoder=write_encoder(tmp_path / "encoder"))).save(tmp_path / "m.model")
    saved = load_model(tmp_path / "m.model")
    assert saved.shortlists_labels
    assert accuracy(saved) > accuracy(fit_model(dataset, Weave(encoder="none"))) + 0.3


def test_labels_with_no_rows_do_not_crowd_the_shortlist(from_100_labels):
    X, Y = documents(60, 30)
    wide = sparse.hstack([Y, sparse.csr_array((60, 970), dtype=np.uint8)], format="csr")
    listed = Weave(defer=0).fit(X, wide).predict_all(X).scores
    assert (listed[:, np.flatnonzero(Y.sum(axis=0))].toarray() > 0).all()


@pytest.mark.parametrize(("x", "y"), [(0, 1), (1, 0)])
def test_no_features_or_no_labels_at_all(from_100_labels, x, y):
    X, Y = documents(40, 120)
    labels = Weave().fit(X * x, Y * y).predict(X * x)
    assert (labels == labels[0]).all() and (y or not labels.any())


def test_a_fit_changes_no_result_of_a_task(from_100_labels):
    X, Y = documents(200, 120)
    with use_runner(WatchingRunner()) as runner:
        model = Weave().fit(X, Y, sample_weight=np.arange(200) % 2)
    assert runner.changed_results() == []
    assert len(model.suspects_) and (model.suspects_[:, 0] % 2 == 1).all()
