import json
import subprocess
import sys
from pathlib import Path

import pytest

from labelweave import load_model
from labelweave.cli.main import main
from labelweave.cli.shared import parse_settings
from labelweave.core.metrics import METRICS
from labelweave.flows import train
from tests.flows.tables import DIRECT, read_predictions, rule_table, saved


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train(saved(rule_table(60), Path("rows.csv")), "m", labels="tags", method="br", **DIRECT)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["labelweave", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_three_jobs_print_json_alone_on_standard_output(run):
    status, out, err = run("train rows.csv --labels tags --out n --method rakel --set k=2 --direct --json")
    assert (status, sorted(json.loads(out)["label_names"])) == (0, ["high", "low", "wide"])
    assert "60 rows" in err

    status, out, _ = run("predict n rows.csv --out p.csv --scores --explain --direct --json")
    assert (status, json.loads(out)["rows"]) == (0, 60)
    expected = {"id", "labels", "review", "score_high", "score_low", "score_wide", "doubtful", "because"}
    expected.add("doubt")
    assert set(read_predictions("p.csv")) == expected

    status, out, _ = run("evaluate rows.csv --labels tags --out r --method br --folds 2 --direct --json")
    assert json.loads(out) == json.loads(Path("r/metrics.json").read_text())
    assert set(json.loads(out)["mean"]) == set(METRICS)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nowhere.csv --labels tags --out n", "nowhere.csv"),
        ("train rows.csv --out n", "tags"),
        ("train rows.csv --labels tagz --out n", "tagz"),
        ("train rows.csv --labels tags --out rows.csv", "rows.csv"),
        ("train rows.csv --labels tags --out n --method ckel", "Did you mean"),
        ("train rows.csv --labels tags --out n --set k", "NAME=VALUE"),
        ("train rows.csv --labels tags --out n --method cckel --set k=-1", "'k'"),
        ("train rows.csv --labels tags --out n --method br --optimize macro_f1", "optimize"),
        ("train rows.csv --labels tags --out n --target-precision 95", "--target-precision"),
        ("predict rows.csv m --out p.csv", "model"),
        ("predict m nowhere.csv --out p.csv", "nowhere.csv"),
        ("predict m rows.csv --out p.docx", ".csv"),
        ("predict m rows.csv --out rows.csv", "rows.csv"),
        ("evaluate rows.csv --labels tags --out rows.csv", "rows.csv"),
        ("evaluate rows.csv --labels tags --out r --test nowhere.csv", "nowhere.csv"),
        ("evaluate rows.csv --labels tags --out r --group shop", "shop"),
        ("evaluate rows.csv --labels tags --out r --time a --repeats 2", "--repeats"),
        ("evaluate rows.csv --out r --model m --folds 3", "--folds"),
        ("retrain rows.csv --model rows.csv", "rows.csv"),
        ("demo --out .", "overwrites nothing"),
    ],
)
def test_a_mistake_exits_2_before_the_engines_start(run, monkeypatch, command, cause):
    monkeypatch.setitem(sys.modules, "labelweave.tasks.prefect.flow_run", None)
    status, out, err = run(command)
    assert (status, out) == (2, "")
    assert cause in err
    assert sorted(path.name for path in Path().iterdir()) == ["m", "rows.csv"]


def test_settings_take_their_types_from_how_they_are_written():
    words = ["k=3", "eta=1e-3", "disjoint=True", "time-budget=none", "kernel=rbf", "widths=[1, 2]", "x = a=b"]
    expected = {
        "k": 3,
        "eta": 0.001,
        "disjoint": True,
        "time_budget": None,
        "kernel": "rbf",
        "widths": [1, 2],
        "x": "a=b",
    }
    assert parse_settings(words) == expected


def test_the_demo_learns_and_leaves_an_existing_folder_alone(run):
    Path("labelweave-demo").mkdir()
    Path("labelweave-demo/tickets.csv").write_text("mine")
    status, out, _ = run("demo --direct")
    assert status == 0
    assert "labelweave train" in out
    assert Path("labelweave-demo/tickets.csv").read_text() == "mine"
    result = json.loads(Path("labelweave-demo-2/metrics.json").read_text())
    assert result["mean"]["micro_f1"] > 0.8 > 0.5 > result["baseline"]["micro_f1"]
    assert read_predictions("labelweave-demo-2/predictions.csv")["id"].iloc[0] == "00801"


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy"}),
        (
            "predict m rows.csv --out p.csv --direct",
            {"matplotlib", "jinja2", "prefect", "dask", "distributed"},
        ),
    ],
)
def test_light_commands_import_little(run, command, unwanted):
    script = (
        "import sys; from labelweave.cli.main import cli; "
        "cli(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "labelweave.cli.commands.train" in loaded
    assert not loaded & unwanted


def test_weaves_options_reach_the_saved_model(run):
    choices = "--optimize macro_f1 --target-precision 0.9 --min-labels 2 --max-labels 2 --seed 7"
    status, _, err = run(f"train rows.csv --labels tags --out w {choices} --set defer=0 --direct")
    assert status == 0
    assert "review" in err
    model = load_model("w")
    weave = model.estimator
    assert (weave.optimize, weave.target_precision, weave.random_state) == ("macro_f1", 0.9, 7)
    assert set(map(len, model.predict("rows.csv")["labels"])) == {2}
