import json

import pandas as pd
import pytest
from click.testing import CliRunner

from labelweave import UserError, load_model
from labelweave.cli.main import cli
from labelweave.cli.tuning_options import parse_grid
from tests.samples import dense_problem


@pytest.fixture
def data(tmp_path):
    X, Y = dense_problem(n=60, d=4, q=3)
    frame = pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y).add_prefix("y")], axis=1)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def run(*words):
    return (
        CliRunner()
        .invoke(cli, [*map(str, words), "--labels", "y*", "--direct"], catch_exceptions=False)
        .stdout
    )


def test_tune_saves_the_settings_that_it_prints(data, tmp_path):
    out = tmp_path / "model"
    found = json.loads(run("tune", data, "--out", out, "--method", "mlknn", "--grid", "k=2,6", "--json"))
    assert found["candidates"] == 2
    assert load_model(out).estimator.k == found["best"]["k"]


def test_compare_prints_the_means_of_its_results_file(data, tmp_path):
    out = tmp_path / "out"
    printed = run(
        "compare", data, "--out", out, "--methods", "mlknn,llsf", "--grid", "mlknn.k=2,6", "--folds", 2
    )
    rows = pd.read_csv(out / "results.csv").query("method == 'mlknn'")
    assert f"{rows['micro_f1'].mean():.3f}" in printed.splitlines()[1]
    assert set(rows["tuned_settings"]) <= {"k=2", "k=6"}
    assert f"{rows['coverage'].mean():.3f}" in (out / "summary.md").read_text()
    assert len(list(out.iterdir())) == 5


def test_a_grid_is_read_as_people_type_it():
    typed = ["k = [3, 5]", "k=q/2,", "fit-intercept=true,false", "eta=auto,1e-3"]
    assert parse_grid(typed) == {"k": [3, 5, "q/2"], "fit_intercept": [True, False], "eta": ["auto", 0.001]}
    with pytest.raises(UserError, match="NAME=A,B"):
        parse_grid(["k"])
