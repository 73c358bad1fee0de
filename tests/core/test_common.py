"""What every method must do."""

import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from labelweave import UserError
from labelweave.core.methods import METHODS, make_estimator
from labelweave.core.metrics import ranking_metrics
from labelweave.core.runner import ThreadRunner, use_runner
from tests.samples import WatchingRunner, dense_problem, sparse_problem

every_method = pytest.mark.parametrize("method", sorted(METHODS))
every_class = pytest.mark.parametrize(
    "method", [name for name, (_, presets) in METHODS.items() if not presets] + ["mlros"]
)

_CLASS_NAMES = "The target holds class names such as 1 and 2, where we take 0/1 labels."
_ONE_TARGET = "Expects the shapes of a single-target classifier; ours are always rows × labels."
EXPECTED_FAILURES = {
    "check_estimators_dtypes": _CLASS_NAMES,
    "check_classifier_data_not_an_array": _CLASS_NAMES,
    "check_classifiers_classes": _CLASS_NAMES,
    "check_fit2d_1feature": _CLASS_NAMES,
    "check_classifiers_one_label": _ONE_TARGET,
    "check_classifiers_train": _ONE_TARGET,
}
_WITH_PROBABILITIES = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"], _ONE_TARGET
)
_PURE_LEAVES = {
    "check_classifiers_multilabel_output_format_predict_proba": "A pure leaf gives exactly 0 or 1."
}
_OWN_THRESHOLDS = {"check_classifier_multioutput": "Labels are not probabilities rounded at 0.5."}
_WEIGHTED = {
    **{
        f"check_sample_weights_{name}": _CLASS_NAMES
        for name in ("pandas_series", "not_an_array", "shape", "not_overwritten")
    },
    **{
        f"check_sample_weight_equivalence_on_{kind}_data": "The inner folds depend on the rows' order."
        for kind in ("dense", "sparse")
    },
}


def expected_failures(method, estimator):
    expected = dict(EXPECTED_FAILURES)
    if hasattr(estimator, "predict_proba"):
        expected |= _WITH_PROBABILITIES
    if estimator.feature_view == "tree":
        expected |= _PURE_LEAVES
    if method in ("weave",):
        expected |= _OWN_THRESHOLDS | _WEIGHTED
    return expected


@every_class
def test_scikit_learns_checks(method):
    estimator = make_estimator(method)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(
            estimator, expected_failed_checks=expected_failures(method, estimator), on_fail=None
        )
    failures = [f"{r['check_name']}: {r['exception']!r:.200}" for r in results if r["status"] == "failed"]
    assert not failures, "\n".join(failures)
    assert sum(r["status"] == "passed" for r in results) > 35


@every_method
def test_ranks_better_than_label_frequencies(method):
    X, Y = dense_problem(n=500, q=5, noise=0.2)
    scores = make_estimator(method).fit(X[:350], Y[:350]).predict_scores(X[350:])
    # Breaks the ties of methods that only vote in favour of neither side.
    scores = scores + 1e-9 * np.random.default_rng(0).random(scores.shape)
    frequencies = np.tile(Y[:350].mean(axis=0), (150, 1))
    assert (
        ranking_metrics(Y[350:], scores)["ranking_loss"]
        < 0.9 * ranking_metrics(Y[350:], frequencies)["ranking_loss"]
    )


@every_method
def test_containers_make_no_difference(method):
    X, Y = sparse_problem(n=120, d=70)
    X = X.multiply(np.random.default_rng(0).integers(1, 30, X.shape) / 16).tocsr()
    frame = pd.DataFrame(X.toarray(), columns=[f"x{j}" for j in range(70)])
    from_array = make_estimator(method).fit(X.toarray(), Y).predict_scores(X.toarray())
    from_frame = make_estimator(method).fit(frame, pd.DataFrame(Y.astype(bool))).predict_scores(frame)
    from_sparse = make_estimator(method).fit(sparse.coo_matrix(X), sparse.csr_matrix(Y))
    np.testing.assert_allclose(from_frame, from_array, atol=1e-9)
    np.testing.assert_allclose(from_sparse.predict_scores(X), from_array, atol=2e-3)
    np.testing.assert_allclose(
        from_sparse.predict_scores(X.toarray()), from_sparse.predict_scores(X), atol=1e-5
    )


@every_method
def test_threads_and_grouping_change_nothing(method):
    X, Y = dense_problem(n=150, q=10)
    expected = make_estimator(method).fit(X, Y).predict_scores(X)
    runner = ThreadRunner(3)
    runner.grain = 1e-9
    with use_runner(runner):
        np.testing.assert_array_equal(make_estimator(method).fit(X, Y).predict_scores(X), expected)
    runner.close()


@every_method
@pytest.mark.parametrize("problem", [dense_problem, sparse_problem])
def test_a_rows_prediction_does_not_depend_on_its_batch(method, problem):
    X, Y = problem(n=160, d=70)
    model = make_estimator(method).fit(X[:140], Y[:140])
    alone = np.vstack([model.predict_scores(X[row : row + 1]) for row in range(140, 160)])
    np.testing.assert_allclose(alone, model.predict_scores(X[140:]), atol=1e-6)


def degenerate_problems():
    X, Y = dense_problem(n=40, d=6)
    extremes = np.column_stack([np.zeros(40, int), np.ones(40, int), np.arange(40) == 7, Y[:, 0]])
    return {
        "labels with no, every or one positive": (X, extremes),
        "no label at all": (X, 0 * Y),
        "rows with no label": (X, Y * (np.arange(40) % 3 == 0)[:, None]),
        "one label": (X, Y[:, :1]),
        "one feature": (X[:, :1], Y),
        "constant features": (np.full((40, 3), 0.1), Y),
        "empty sparse features": (sparse.csr_array((40, 80)), Y),
        "duplicate rows": (np.tile(X[:4], (10, 1)), Y),
        "more features than rows": dense_problem(n=15, d=200),
        "two rows": (X[:2], np.array([[1, 0], [0, 1]])),
    }


@every_method
@pytest.mark.parametrize("case", degenerate_problems())
def test_degenerate_input_works(method, case):
    X, Y = degenerate_problems()[case]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", ConvergenceWarning)
        prediction = make_estimator(method).fit(X, Y).predict_all(X)
    assert prediction.labels.shape == prediction.scores.shape == Y.shape
    assert np.isfinite(prediction.scores).all()
    constant = Y.min(axis=0) == Y.max(axis=0)
    np.testing.assert_array_equal(prediction.labels[:, constant], Y[:, constant])


@every_class
def test_works_in_pipelines_searches_and_cross_validation(method):
    X, Y = dense_problem(n=120, q=2, noise=0.1)
    pipeline = make_pipeline(StandardScaler(), make_estimator(method))
    scoring = ["f1_micro", "average_precision"]
    found = cross_validate(pipeline, 100 * X + 7, Y, cv=2, scoring=scoring, error_score="raise")
    assert found["test_average_precision"].mean() > Y.mean() + 0.05
    grid = {"standardscaler__with_mean": [True, False]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="f1_micro", error_score="raise").fit(X, Y)
    assert search.best_score_ > 0.4
    if hasattr(pipeline, "predict_proba"):
        assert cross_val_predict(pipeline, X, Y, cv=2, method="predict_proba").shape == Y.shape


@pytest.mark.parametrize(
    ("Y", "cause"),
    [
        ([[0, 2], [1, 0]], "only 0 and 1"),
        ([[0.5, 1], [1, 0]], "only 0 and 1"),
        ([["a"], ["a", "b"]], "MultiLabelBinarizer"),
        ([[0, 1]], "2 and 1 rows"),
        (sparse.csr_array([[0, 2], [1, 0]]), "only 0 and 1"),
        (sparse.coo_array(([1, 1], ([0, 0], [1, 1])), shape=(2, 2)), "only 0 and 1"),
        (sparse.csr_array([[0, 1]]), "2 and 1 rows"),
    ],
)
@pytest.mark.parametrize("method", ["mlknn", "cckel"])
def test_bad_labels_name_the_cause(method, Y, cause):
    with pytest.raises(UserError, match=cause):
        make_estimator(method).fit(np.eye(2), Y)


@pytest.mark.parametrize("method", ["cckel", "rakel", "llsf", "weave"])
def test_sparse_labels_of_many_rows_are_never_made_dense(method, monkeypatch):
    monkeypatch.setattr("labelweave.core.weave.splits._MOST_ROWS_FOR_ALL_FOLDS", 100)
    monkeypatch.setattr("labelweave.core.weave.experts.kernel._MOST_EXACT_ROWS", 100)
    monkeypatch.setattr("labelweave.core.weave.experts.kernel._LANDMARKS", 128)
    X, Y = sparse_problem(n=500, d=70, q=20)
    labels, made = sparse.csr_array(Y), []
    for kind in (sparse.csr_array, sparse.csc_array):
        monkeypatch.setattr(
            kind, "toarray", lambda self, dense=kind.toarray: made.append(self.shape) or dense(self)
        )
    make_estimator(method).fit(X, labels)
    assert max((rows for rows, columns in made if columns == 20), default=0) <= 150


def test_a_text_column_is_named():
    with pytest.raises(UserError, match="'subject' is not numeric"):
        make_estimator("weave").fit(pd.DataFrame({"n": [1, 2], "subject": ["a", "b"]}), np.eye(2))


WITHOUT_CHANCE = {"binaryrelevance", "cckel", "labelpowerset", "llsf", "mlknn", "mltsvm"}
# On so few rows, these methods draw nothing unless they are told to.
SETTINGS_WITH_CHANCE = {
    "classifierchain": {"order": "random"},
    "iftwle": {"reference_size": 10},
    "lemll": {"max_exact": 20},
}


@every_method
def test_scores_depend_on_the_seed_and_on_no_global_state(method):
    X, Y = dense_problem(n=120, q=7)

    def scores(seed):
        model = make_estimator(method, SETTINGS_WITH_CHANCE.get(method), seed=seed)
        return model.fit(X[:80], Y[:80]).predict_scores(X[80:])

    def global_state():
        return pickle.dumps((np.random.get_state(), random.getstate()))

    before = global_state()
    first, again, other = scores(7), scores(7), scores(8)
    assert global_state() == before
    np.testing.assert_array_equal(again, first)
    assert np.array_equal(other, first) == (method in WITHOUT_CHANCE)


@every_class
def test_a_fit_changes_no_result_of_a_task(method):
    with use_runner(WatchingRunner()) as runner:
        make_estimator(method).fit(*dense_problem())
    assert runner.changed_results() == []
