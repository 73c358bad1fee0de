import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from labelweave import UserError, read_dataset
from labelweave.data.review import review_table, write_review_sheet
from labelweave.flows import evaluate, predict, retrain, train
from tests.flows.tables import DIRECT, rule_table, saved

TEXTS = [f"the customer wrote about matter {word} again today" for word in "abcdefghijkl"]
IDS = ["007", "12345678901234567890", "=1+1", *(f"t{n}" for n in range(3, 12))]
TAGS = ["bug", "billing", "bug|billing", "refund, partial|bug", *["bug", "billing"] * 2, "", "", "", ""]
FORM = ["id", "suggested", "confirmed", "correction"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets().to_csv("data.csv", index=False)


def tickets():
    return pd.DataFrame({"id": IDS, "text": TEXTS, "tags": TAGS})


def sheet(name, *rows, columns=FORM):
    pd.DataFrame(rows, columns=columns).to_csv(name, index=False)
    return name


def read(data="data.csv", **options):
    return read_dataset(data, **{"labels": "tags", "blank_labels": "skip", "tag_separator": "|", **options})


def tags_of(dataset, keys=None):
    names = np.array(dataset.label_names)
    keys = dataset.ids if keys is None else keys
    return {key: set(names[row == 1]) for key, row in zip(keys, dataset.Y, strict=True)}


def answer(path, answers):
    """Fills in a workbook: for a row's first cell, "yes" or a correction."""
    book = openpyxl.load_workbook(path)
    header, *rows = book["Review"].iter_rows()
    names = [cell.value for cell in header]
    for row in rows:
        if text := answers.get(row[0].value):
            row[names.index("confirmed" if text == "yes" else "correction")].value = text
    book.save(path)


def test_only_checked_rows_count_and_later_files_win():
    first = sheet(
        "round-2.csv",
        ["007", "billing", "", ""],
        ["t4", "billing", "no", ""],
        ["t5", "bug", "", "No label"],
        ["t8", "bug | billing", "Yes", ""],
        ["t9", "bug", "yes", "Refund, partial, BILLING"],
        ["t10", "bug", "", ""],
        ["t11", "bug", "x", ""],
    )
    second = sheet("round-10.csv", ["t11", "bug", "", "billing"], ["t8", "bug", "", ""])
    changes = {
        "t5": set(),
        "t8": {"bug", "billing"},
        "t9": {"refund, partial", "billing"},
        "t11": {"billing"},
    }
    for corrections in ([first, second], "round-*.csv"):
        dataset = read(corrections=corrections)
        assert tags_of(dataset) == tags_of(read()) | changes
    assert "Used 4 checked rows: 3 newly tagged, 1 changed and 0 as before." in dataset.notes
    assert not dataset.blank_rows.any()


def test_a_mistyped_tag_is_named_with_the_nearest_and_a_new_one_can_be_declared():
    with pytest.raises(UserError, match=r"line 2, column 'correction': “biling”.*nearest is “billing”"):
        read(corrections=sheet("r.csv", ["t8", "", "", "bug; biling"]))
    dataset = read(corrections=sheet("r.csv", ["t8", "", "", "Outage"], ["t9", "", "", "bug|new: outage"]))
    assert [tags_of(dataset)[key] for key in ("t8", "t9")] == [{"outage"}, {"bug", "outage"}]
    with pytest.raises(UserError, match="“maybe” is neither yes nor no"):
        read(corrections=sheet("r.csv", ["t8", "bug", "maybe", ""]))


@pytest.mark.parametrize("data", [tickets().assign(tags=""), tickets().drop(columns="tags")])
def test_an_untagged_export_gets_all_its_labels_from_the_sheet(data):
    rows = [[f"t{n}", "", "", "billing"] for n in (3, 4, 5)]
    dataset = read_dataset(data, "tags", corrections=sheet("r.csv", *rows, ["007", "", "", "bug"]))
    assert tags_of(dataset) == {"007": {"bug"}, "t3": {"billing"}, "t4": {"billing"}, "t5": {"billing"}}
    with pytest.raises(UserError, match="nearest is “billing”"):
        read_dataset(data, "tags", corrections=sheet("r.csv", *rows, ["007", "", "", "biling"]))


def test_a_wrong_name_for_the_labels_is_not_taken_for_an_untagged_export():
    with pytest.raises(UserError, match="Did you mean 'tags'"):
        read(labels="topics", corrections=sheet("r.csv", ["t8", "", "", "bug|billing"]))


def test_a_row_that_the_data_lacks_is_taken_from_the_sheet_or_named():
    dataset = read(corrections=sheet("r.csv", ["t99", "bug", "yes", ""]))
    assert "t99" not in dataset.ids
    assert any("“t99”. Not used, as the sheet lacks 'text'" in note for note in dataset.notes)
    whole = sheet("a.csv", ["t99", "bug", "yes", "", "it fell over"], columns=[*FORM, "text"])
    dataset = read(corrections=[whole, sheet("b.csv", ["t99", "", "", "billing"])])
    assert (tags_of(dataset)["t99"], dataset.column("text")[-1]) == ({"billing"}, "it fell over")


def test_ids_that_start_again_do_not_relabel_other_rows():
    rows = [[key, "", "", "billing", f"another matter, number {n}"] for n, key in enumerate(IDS[:6])]
    dataset = read(corrections=sheet("r.csv", *rows, columns=[*FORM, "text"]))
    assert len(dataset) == 14
    assert np.array_equal(dataset.Y[:8], read().Y)
    assert len(read(["data.csv", tickets().assign(text=[text + "!" for text in TEXTS])])) == 16


def test_a_later_export_wins_unless_it_has_no_labels():
    later = pd.DataFrame({"tags": ["billing", "bug"], "id": ["007", "t20"], "text": [TEXTS[0], "a new one"]})
    later.to_parquet("later.parquet")
    untagged = pd.DataFrame({"id": ["t4", "t30", "t31"], "text": [TEXTS[4], "one more", "and another"]})
    corrections = sheet("r.csv", ["t30", "", "", "bug"])
    dataset = read(["data.csv", "later.parquet", untagged], corrections=corrections)
    assert tags_of(dataset) == tags_of(read()) | {"007": {"billing"}, "t20": {"bug"}, "t30": {"bug"}}
    assert len(dataset) == 10
    assert len(read(["data.csv", untagged], blank_labels="no")) == 12


def test_a_bad_cell_is_blamed_on_its_own_file():
    saved(rule_table(30), "1.csv")
    saved(rule_table(3, first=30).assign(a=["1", "plenty", "2"]), "2.csv")
    with pytest.raises(UserError, match=r"^2\.csv, line 3"):
        read_dataset("[12].csv", "tags")


@pytest.mark.parametrize("keep", [None, "c"])
def test_rows_without_ids_are_found_in_a_changed_export(keep):
    table = rule_table(40).drop(columns="id")
    model = train(table, labels="tags", method="llsf", **DIRECT)
    predict(model, table, "r.xlsx", keep=keep, **DIRECT)
    answer("r.xlsx", {"3": "new:odd"})
    changed = pd.concat([rule_table(5, first=90).drop(columns="id"), table[::-1]])
    dataset = read_dataset(changed, "tags", corrections="r.xlsx")
    found = tags_of(dataset, dataset.column("a"))
    assert [a for a, tags in found.items() if "odd" in tags] == [table["a"][2]]
    assert len(dataset) == 45


def test_a_row_number_alone_is_refused():
    with pytest.raises(UserError, match="cannot be found in the data"):
        read(
            tickets().drop(columns="id"),
            corrections=sheet("r.csv", ["1", "bug"], columns=["row", "correction"]),
        )


@pytest.mark.parametrize("form", ["json", "json-min", "csv"])
def test_label_studios_exports_come_back(form):
    table = review_table("id", IDS[:4], {"text": TEXTS[:4]}, [["bug"]] * 4, [""] * 4)
    write_review_sheet("tasks.json", table, ["bug", "billing"])
    tasks = json.loads(Path("tasks.json").read_text())
    chosen, records = [["billing", "outage"], [], ["billing"], None], []
    for number, (task, choices) in enumerate(zip(tasks, chosen, strict=True), 1):
        result = [{"from_name": "chosen_labels", "value": {"choices": choices}}] if choices else []
        if form == "json":
            records.append(
                task | {"id": number, "annotations": [] if choices is None else [{"result": result}]}
            )
            continue
        records.append(task["data"] | {"id": number})
        if choices is not None:
            records[-1] |= {"annotator": 1, "annotation_id": number}
        if choices:
            several = json.dumps({"choices": choices}) if form == "csv" else {"choices": choices}
            records[-1]["chosen_labels"] = several if len(choices) > 1 else choices[0]
    name = "export.csv" if form == "csv" else "export.json"
    Path(name).write_text(pd.DataFrame(records).to_csv(index=False) if form == "csv" else json.dumps(records))
    changes = {IDS[0]: {"billing", "outage"}, IDS[1]: set(), IDS[2]: {"billing"}}
    assert tags_of(read(corrections=name)) == tags_of(read()) | changes


def test_the_flows_take_corrections_and_never_write_over_them():
    table = rule_table(90).astype({"id": str})
    saved(table[:40], "old.csv")
    saved(table[40:].drop(columns="tags"), "new.csv")
    quick = {"labels": "tags", "method": "llsf", **DIRECT}
    predict(train("old.csv", "m.model", **quick), "new.csv", "r.xlsx", **DIRECT)
    answer("r.xlsx", dict(zip(table["id"][45:], table["tags"][45:], strict=True)))
    assert evaluate("new.csv", model="m.model", corrections="r.xlsx", **DIRECT)["rows_scored"] == 45
    assert retrain("old.csv", "m.model", corrections="r.xlsx", **DIRECT)["new_rows"] == 45
    assert train(["old.csv", "new.csv"], corrections=["r.xlsx"], **quick).summary["rows"] == 85
    for out, corrections in (("r.xlsx", "r.xlsx"), ("r.xlsx", "*.xlsx"), ("new.csv", None)):
        with pytest.raises(UserError, match="would change the input"):
            train(["old.csv", "ne*.csv"], out, corrections=corrections, **quick)


def test_corrections_to_a_test_file_do_not_enter_training(caplog):
    table = rule_table(60)
    saved(table[40:].rename(columns={"tags": "correction"}), "r.csv")
    with caplog.at_level("INFO", "labelweave"):
        evaluate(table[:40], test=table[40:], corrections="r.csv", labels="tags", method="llsf", **DIRECT)
    assert "Left out 20 rows that the test file has too." in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("form", ["xlsx", "ods", "csv"])
def test_the_workbook_survives_libreoffice(form, tmp_path):
    ids, texts = [*IDS[:3], "0099"], [*TEXTS[:3], '=1+1 "é"\nand more']
    table = review_table("id", ids, {"text": texts}, [["billing", "bug"], ["bug"], [], ["bug"]], [""] * 4)
    write_review_sheet("r.xlsx", table, ["bug", "billing"])
    answer("r.xlsx", {ids[0]: "yes", ids[1]: "bug", ids[2]: "yes", ids[3]: "yes"})
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    target = "csv:Text - txt - csv (StarCalc):44,34,76" if form == "csv" else form
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", target, "--outdir", "saved", "r.xlsx"], check=True
    )
    dataset = read(corrections=f"saved/r.{form}")
    changes = {ids[0]: {"billing", "bug"}, ids[1]: {"bug"}, ids[2]: set(), "0099": {"bug"}}
    assert tags_of(dataset) == tags_of(read()) | changes
    assert dataset.column("text")[-1] == texts[3]
