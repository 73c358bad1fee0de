"""Unknown cells, weights and rules, from a file through the flows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from labelweave import UserError, flows, load_model
from labelweave.core.methods import METHODS

QUICK = {"settings": {"experts": "lemll"}, "direct": True}
RULES = {"alone": "a", "implies": {"b": "c"}}


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    Y = (X[:, :3] + 0.3 * rng.normal(size=(n, 3)) > 0).astype(int)
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y, columns=list("abc"))], axis=1)


def broken(tags):
    return sum(("a" in row and len(row) > 1) or ("b" in row and "c" not in row) for row in tags)


@pytest.mark.parametrize(
    "method",
    [
        "weave",
        "mlknn",
        pytest.param(OneVsRestClassifier(LogisticRegression()), marks=pytest.mark.slow),
        *(pytest.param(name, marks=pytest.mark.slow) for name in METHODS if name not in ("weave", "mlknn")),
    ],
    ids=str,
)
def test_no_method_breaks_a_rule(method, tmp_path):
    path, new = tmp_path / "m.model", table(100, seed=1)
    flows.train(table(60), path, method=method, labels="a,b,c", options={"rules": RULES}, direct=True)
    tags = load_model(path).predict(new)["labels"]
    assert broken(tags) == 0 and {tag for row in tags for tag in row} >= {"c"}
    report = flows.evaluate(new, model=path, direct=True)
    predicted = {label["name"]: label["predicted"] for label in report["labels"]}
    assert predicted == {name: sum(name in row for row in tags) for name in "abc"}


@pytest.mark.parametrize("method", ["mlknn", KNeighborsClassifier()], ids=str)
@pytest.mark.parametrize("flow", ["train", "evaluate"])
def test_a_method_says_what_it_cannot_honour(method, flow):
    rows = table(40)
    for data, options, cause in (
        (rows.assign(a=[-1, 0, 1, 1] * 10), {}, "partly unknown"),
        (rows.assign(w=[1, 2] * 20), {"weight": "w"}, "cannot weight rows"),
        (rows, {"rules": {"recall": {"a": 0.9}}}, "no out-of-fold probabilities"),
    ):
        with pytest.raises(UserError, match=cause):
            getattr(flows, flow)(data, method=method, labels="a,b,c", options=options, direct=True)


def test_a_foreign_estimator_gets_the_weights_and_predicts_without_them():
    rows = pd.DataFrame({"x": [0.5] * 3, "a": [1, 0, 0], "b": [0, 1, 1], "w": [5, 1, 1]})
    tree = DecisionTreeClassifier()
    model = flows.train(rows, method=tree, labels="a,b", options={"weight": "w"}, direct=True)
    assert model.predict(rows[["x"]])["labels"].tolist() == [["a"]] * 3


def test_evaluate_counts_known_cells_only():
    rows = table(150)
    rows.loc[:89, "a"] = -1
    report = flows.evaluate(rows, labels="a,b,c", folds=2, **QUICK)
    first = report["labels"][0]
    assert first["rows"] == (rows["a"] == 1).sum() and first["predicted"] <= 60 and first["precision"] > 0.7


@pytest.mark.slow
def test_retrain_keeps_weights_and_rules_and_learns_a_late_label(tmp_path):
    path, rows = tmp_path / "m.model", table(400).assign(w=[1, 2] * 200)
    options = {"weight": "w", "rules": {"implies": {"is_b": "is_c"}}, "blank_labels": "unknown"}
    rows = rows.rename(columns={"a": "is_a", "b": "is_b", "c": "is_c"})
    flows.train(rows[:200].drop(columns="is_a"), path, labels="is_*", options=options, **QUICK)
    rows["is_a"] = rows["is_a"].where(rows.index >= 200)
    assert flows.retrain(rows, path, direct=True)["outcome"] == "replaced"
    model = load_model(path)
    tags = model.predict(table(300, seed=1))["labels"]
    assert not any("is_b" in row and "is_c" not in row for row in tags)
    assert 0.35 < np.mean(["is_a" in row for row in tags]) < 0.65
    assert model.summary["known_counts"] == [400, 400, 200] and model.options.weight == "w"
    assert flows.retrain(rows, path, direct=True)["outcome"] == "unchanged"
    rows["is_a"] = rows["is_a"].fillna(0)
    assert flows.retrain(rows, path, direct=True)["corrected_rows"] == 200


@pytest.mark.slow
def test_tune_and_compare_take_all_three(tmp_path):
    rows = table(120).assign(w=[1, 2] * 60)
    rows.loc[:59, "a"] = -1
    given = {"labels": "a,b,c", "options": {"weight": "w", "rules": RULES}, "folds": 2, **QUICK}
    model = flows.tune(rows, space={"optimize": ["micro_f1", "macro_f1"]}, **given)
    assert not model.summary["tuning"]["failed"] and broken(model.predict(rows)["labels"]) == 0
    flows.compare(rows, tmp_path, methods="weave,mlknn", **given)
    results = pd.read_csv(tmp_path / "results.csv").groupby("method").first()
    assert results["status"].to_dict() == {"mlknn": "failed", "weave": "ok"}
    assert "partly unknown" in results["error"]["mlknn"]
