import re
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from sklearn.metrics import f1_score

from labelweave import load_model, read_dataset
from labelweave.cli.main import cli
from labelweave.data.made_up import made_up_tickets

TUTORIAL = Path(__file__).parents[2] / "docs" / "tagging.md"


def review(path, truth):
    """Answers a workbook as a careful person would, and returns the ids of its rows."""
    book = openpyxl.load_workbook(path)
    header, *rows = book["Review"].iter_rows()
    for row in rows:
        cells = dict(zip((cell.value for cell in header), row, strict=True))
        right = truth[cells["id"].value]
        if set(cells["suggested"].value.split(" | ")) == set(right.split(", ")):
            cells["confirmed"].value = "yes"
        else:
            cells["correction"].value = right or "no label"
    book.save(path)
    return {row[0].value for row in rows}


def micro_f1(model):
    test = read_dataset(made_up_tickets(500, first_number=5000), like=model)
    return f1_score(test.Y, model.predict_all(test).labels, average="micro")


@pytest.mark.slow
def test_the_tutorials_commands_give_a_scheduled_model_that_improves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LABELWEAVE_HOME", str(tmp_path / "home"))
    tickets = made_up_tickets(1000)[["id", "text", "tags"]]
    Path("exports").mkdir()
    for week, rows in enumerate((tickets[:500], tickets[500:]), 1):
        rows[["id", "text"]].to_csv(f"exports/week-0{week}.csv", index=False)
    truth = dict(zip(tickets["id"], tickets["tags"], strict=True))

    answered, first_score = {}, None
    for line in re.findall(r"^labelweave (.*)$", TUTORIAL.read_text(), re.MULTILINE):
        words = shlex.split(line)
        if words[0] == "schedule":
            # Prefect keeps its settings for as long as a process lives.
            program = [sys.executable, "-c", "from labelweave.cli.main import main; main()"]
            done = subprocess.run([*program, *words], capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            continue
        cli([*words, "--direct"], standalone_mode=False)
        if words[-1].startswith("checked/"):
            answered[words[-1]] = review(words[-1], truth)
        if words[0] == "train":
            assert "micro F1" in capsys.readouterr().err
            first_score = micro_f1(load_model("tickets.model"))

    first, second, *_ = answered.values()
    assert (len(first), len(second - first)) == (120, 80)
    assert "The run of learn completed" in done.stdout
    model = load_model("tickets.model")
    assert model.summary["rows"] >= 200
    assert micro_f1(model) > first_score
