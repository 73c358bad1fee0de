import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from labelweave import read_dataset
from labelweave.core.errors import UserError
from labelweave.data.options import DataOptions
from labelweave.data.review import read_content, review_table, workbook, write_review_sheet

IDS = ["007", "12345678901234567890", "=1+1", "1e5"]
TEXTS = ['=HYPERLINK("x")', "<r>a & b</r>", "two\nlines", "{=A1}"]
LABELS = ["bug", "billing", "a|b"]


def sheet(texts=TEXTS):
    suggested = [["bug", "billing"], [], ["a|b"], ["bug"]]
    return review_table("id", IDS, {"why": texts}, suggested, list("wxyz"), {"doubt": [1.0, 0.5, 0.25, 0.0]})


def test_a_workbook_keeps_text_as_text_and_lists_the_labels(tmp_path):
    assert write_review_sheet(tmp_path / "r.xlsx", sheet(), LABELS) == []
    book = openpyxl.load_workbook(tmp_path / "r.xlsx")
    columns = {cells[0].value: cells[1:] for cells in book["Review"].columns}
    assert list(columns) == ["id", "why (input)", "suggested", "confirmed", "correction", "why", "doubt"]
    assert [(c.value, c.data_type) for c in columns["id"]] == [(text, "s") for text in IDS]
    assert [(c.value, c.data_type) for c in columns["why (input)"]] == [(text, "s") for text in TEXTS]
    assert [c.value for c in columns["suggested"]] == ["bug | billing", "(no label)", '["a|b"]', "bug"]
    assert [c.value for c in book["Labels"]["A"][1:5]] == ["(no label)", "a|b", "billing", "bug"]


def test_a_cell_too_long_for_excel_is_cut_and_too_many_rows_are_refused(tmp_path, monkeypatch):
    notes = write_review_sheet(tmp_path / "r.xlsx", sheet(["😀" * 20_000, *TEXTS[1:]]), LABELS)
    cell = openpyxl.load_workbook(tmp_path / "r.xlsx")["Review"]["B2"].value
    assert len(cell.encode("utf-16-le")) <= 2 * 32_767
    assert cell.endswith("😀 […cut]")
    assert notes[0].startswith("1 cell had to be cut")
    monkeypatch.setattr(workbook, "MOST_ROWS", 3)
    with pytest.raises(UserError, match="at most 3 rows"):
        write_review_sheet(tmp_path / "long.xlsx", sheet(), LABELS)
    assert [path.name for path in tmp_path.iterdir()] == ["r.xlsx"]


def test_label_studio_gets_tasks_with_predictions(tmp_path):
    write_review_sheet(tmp_path / "r.json", sheet(), LABELS)
    first, second, *_ = json.loads((tmp_path / "r.json").read_text())
    assert (first["data"]["row_id"], first["data"]["row_content"]) == ("007", TEXTS[0])
    assert first["predictions"][0]["result"][0]["value"] == {"choices": ["bug", "billing"]}
    assert first["predictions"][0]["score"] < second["predictions"][0]["score"]
    assert second["predictions"][0]["result"] == []


def test_a_plain_sheet_of_numbered_rows_has_their_keys(tmp_path):
    table = review_table(None, [3], {}, [["bug"]], ["w"], row_hashes=np.array([255], np.uint64))
    write_review_sheet(tmp_path / "r.csv", table, LABELS)
    assert (tmp_path / "r.csv").read_text().splitlines() == [
        "row,suggested,confirmed,correction,why,row_key",
        "3,bug,,,w,k00000000000000ff",
    ]


def test_content_is_read_as_written_in_the_order_asked_for():
    frame = pd.DataFrame({"size": ["1.50", "2.0", "3"], "tags": ["a", "b", "a|b"]})
    dataset = read_dataset(frame, labels="tags", types={"size": "number"})
    content = read_content(frame, dataset.layout, DataOptions(), dataset.row_numbers[[2, 0]])
    assert content["size"].to_pylist() == ["3", "1.50"]
