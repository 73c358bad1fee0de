import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from labelweave import flows
from labelweave.cli.commands.audit import audit
from labelweave.cli.commands.suggest import suggest
from labelweave.core.errors import UserError
from labelweave.flows import auditing, suggestion

TOPICS = {
    "billing": "invoice charge refund card payment",
    "bug": "crash error freeze broken screen",
    "login": "password account locked reset email",
}


def tickets(n=90):
    rng, tags = np.random.default_rng(0), np.resize(list(TOPICS), n)
    texts = [
        f"please {' '.join(rng.permutation(TOPICS[t].split())[:4])} case {i}" for i, t in enumerate(tags)
    ]
    return pd.DataFrame({"id": [f"T{i}" for i in range(n)], "text": texts, "tags": tags})


@pytest.mark.parametrize("column", ["empty", "absent", "unnamed"])
def test_the_first_round_covers_every_topic(column):
    truth = tickets()
    pool = truth.assign(tags="") if column == "empty" else truth.drop(columns="tags")
    sheet = flows.suggest(pool, rows=3, labels=None if column == "unnamed" else "tags", direct=True)
    chosen = truth.set_index("id").loc[sheet["id"]]
    assert sorted(chosen["tags"]) == sorted(TOPICS)
    assert sheet["text"].tolist() == chosen["text"].tolist()


@pytest.mark.parametrize("typed", ["tag", "category"])
def test_a_mistyped_column_of_tags_is_refused(typed):
    with pytest.raises(UserError, match="tags"):
        flows.suggest(tickets(), labels=typed, direct=True)


def test_neither_tagged_rows_nor_copies_are_suggested(tmp_path):
    truth = tickets(40)
    again = truth.assign(id=truth["id"] + "b", text=truth["text"].str.upper() + "!", tags="")
    pool = pd.concat([truth.assign(tags=truth["tags"].where(truth.index < 30, "")), again])
    pool.to_csv(tmp_path / "pool.csv", index=False)
    words = [str(tmp_path / "pool.csv"), "--labels", "tags", "--out", str(tmp_path / "next.csv")]
    result = CliRunner().invoke(suggest, [*words, "--direct", "--json", "-q"])
    sheet = pd.read_csv(tmp_path / "next.csv")
    assert json.loads(result.stdout)["ids"] == sheet["id"].tolist()
    assert sorted(zip(sheet["id"], sheet["suggested"], strict=True)) == list(
        zip(truth["id"][30:], truth["tags"][30:], strict=True)
    )


def test_a_large_pool_is_sampled_and_a_finished_one_gives_an_empty_sheet(monkeypatch, tmp_path):
    monkeypatch.setattr(suggestion, "_MOST_CANDIDATES", 20)
    pool = tickets().drop(columns=["id", "tags"])
    sheet = flows.suggest(pool, rows=10, direct=True)
    assert sheet["row"].nunique() == 10 and sheet["row"].max() > 20
    assert sheet["text"].tolist() == pool["text"][sheet["row"] - 1].tolist()
    assert flows.suggest(tickets(), tmp_path / "none.xlsx", labels="tags", direct=True).empty


@pytest.mark.parametrize("part", [5000, 60])
def test_audit_lists_the_wrong_rows_though_copies_agree_and_passes_over_untagged_ones(monkeypatch, part):
    monkeypatch.setattr(auditing, "_ROWS_PER_PART", part)
    data = tickets(120).drop(columns="id")
    data.loc[:9, "tags"] = ""
    data.loc[[30, 61], "tags"] = ["bug", "login"]
    data.loc[[70, 71, 72]] = data.loc[[30] * 3].to_numpy()
    sheet = flows.audit(data, labels="tags", direct=True)
    found = {row.row: (row.current, row.suggested) for row in sheet.itertuples()}
    assert found == {62: (["login"], ["bug"])} | dict.fromkeys([31, 71, 72, 73], (["bug"], ["billing"]))
    assert sheet["doubt"].is_monotonic_decreasing


def test_audit_of_sound_labels_lists_nothing_unless_rows_are_asked_for(tmp_path):
    tickets().to_csv(tmp_path / "t.csv", index=False)
    words = [
        str(tmp_path / "t.csv"),
        "--labels",
        "tags",
        "--out",
        str(tmp_path / "a.xlsx"),
        "--direct",
        "--json",
    ]
    for more, rows in (([], 0), (["--rows", "5"], 5)):
        assert json.loads(CliRunner().invoke(audit, [*words, *more]).stdout)["rows"] == rows


def test_a_label_that_is_unknown_is_not_taken_for_a_missing_one():
    data = tickets()
    data = data.drop(columns="tags").join(pd.get_dummies(data["tags"], dtype=int))
    data.loc[0, "billing"], data.loc[1, "billing"] = -1, 1
    sheet = flows.audit(data, labels=list(TOPICS), direct=True)
    assert (sheet["id"].tolist(), sheet["suggested"].tolist()) == (["T1"], [["bug"]])


def test_a_second_round_over_several_exports_sees_the_answers_of_the_first(tmp_path):
    truth = tickets(60).set_index("id")
    for week in (0, 1):
        truth[["text"]][week::2].to_csv(tmp_path / f"week{week}.csv")
    data, asked = (
        tmp_path / "week*.csv",
        {"labels": "tags", "corrections": tmp_path / "round*", "direct": True},
    )
    first = flows.suggest(data, rows=30, **asked)
    first.assign(suggested="", correction=truth["tags"][first["id"]].values).to_csv(
        tmp_path / "round1.csv", index=False
    )
    second = flows.suggest(data, rows=40, **asked)
    assert sorted([*first["id"], *second["id"]]) == sorted(truth.index)
    assert second["text"].tolist() == truth["text"][second["id"]].tolist()
    assert second["suggested"].str.join("").tolist() == truth["tags"][second["id"]].tolist()
    assert set(flows.audit(data, rows=60, **asked)["id"]) == set(first["id"])

    first[:1].assign(suggested="", correction="biling").to_csv(tmp_path / "round2.csv", index=False)
    with pytest.raises(UserError, match="biling"):
        flows.suggest(data, **asked)


def test_audit_keeps_the_rules_on_labels_but_not_their_thresholds():
    data = tickets().replace({"tags": {"bug": "app/bug", "login": "app/login"}})
    data.loc[[0, 1, 4], "tags"] = ["app/login", "billing", "app/bug|billing"]
    rules = {"hierarchy": "/", "alone": ["billing"], "threshold": {"app/login": 0.001}}
    sheet = flows.audit(data, labels="tags", options={"rules": rules}, direct=True)
    assert {row.id: sorted(row.suggested) for row in sheet.itertuples()} == {
        "T0": ["billing"],
        "T1": ["app", "app/bug"],
        "T4": ["app", "app/bug"],
    }
    assert (sheet["id"][0], sheet["doubt"][0]) == ("T4", 1) and "rules forbid" in sheet["why"][0]


@pytest.mark.parametrize("tags_are_in", ["the data", "a sheet"])
def test_audit_does_not_list_a_row_again_once_a_reviewer_has_kept_its_tags(tmp_path, tags_are_in):
    data = tickets()
    data.loc[[0, 3], "tags"] = "bug"
    answers = data.rename(columns={"tags": "correction"}).assign(suggested="", confirmed="")
    if tags_are_in == "a sheet":
        answers.to_csv(tmp_path / "1.csv", index=False)
        data = data.assign(tags="")
    asked = {"labels": "tags", "corrections": tmp_path / "*.csv", "direct": True}
    assert sorted(flows.audit(data, **asked)["id"]) == ["T0", "T3"]
    answers[:1].to_csv(tmp_path / "2.csv", index=False)
    assert flows.audit(data, **asked)["id"].tolist() == ["T3"]


def test_suggested_labels_keep_the_rules():
    data = tickets().replace({"tags": {"bug": "bug|login"}})
    data.loc[60:, "tags"] = ""
    free, ruled = (
        flows.suggest(data, labels="tags", options=options, direct=True)["suggested"].map(len).max()
        for options in (None, {"rules": {"alone": ["bug"]}})
    )
    assert (free, ruled) == (2, 1)


def test_one_label_that_every_tagged_row_has_is_enough():
    data = tickets().assign(tags=["bug"] * 40 + [""] * 50)
    assert flows.suggest(data, labels="tags", rows=2, direct=True)["suggested"].tolist() == [["bug"]] * 2
    assert flows.audit(data, labels="tags", direct=True).empty
