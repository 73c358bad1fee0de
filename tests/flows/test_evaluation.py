import json
from base64 import b64decode
from html.parser import HTMLParser
from re import findall

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from labelweave import UserError, read_dataset
from labelweave.core.folds import split_rows
from labelweave.flows import evaluate, train
from labelweave.tasks.prefect import artifacts
from tests.flows.tables import DIRECT, nearest_row, rule_table


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_cross_validation_equals_fitting_each_fold_by_hand(tmp_path):
    table = rule_table(90, noise=0.2)
    options = {"labels": "tags", "method": "br", "seed": 4}
    result = evaluate(table, tmp_path, folds=3, repeats=2, direct=True, workers=2, **options)
    dataset = read_dataset(table, "tags")
    expected = []
    for split in split_rows(dataset.Y, 3, 2, seed=4):
        model = train(dataset.take(split.train), **options, **DIRECT)
        found = model.predict_all(dataset.take(split.test)).labels
        expected.append(f1_score(dataset.Y[split.test], found, average="micro"))
    assert [fold["metrics"]["micro_f1"] for fold in result["folds"]] == pytest.approx(expected)
    assert json.loads((tmp_path / "metrics.json").read_text())["mean"]["micro_f1"] == pytest.approx(
        np.mean(expected)
    )
    assert result["baseline"]["micro_f1"] < result["mean"]["micro_f1"] < 1


def test_groups_stop_a_model_from_scoring_by_memory():
    customers = rule_table(60, noise=0.5).rename(columns={"id": "customer"})
    table = pd.concat([customers] * 5, ignore_index=True)
    options = {"labels": "tags", "method": nearest_row(), **DIRECT}
    assert evaluate(table, ignore="customer", **options)["mean"]["subset_accuracy"] > 0.9
    assert evaluate(table, group="customer", **options)["mean"]["subset_accuracy"] < 0.7


def test_time_tests_on_later_rows_only():
    early, late = rule_table(60), rule_table(30, first=60, noise=1.0)
    table = pd.concat([early, late]).assign(day=range(90)).sample(frac=1, random_state=0)
    result = evaluate(table, labels="tags", time="day", folds=2, method="br", **DIRECT)
    found = [(fold["training_rows"], fold["metrics"]["subset_accuracy"]) for fold in result["folds"]]
    assert found == [(30, 1.0), (60, 0.0)]


def test_tags_unseen_in_training_count_as_misses(tmp_path):
    training, test = rule_table(100), rule_table(20, first=100)
    test.loc[:4, "tags"] += ",novel"
    model = train(training, labels="tags", method="br", **DIRECT)
    results = [
        evaluate(training, tmp_path, test=test, labels="tags", method="br", **DIRECT),
        evaluate(test, model=model, **DIRECT),
    ]
    for result in results:
        assert result["unseen_labels"] == ["novel"]
        assert result["mean"]["subset_accuracy"] == 0.75
        assert result["mean"]["hamming_loss"] == pytest.approx(5 / 80)


def test_a_model_is_not_scored_on_its_training_rows_even_if_a_feature_has_changed():
    old, new = rule_table(60), rule_table(40, first=60, noise=1.0)
    model = train(old, labels="tags", method="br", **DIRECT)
    aged = old.assign(c=old["c"] + 1)
    result = evaluate(pd.concat([aged, new]), model=model, **DIRECT)
    assert result["mean"]["micro_f1"] == 0
    assert any("60 of the 100 test rows repeat a training row" in note for note in result["notes"])
    assert "60 of the 60 test rows repeat" in evaluate(aged, model=model, **DIRECT)["notes"][0]


def test_the_search_is_nested_in_each_fold():
    tune = {"space": {"n_neighbors": [1, 9]}}
    result = evaluate(
        rule_table(200, noise=0.2), labels="tags", method=nearest_row(), tune=tune, folds=2, **DIRECT
    )
    assert [fold["tuning"]["best"] for fold in result["folds"]] == [{"n_neighbors": 9}] * 2


def test_one_label_gives_null_for_the_ranking_metrics(tmp_path):
    table = rule_table(40).assign(flag=lambda rows: (rows["a"] > 0).astype(int)).drop(columns="tags")
    evaluate(table, tmp_path, labels=["flag"], method="br", folds=2, **DIRECT)
    mean = json.loads((tmp_path / "metrics.json").read_text())["mean"]
    assert (mean["ranking_loss"], mean["micro_f1"]) == (None, 1.0)


@pytest.mark.parametrize(
    "choices",
    [{"model": "m", "method": "br"}, {"model": "m", "test": "t.csv"}, {"test": "t.csv", "folds": 3}],
)
def test_options_without_effect_are_refused(choices):
    with pytest.raises(UserError, match="no effect"):
        evaluate(rule_table(20), labels="tags", **choices, **DIRECT)


def test_words_from_the_data_stay_text_in_the_page_and_out_of_artifacts(tmp_path, monkeypatch):
    label, column, row = "<b onclick=x>$quince$ & 海", "<img src=medlar>", "<script>damson</script>"
    table = rule_table(120).rename(columns={"a": column})
    table.loc[table["tags"].eq("high").idxmax(), ["id", "tags"]] = row, "low"
    table["tags"] = table["tags"].str.replace("high", label)
    published = []
    monkeypatch.setattr(artifacts, "table", lambda key, rows: published.append(str(rows)))
    monkeypatch.setattr(artifacts, "markdown", lambda key, text: published.append(text))
    evaluate(table, tmp_path, labels="tags", id="id", method="llsf", **DIRECT)

    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert {label, column, row} <= set(page.texts)
    assert not page.tags & {"script", "img", "link"}
    charts = [b64decode(code).decode() for code in findall(r"base64,([^)]+)", published[1])]
    assert len(charts) == 2
    assert "Micro F1" in published[0]
    assert not findall("quince|medlar|damson", " ".join(published + charts))


def test_a_test_file_that_breaks_the_group_or_time_rule_is_pointed_out():
    training = rule_table(40).assign(shop=["north", "south"] * 20, day=range(40))
    test = rule_table(10, first=40).assign(shop=["east"] * 7 + ["South"] * 3, day=range(38, 48))
    notes = evaluate(training, test=test, labels="tags", group="shop", time="day", method="br", **DIRECT)[
        "notes"
    ]
    assert "3 of the 10 test rows share a group" in notes[0]
    assert "2 of the 10 test rows are no later" in notes[1]


def test_a_dataset_that_was_read_another_way_is_refused():
    dataset = read_dataset(rule_table(40), "tags")
    with pytest.raises(UserError, match="group="):
        evaluate(dataset, group="id", method="br", **DIRECT)
    with pytest.raises(UserError, match="like="):
        evaluate(dataset, test=read_dataset(rule_table(40).query("a < 0"), "tags"), method="br", **DIRECT)


@pytest.mark.parametrize("with_test", [False, True])
def test_the_report_names_the_training_row_that_was_tagged_wrongly(tmp_path, with_test):
    table = rule_table(200)
    wrong = table["tags"].eq("high,wide").idxmax()
    table.loc[wrong, "tags"] = "high"
    test = rule_table(30, first=200) if with_test else None
    evaluate(
        table,
        tmp_path,
        labels="tags",
        test=test,
        folds=None if with_test else 2,
        settings={"defer": 0},
        **DIRECT,
    )
    texts = Page((tmp_path / "report.html").read_text(encoding="utf-8")).texts
    assert "Training rows whose labels look wrong" in texts
    assert set(texts) & set(table["id"]) == {table.loc[wrong, "id"]}
