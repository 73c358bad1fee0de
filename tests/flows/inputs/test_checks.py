"""No job writes over one of its inputs, and validating costs no second reading."""

import pytest
from click.testing import CliRunner

from labelweave import flows
from labelweave.cli.main import cli
from labelweave.core.errors import UserError
from tests.flows.tables import DIRECT, rule_table, saved

ARFF = "@relation r\n@attribute x numeric\n@attribute a {0,1}\n@attribute b {0,1}\n@data\n1,0,1\n2,1,0\n"
XML = '<labels><label name="a"/><label name="b"/></labels>'


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("d.xml", "tune d.arff --out d.xml"),
        ("l.xml", "tune d.arff --labels l.xml --out l.xml"),
        ("names", "tune d.arff --label-names names --out names"),
        ("d.xml", "train d.arff --out d.xml"),
        ("d.xml", "retrain d.arff --model d.xml"),
        ("metrics.json", "evaluate d.arff --label-names metrics.json --out ."),
        ("results.csv", "compare d.arff --methods mlknn,llsf --label-names results.csv --out ."),
    ],
)
def test_a_file_that_names_the_labels_is_not_overwritten(tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.arff").write_text(ARFF)
    (tmp_path / name).write_text(XML)
    with pytest.raises(UserError, match=f"would change the input {name}"):
        CliRunner().invoke(cli, [*command.split(), "--direct"], catch_exceptions=False)
    assert (tmp_path / name).read_text() == XML


def test_only_local_data_is_previewed_and_only_before_a_wait(tmp_path, monkeypatch):
    previewed = []
    monkeypatch.setattr("labelweave.flows.inputs.checks.check_source", lambda path, _: previewed.append(path))
    local = saved(rule_table(30), tmp_path / "d.csv")
    (tmp_path / "large.xlsx").write_bytes(bytes(300_000))
    flows.train(local, labels="tags", method="llsf", **DIRECT)
    for source in (local, "memory://d.csv", tmp_path / "large.xlsx"):
        flows.train.bind(source, labels="tags").validate(previews=True)
    assert previewed == [local]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train later.csv --out later.csv", "would change the input"),
        ("tune d --out m --method no", "no method"),
    ],
)
def test_a_schedule_that_could_never_run_is_refused(tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    words = ["schedule", "add", "x", "--every", "1d", "--", *command.split()]
    with pytest.raises(UserError, match=message):
        CliRunner().invoke(cli, words, catch_exceptions=False)
