import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier

from labelweave import MLkNN, UserError
from labelweave.flows import compare, evaluate
from labelweave.flows.selection.methods import methods_to_compare
from tests.samples import dense_problem

FITS = []
BROKEN = set()


class Fragile(KNeighborsClassifier):
    """Fails on data of the widths in `BROKEN`, and is slow enough to be worth a checkpoint."""

    def fit(self, X, y):
        FITS.append(X.shape[1])
        if X.shape[1] in BROKEN:
            raise ValueError("too wide")
        time.sleep(0.06)
        return super().fit(X, y)


def table(seed=0, d=5):
    X, Y = dense_problem(n=60, d=d, q=3, seed=seed)
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y).add_prefix("y")], axis=1)


def compared(data, out=None, **arguments):
    return compare(data, out, labels="y*", direct=True, **{"folds": 3, **arguments})


def test_means_match_evaluate_and_the_tests_match_scipy():
    data = {f"set {seed}": table(seed) for seed in range(4)}
    methods = ["llsf", "mlknn", KNeighborsClassifier(1)]
    result = compared(data, methods=methods, repeats=2, seed=3)
    alone = evaluate(data["set 2"], method="mlknn", labels="y*", folds=3, repeats=2, seed=3, direct=True)
    assert {name: result["mean"]["set 2"]["mlknn"][name] for name in alone["mean"]} == pytest.approx(
        alone["mean"]
    )

    rows = pd.DataFrame(result["results"])
    assert len(rows) == len(rows.drop_duplicates(["dataset", "method", "repeat", "fold"])) == 4 * 3 * 2 * 3
    for metric, ascending in [("ranking_loss", True), ("micro_f1", False)]:
        means = rows.pivot_table(metric, "dataset", "method")
        found = result["rankings"][0]["tests"][metric]
        assert found["mean_ranks"] == means.rank(axis=1, ascending=ascending).mean().to_dict()
        assert found["control_ranks"] == means.rank(axis=1, ascending=ascending)["llsf"].to_dict()
        expected = stats.friedmanchisquare(*means.to_numpy().T).statistic
        assert found["friedman"]["chi_square"] == pytest.approx(expected)


def test_one_data_set_gets_the_corrected_paired_test():
    result = compared(table(), methods="mlknn, llsf", control="LLSF")
    values = pd.DataFrame(result["results"]).pivot_table("average_precision", "fold", "method")
    found = result["rankings"][0]["tests"]["average_precision"]
    t = stats.ttest_rel(values["llsf"], values["mlknn"]).statistic * np.sqrt((1 / 3) / (1 / 3 + 1 / 2))
    assert found["friedman"] is None
    assert found["contrasts"][0]["statistic"] == pytest.approx(t)


def test_a_failure_is_reported_the_rest_go_on_and_a_rerun_computes_only_what_is_missing():
    arguments = {"data": {"narrow": table(d=4), "wide": table(d=7)}, "methods": [Fragile(), "mlknn"]}
    BROKEN.add(7)
    first = compared(**arguments)
    assert first["failures"] == [
        {
            "dataset": "wide",
            "method": "Fragile",
            "status": "failed",
            "folds": 3,
            "error": "ValueError: too wide",
        }
    ]
    assert np.isnan(first["mean"]["wide"]["Fragile"]["micro_f1"])
    assert first["mean"]["wide"]["mlknn"]["micro_f1"] > 0

    BROKEN.clear()
    FITS.clear()
    second = compared(**arguments)
    assert (FITS, second["failures"]) == ([7, 7, 7], [])
    assert second["mean"]["narrow"]["Fragile"] == pytest.approx(first["mean"]["narrow"]["Fragile"])


def test_a_method_that_hangs_is_stopped_once_and_the_rest_go_on():
    class Hanging(KNeighborsClassifier):
        def fit(self, X, y):
            time.sleep(600)

    result = compared(table(), methods=[KNeighborsClassifier(), Hanging()], timeout=3, workers=1)
    rows = pd.DataFrame(result["results"])
    assert rows["status"].tolist() == ["ok"] * 3 + ["timeout"] * 3
    assert [error.split()[0] for error in rows["error"][3:]] == ["Stopped", "Not", "Not"]


def test_when_nothing_finishes_the_reasons_are_written_and_the_run_fails(tmp_path):
    with pytest.raises(UserError, match="No method finished"):
        compared(table(), tmp_path, methods=[KNeighborsClassifier(500), KNeighborsClassifier(600)])
    assert set(pd.read_csv(tmp_path / "results.csv")["status"]) == {"failed"}


def test_the_search_is_nested_in_each_fold_as_evaluate_nests_it():
    search = {"space": {"k": [1, 9]}, "metric": "hamming_loss"}
    result = compared({"a": table()}, methods=["mlknn", KNeighborsClassifier()], tune=search)
    alone = evaluate(table(), method="mlknn", labels="y*", folds=3, tune=search, direct=True)
    assert result["mean"]["a"]["mlknn"]["micro_f1"] == pytest.approx(alone["mean"]["micro_f1"])
    chosen = [row["tuned_settings"] for row in result["results"]]
    assert set(chosen[:3]) <= {"k=1", "k=9"}
    assert chosen[3:] == [None] * 3
    assert "Not tuned: KNeighborsClassifier." in result["protocol"]


def test_files_of_one_name_stay_apart(tmp_path):
    paths = [tmp_path / folder / "data.csv" for folder in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        table(seed).to_csv(path, index=False)
    assert list(compared(paths, methods=["mlknn"])["mean"]) == ["data", "data (2)"]
    with pytest.raises(UserError, match="listed more than once"):
        compared([paths[0], paths[0]], methods=["mlknn"])


def test_settings_reach_the_methods_that_they_name():
    compared = methods_to_compare("cckel,mlknn,br", {"MLkNN.k": 7, "k": 2}, tune=True, seed=0)
    assert (compared["cckel"].estimator.k, compared["mlknn"].estimator.k) == (2, 7)
    assert list(compared["mlknn"].tuning.space) == ["smoothing"]
    assert list(methods_to_compare([MLkNN(k=3), MLkNN(k=4)], None, False, 0)) == ["MLkNN(k=3)", "MLkNN(k=4)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "mlknn,mlkn"}, "Did you mean 'mlknn'"),
        ({"methods": "br,BinaryRelevance"}, "listed 2 times"),
        ({"methods": ""}, "Name the methods"),
        ({"methods": "mlknn,llsf", "control": "cckel"}, "not among the methods"),
        ({"methods": "mlknn,llsf", "settings": {"depth": 3}}, "None of the methods has"),
        ({"methods": "mlknn,llsf", "tune": {"k": [1]}}, "a grid goes under space"),
        ({"methods": "mlknn,llsf", "timeout": 0}, "above 0"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        compared(table(), **arguments)
