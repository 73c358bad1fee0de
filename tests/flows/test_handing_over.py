import json
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest

from labelweave import UserError
from labelweave.data.io.blocks import read_blocks
from labelweave.data.review import ordering
from labelweave.flows import predict, train
from labelweave.flows.batch import inbox, streaming
from tests.flows.tables import DIRECT, rule_table, saved

read_workbook = partial(pd.read_excel, engine="openpyxl")


@pytest.fixture(scope="module")
def model():
    return train(rule_table(200), labels="tags", method="llsf", **DIRECT)


@pytest.fixture
def new(monkeypatch):
    monkeypatch.setattr(streaming, "read_blocks", partial(read_blocks, rows=7))
    monkeypatch.setattr(ordering, "BLOCK_ROWS", 4)
    table = rule_table(40, first=500).drop(columns="tags")
    return table.assign(a=table["a"] * np.linspace(0, 1, 40) ** 2, review="fine")


def doubtful_rows(model, new):
    prediction = model.predict_all(new)
    rows = sorted(np.flatnonzero(prediction.review), key=lambda row: -prediction.doubt[row])
    assert 4 < len(rows) < len(new)
    return rows


def test_doubt_kept_columns_and_top_labels_are_added(model, new):
    found = predict(model, new, keep="review", top=2, **DIRECT)
    assert list(found) == ["id", "review (input)", "labels", "review", "doubt", "top_labels", "top_scores"]
    prediction = model.predict_all(new)
    assert found["doubt"].tolist() == pytest.approx(prediction.doubt)
    for row, scores in enumerate(prediction.scores):
        best = sorted(zip(scores, model.label_names, strict=True), reverse=True)[:2]
        assert found["top_labels"][row] == [name for _, name in best]
        assert found["top_scores"][row] == pytest.approx([score for score, _ in best], abs=1e-6)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "json"])
def test_only_rows_for_review_are_written_most_doubtful_first(model, new, tmp_path, suffix):
    out = tmp_path / f"review.{suffix}"
    predict(model, saved(new, tmp_path / "new.csv"), out, only_review=True, keep=["b"], top=1, **DIRECT)
    found = {
        "csv": partial(pd.read_csv, dtype=str),
        "parquet": pd.read_parquet,
        "xlsx": partial(read_workbook, dtype=str),
        "json": lambda path: pd.DataFrame(task["data"] for task in json.loads(path.read_text())),
    }[suffix](out)
    expected = new.iloc[doubtful_rows(model, new)]
    assert found["id"].tolist() == expected["id"].tolist()
    assert found["b"].tolist() == expected["b"].astype(str).tolist()


def test_a_frame_of_rows_for_review_keeps_their_index(model, new):
    found = predict(model, new.set_axis(new.index + 100), only_review=True, **DIRECT)
    assert found.index.tolist() == [row + 100 for row in doubtful_rows(model, new)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json"])
def test_nothing_to_review_gives_a_file_without_rows(model, tmp_path, suffix):
    sure = pd.DataFrame({"id": ["1"], "a": [2.0], "b": [2.0], "c": [0.5]})
    out = tmp_path / f"review.{suffix}"
    predict(model, sure, out, only_review=True, top=2, **DIRECT)
    assert {"csv": pd.read_csv, "xlsx": read_workbook, "json": pd.read_json}[suffix](out).empty


def test_a_folder_gives_workbooks_and_answers_are_never_overwritten(model, new, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    (tmp_path / "in").mkdir()
    saved(new, tmp_path / "in/monday.csv")
    run = partial(predict, model, tmp_path / "in", tmp_path / "out", out_format="xlsx", **DIRECT)
    run()
    path = tmp_path / "out/monday.csv.predictions.xlsx"
    book = openpyxl.load_workbook(path)
    assert [cell.value for cell in book["Review"][1]][:6] == ["id", "a", "b", "c", "suggested", "confirmed"]
    book["Review"]["F30"] = "yes"
    book.save(path)
    answered = path.read_bytes()
    saved(new[:5], tmp_path / "in/monday.csv")
    assert "holds a reviewer's answers" in run()["failed"]["monday.csv"]
    with pytest.raises(UserError, match="holds a reviewer's answers"):
        predict(model, new, path, **DIRECT)
    assert path.read_bytes() == answered


@pytest.mark.parametrize("joined", [["doubt"], ["review", "doubt", "top_labels", "top_scores"]])
def test_new_output_columns_are_not_learnt_from(model, tmp_path, joined):
    table = rule_table(80)
    predict(model, table, tmp_path / "p.csv", top=2, **DIRECT)
    again = train(table.join(pd.read_csv(tmp_path / "p.csv")[joined]), labels="tags", method="llsf", **DIRECT)
    assert again.layout.named("ignored") == joined
