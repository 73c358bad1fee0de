from pathlib import Path

import pandas as pd
import pytest

from labelweave import UserError
from labelweave.core.methods import make_estimator
from labelweave.core.tuning.spaces import space_for
from labelweave.flows import evaluate
from labelweave.flows.selection.study_file import read_study_file
from labelweave.flows.studies import study
from tests.samples import dense_problem

STUDIES = Path(__file__).parents[2] / "studies"
SMALL = """
title = "Small"
datasets = ["one", "two"]
metrics = ["micro_f1"]
folds = 3
repeats = 2
methods.Near = { method = "mlknn", space = { k = [3, 5] } }
methods.Linear = { method = "llsf" }
sweeps.Neighbours = { method = "mlknn", space = { k = [4], smoothing = [1.0, 2.0] } }

[thin]
repeats = 1
sweeps.Neighbours = { space = { k = [9, "q/2"] }, skip = ["two"] }
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    for seed, name in enumerate(["one", "two"]):
        X, Y = dense_problem(n=60, d=3, q=4, seed=seed)
        header = [f"@attribute y{c} {{0,1}}" for c in range(4)] + [
            f"@attribute x{j} numeric" for j in range(3)
        ]
        rows = [",".join(map(str, [*y, *x])) for x, y in zip(X, Y, strict=True)]
        (tmp_path / f"{name}.arff").write_text(
            "\n".join([f"@relation '{name}: -C 4'", *header, "@data", *rows])
        )
    return tmp_path


def test_a_thin_study_runs_its_comparison_and_its_sweep(folder):
    result = study(folder / "small.toml", folder, folder / "out", thin=True, direct=True)
    assert len(result["results"]) == 2 * 2 * 3
    swept = pd.read_csv(folder / "out" / "sweeps.csv")
    assert set(swept["dataset"]) == {"one"}
    expected = evaluate(folder / "one.arff", method="mlknn", settings={"k": 2}, folds=3, direct=True)["mean"]
    assert swept.loc[swept["k"] == "q/2", "micro_f1"].mean() == pytest.approx(expected["micro_f1"])
    assert f"{expected['micro_f1']:.3f}" in (folder / "out" / "summary.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds = 3", "fold = 3", "fold: Extra inputs"),
        ('"two"]\nmetrics', '"three"]\nmetrics', "has no three.arff.gz"),
        ('["micro_f1"]', '["f1"]', "no metric 'f1'"),
        ('"llsf"', '"lsf"', "Did you mean 'llsf'"),
        ('"Small"', "Small", "line 2"),
    ],
)
def test_a_mistake_in_the_file_is_named(folder, old, new, message):
    (folder / "small.toml").write_text(SMALL.replace(old, new))
    with pytest.raises(UserError, match=message):
        study(folder / "small.toml", folder, direct=True)


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize(("name", "n_datasets", "n_ranked"), [("iftwle", 8, 7), ("cckel", 10, 8)])
def test_the_papers_study_files_are_valid(name, n_datasets, n_ranked, thin):
    content = read_study_file(STUDIES / f"{name}.toml", thin)
    assert len(set(content.datasets)) == n_datasets
    assert {len(part.methods) for part in content.rankings.values() or [content]} == {n_ranked}
    for part in [*content.methods.values(), *content.sweeps.values()]:
        space = space_for(make_estimator(part.method, part.settings), part.space, part.settings)
        assert bool(space) == bool(part.space)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iftwle", "cckel"])
def test_every_method_of_a_paper_finishes_on_real_data(name, real_data):
    result = study(STUDIES / f"{name}.toml", real_data, thin=True, datasets=["flags"], direct=True)
    assert result["failures"] == []
    assert min(means["micro_f1"] for means in result["mean"]["flags"].values()) > 0.55
