"""Folders that are tables, hold subfolders, or share their output folder."""

import hashlib
import json

import fsspec
import pytest

from labelweave.core.errors import UserError
from labelweave.flows import predict, train
from labelweave.flows.batch import inbox
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.redaction import log_line
from tests.flows.tables import DIRECT, read_predictions, rule_table, saved


@pytest.fixture(scope="module")
def model():
    return train(rule_table(200), labels="tags", method="br", **DIRECT)


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    """Predicts a folder into `out`, and gives the output of each new file."""
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    monkeypatch.chdir(tmp_path)

    def run(folder, out="out"):
        result = predict(model, folder, out, **DIRECT)
        assert not result["failed"] and not result["waiting"]
        return {name: entry["out"] for name, entry in result["predicted"].items()}

    return run


def put(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    return saved(rule_table(rows), path)


def rows_in(folder):
    return sorted(len(read_predictions(path)) for path in folder.glob("*.csv"))


def test_a_partitioned_folder_is_one_table_with_its_partition_column(run, tmp_path):
    table = rule_table(30)
    table[:20].to_parquet("lake", partition_cols=["a"])
    assert run("lake") == {"lake": "out/lake.predictions.csv"}
    assert run("lake") == {}
    table[20:].to_parquet("lake", partition_cols=["a"])
    found = read_predictions(run("lake")["lake"]).sort_values("id")
    assert found["labels"].str.replace(r"\W+", ",", regex=True).tolist() == table["tags"].tolist()
    with pytest.raises(UserError, match="part of the table"):
        run("lake", "lake/out")


def test_files_only_in_subfolders_do_not_pass_in_silence(run, tmp_path, caplog):
    put(tmp_path / "in" / "done" / "x.csv", 5)
    with pytest.raises(UserError, match=r"only in subfolders.*'done'"):
        run("in")
    new = put(tmp_path / "in" / "y.csv", 6)
    assert list(run("in")) == ["y.csv"]
    new.unlink()
    assert run("in") == {} and "only in subfolders" in caplog.text


def test_two_inboxes_share_an_output_folder(run, tmp_path):
    put(tmp_path / "a" / "in" / "x.csv", 5)
    put(tmp_path / "b" / "in" / "x.csv", 6)
    assert run("a/in") == {"x.csv": "out/x.csv.predictions.csv"}
    second = run("b/in")
    assert (run("a/in"), run("b/in"), rows_in(tmp_path / "out")) == ({}, {}, [5, 6])
    put(tmp_path / "b" / "in" / "x.csv", 7)
    assert (run("b/in"), rows_in(tmp_path / "out")) == (second, [5, 7])
    (tmp_path / "a").rename(tmp_path / "moved")
    assert run("moved/in") == {}


@pytest.fixture
def first_release(tmp_path):
    """`a/x.csv`, predicted and recorded with no word of its folder."""
    source = put(tmp_path / "a" / "x.csv", 5)
    put(tmp_path / "out" / "x.csv.predictions.csv", 5)
    entry = {
        "state": fsspec.filesystem("file").ukey(str(source)),
        "digest": hashlib.sha256(source.read_bytes()).hexdigest(),
        "out": "out/x.csv.predictions.csv",
        "rows": 5,
        "review": 0,
    }
    (tmp_path / "out" / "scored.json").write_text(json.dumps({"x.csv": entry}))


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_old_record_loses_and_repeats_nothing(run, first_release, tmp_path, order):
    put(tmp_path / "b" / "x.csv", 6)
    assert {folder: len(run(folder)) for folder in order} == {"a": 0, "b": 1}
    assert (run("a"), run("b"), rows_in(tmp_path / "out")) == ({}, {}, [5, 6])


def test_a_changed_file_of_an_old_record_keeps_its_output_name(run, first_release, tmp_path):
    put(tmp_path / "a" / "x.csv", 8)
    assert run("a") == {"x.csv": "out/x.csv.predictions.csv"}
    assert len(read_predictions("out/x.csv.predictions.csv")) == 8


def test_prefect_is_told_which_file_failed_and_why_but_not_its_cells(model, tmp_path, monkeypatch, caplog):
    published = {}
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(artifacts, "table", published.__setitem__)
    put(tmp_path / "in" / "good.csv", 5)
    saved(rule_table(5).assign(a="Ann Lee"), tmp_path / "in" / "bad.csv")
    predict(model, tmp_path / "in", tmp_path / "out", **DIRECT)
    assert list(published) == ["failed bad.csv", "drift good.csv"]
    (line,) = [log_line(record) for record in caplog.records if "could not be" in record.getMessage()]
    for text in (line, published["failed bad.csv"][0]["cause"]):
        assert "bad.csv, line 2, column 'a': “…” is not a number" in text
