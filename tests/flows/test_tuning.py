import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import f1_score, hamming_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from labelweave import MLkNN, UserError, load_model, read_dataset
from labelweave.core.folds import split_rows
from labelweave.flows import evaluate, tune
from tests.samples import dense_problem

SEEN = []


class Recorder(ClassifierMixin, BaseEstimator):
    """Notes which rows it is given, by the whole part of their first feature."""

    feature_view = "raw"

    def __init__(self, value=0):
        self.value = value

    def fit(self, X, Y):
        self.rows_, self.width_ = set(X[:, 0].astype(int)), Y.shape[1]
        return self

    def predict(self, X):
        SEEN.append((self.rows_, set(X[:, 0].astype(int))))
        return np.full((len(X), self.width_), self.value)


def table(n=90):
    X, Y = dense_problem(n=n, d=5, q=3)
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y).add_prefix("y")], axis=1)


def tuned(frame, out=None, **arguments):
    return tune(frame, out, labels="y*", direct=True, **arguments)


@pytest.mark.parametrize(
    ("metric", "measure", "choose"),
    [("micro_f1", lambda *both: f1_score(*both, average="micro"), max), ("hamming_loss", hamming_loss, min)],
)
def test_scores_are_those_of_a_plain_loop_that_scales_inside_each_fold(metric, measure, choose, tmp_path):
    frame = table()
    frame.loc[0, "x0"] = 9.0
    X, Y = frame.filter(like="x").to_numpy(), frame.filter(like="y").to_numpy()
    expected = dict.fromkeys([1, 7, 40], 0.0)
    for split in split_rows(Y, 3):
        scaled = StandardScaler().fit(X[split.train]).transform(X)
        for k in expected:
            predicted = MLkNN(k=k).fit(scaled[split.train], Y[split.train]).predict(scaled[split.test])
            expected[k] += measure(Y[split.test], predicted) / 3

    tuned(frame, tmp_path / "model", method="mlknn", space={"k": [1, 7, 40]}, metric=metric, folds=3)
    model = load_model(tmp_path / "model")
    found = model.summary["tuning"]
    assert {row["settings"]["k"]: row["score"] for row in found["leaders"]} == pytest.approx(expected)
    assert model.estimator.k == found["best"]["k"] == choose(expected, key=expected.get)
    assert model.summary["rows"] == len(frame)


def test_halving_a_warm_started_grid_gives_the_same_search_on_any_number_of_workers():
    space = {"delta": [0.0, 0.5, 8.0], "eta": [2.0**power for power in range(-4, 5)]}
    one, three = (
        tuned(table(), method="llsf", space=space, folds=3, workers=workers, fresh=True).summary["tuning"]
        for workers in (1, 3)
    )
    assert one == three
    assert one["rounds"] == [27, 9, 4]


def test_nominal_columns_reach_the_trees_whole():
    frame = pd.DataFrame({"kind": list("abcdefgh") * 12})
    frame["y0"], frame["y1"] = frame["kind"].isin(list("aceg")), frame["kind"].isin(list("bcg"))
    # Cuts on codes cannot keep 10 rows on each side where a category has 8; one split by category can.
    frame = pd.concat([frame, frame[frame["kind"].isin(["a", "b"])]], ignore_index=True)
    found = tuned(frame, method="br", space={"estimator__min_leaf": [10]}, folds=3).summary["tuning"]
    assert found["score"] == 1


def test_a_search_keeps_groups_together_and_tests_on_later_rows():
    frame = table().assign(x0=np.arange(90) + 0.5, day=np.arange(90), customer=np.arange(90) // 6)
    for column, is_sound in {
        "group": lambda fitted, scored: not {row // 6 for row in fitted} & {row // 6 for row in scored},
        "time": lambda fitted, scored: max(fitted) < min(scored),
    }.items():
        SEEN.clear()
        option = {column: "customer" if column == "group" else "day"}
        tuned(frame, method=Recorder(), space={"value": [0, 1]}, fresh=True, **option)
        in_search = [pair for pair in SEEN if len(pair[0]) < 90]
        assert len(in_search) >= 10
        assert all(is_sound(*pair) for pair in in_search)


def test_a_nested_search_never_sees_the_outer_test_rows():
    SEEN.clear()
    frame = table().assign(x0=np.arange(90) + 0.5)
    search = {"space": {"value": [0, 1]}, "folds": 2}
    evaluate(frame, method=Recorder(), labels="y*", folds=3, tune=search, direct=True, workers=1, fresh=True)
    outer = {frozenset(split.train.tolist()) for split in split_rows(read_dataset(frame, "y*").Y, 3)}
    inner = {frozenset(fitted | scored) for fitted, scored in SEEN if frozenset(fitted) not in outer}
    assert inner == outer


def test_a_candidate_that_fails_is_reported_and_if_all_fail_nothing_is_saved(tmp_path):
    found = tuned(table(), method=KNeighborsClassifier(), space={"n_neighbors": [500, 3]}).summary["tuning"]
    assert found["best"] == {"n_neighbors": 3}
    assert [row["settings"] for row in found["failed"]] == [{"n_neighbors": 500}]
    with pytest.raises(UserError, match=r"Every candidate failed.*n_neighbors"):
        tuned(table(), tmp_path / "model", method=KNeighborsClassifier(), space={"n_neighbors": [500]})
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": KNeighborsClassifier()}, "nothing to tune"),
        ({"method": "mlknn", "space": "paper"}, "nothing to tune"),
        ({"method": "mlknn", "metric": "f1"}, "no metric 'f1'"),
        ({"method": "mlknn", "folds": 200}, "cannot split its 90 rows"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        tuned(table(), **arguments)
