import numpy as np
import pandas as pd
import pytest

from labelweave import UserError, load_model, read_dataset
from labelweave.flows import retrain, retraining, train
from labelweave.flows.contest.scoring import Contest
from tests.flows.tables import DIRECT, rule_table

OLD = rule_table(60)


@pytest.fixture
def path(tmp_path):
    train(OLD, tmp_path / "m", labels="tags", method="br", **DIRECT)
    return tmp_path / "m"


def with_old(new):
    return pd.concat([OLD, new], ignore_index=True)


def test_a_missing_model_is_trained_and_unchanged_data_is_skipped(tmp_path):
    outcomes = [
        retrain(OLD, tmp_path / "m", labels="tags", method="br", **DIRECT)["outcome"] for _ in range(2)
    ]
    assert outcomes == ["created", "unchanged"]


def test_a_better_challenger_is_refitted_on_all_rows_and_the_old_model_kept(path):
    before = path.read_bytes()
    data = with_old(rule_table(400, first=60, noise=1.0))
    result = retrain(data, path, **DIRECT)
    assert (result["outcome"], result["new_rows"], result["champion"]) == ("replaced", 400, 0)
    assert result["test_rows"] == pytest.approx(200, abs=5)
    assert load_model(path).summary["rows"] == 460
    assert path.with_name("m.previous").read_bytes() == before
    assert retrain(data, path, **DIRECT)["outcome"] == "unchanged"


def test_a_tie_keeps_the_model_and_is_not_fought_again(path):
    before = path.read_bytes()
    data = with_old(rule_table(60, first=60))
    assert [retrain(data, path, **DIRECT)["outcome"] for _ in range(2)] == ["kept", "unchanged"]
    assert path.read_bytes() == before


def test_too_few_new_rows_keep_the_model(path):
    result = retrain(with_old(rule_table(39, first=60, noise=1.0)), path, **DIRECT)
    assert (result["outcome"], result["new_rows"]) == ("too_few_new_rows", 39)


def test_a_new_label_is_a_miss_for_the_champion_and_is_learnt(path):
    new = rule_table(200, first=60)
    new.loc[new["b"] < 0, "tags"] += ",narrow"
    result = retrain(with_old(new), path, **DIRECT)
    assert (result["outcome"], result["new_labels"]) == ("replaced", ["narrow"])
    assert "narrow" in load_model(path).predict(new[new["b"] < 0].head(1))["labels"].iloc[0]


def test_an_export_that_lost_a_label_cannot_replace_the_model(path):
    data = with_old(rule_table(100, first=60))
    result = retrain(data.assign(tags=data["tags"].str.replace(",wide", "")), path, **DIRECT)
    assert (result["outcome"], result["missing_labels"]) == ("labels_missing", ["wide"])


def test_a_failure_while_saving_changes_nothing(path, monkeypatch):
    def full_disk(model, path):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(retraining, "save_model", full_disk)
    with pytest.raises((OSError, ValueError), match="space"):
        retrain(with_old(rule_table(400, first=60, noise=1.0)), path, **DIRECT)
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("m", before)]


@pytest.mark.parametrize("rule", [{}, {"group": "shop"}, {"time": "day"}, {"group": "shop", "time": "day"}])
def test_neither_model_has_seen_a_test_row(rule):
    new = rule_table(100, first=60)
    table = pd.concat([OLD, new, new.head(30), OLD.head(10)], ignore_index=True).drop(columns="id")
    table = table.assign(day=range(200), shop=np.arange(200) // 8)
    ignored = sorted({"shop", "day"} - set(rule.values()))
    champion = train(table.head(60), labels="tags", ignore=ignored, options=rule, method="br", **DIRECT)
    contest = Contest(champion, None, read_dataset(table, like=champion, **rule), "micro_f1", seed=0)
    split = contest.rows.split_of_new_rows()

    test, seen = table.iloc[split.test], pd.concat([table.head(60), table.iloc[split.train]])
    assert len(test) > 30
    assert not set(test["c"]) & set(seen["c"])
    assert "group" not in rule or not set(test["shop"]) & set(seen["shop"])
    assert "time" not in rule or test["day"].min() > seen["day"].max()


def test_the_champions_grouping_is_the_default_and_its_columns_are_fixed(tmp_path):
    table = with_old(rule_table(100, first=60)).assign(shop=np.arange(160) % 10)
    train(table.head(60), tmp_path / "m", labels="tags", options={"group": "shop"}, method="br", **DIRECT)
    assert retrain(table, tmp_path / "m", **DIRECT)["new_rows"] == 0
    with pytest.raises(UserError, match="--ignore"):
        retrain(table, tmp_path / "m", ignore="c", **DIRECT)
