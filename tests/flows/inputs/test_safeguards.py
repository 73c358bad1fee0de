"""What the flows do, unasked, about data that would flatter or spoil a model."""

import logging

import numpy as np
import pandas as pd
import pytest

from labelweave import UserError, load_model, read_dataset
from labelweave.data.made_up import made_up_tickets
from labelweave.data.predictor import BlockPredictor
from labelweave.flows import evaluate, predict, train
from tests.flows.tables import DIRECT, nearest_row

TICKETS = made_up_tickets(240)
QUICK = {"labels": "tags", "method": "llsf", **DIRECT}
TAG_LISTS = TICKETS["tags"].str.split(", ")
CODES = {tag: str(10 + number) for number, tag in enumerate(sorted(set(TAG_LISTS.sum()) - {""}))}


def learnt_columns(model):
    names, _, texts = model.layout.features()
    return {*names, *texts}


@pytest.fixture(scope="module")
def model():
    return train(TICKETS, **QUICK)


@pytest.mark.parametrize("second_export", [{}, {"age": 2}])
def test_repeated_rows_do_not_flatter_an_evaluation(second_export):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 4)), columns=list("abcd"))
    table = table.assign(id=range(100), age=1, tags=rng.choice(["up", "down"], 100))
    twice = pd.concat([table, table.assign(**second_export)])
    # The tags are noise, so 0.5 is right. A nearest neighbour that finds its copy scores 0.9.
    assert evaluate(twice, labels="tags", method=nearest_row(), **DIRECT)["mean"]["micro_f1"] < 0.65


def test_few_possible_rows_are_still_learnt():
    table = pd.DataFrame({"colour": ["red", "green", "blue"] * 40, "size": ["big", "small"] * 60})
    table["tags"] = np.where((table["colour"] == "red") ^ (table["size"] == "big"), "up", "down")
    assert evaluate(table, labels="tags", method=nearest_row(), **DIRECT)["mean"]["micro_f1"] == 1


@pytest.mark.parametrize(
    "column",
    [
        {"topics": TICKETS["tags"].str.upper().str.replace(", ", ";")},
        {"main_topic": TAG_LISTS.str[0]},
        {"topic_codes": TAG_LISTS.map(lambda tags: "|".join(CODES[tag] for tag in tags if tag))},
        {"is_billing": TICKETS["tags"].str.contains("billing")},
    ],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_copies_the_labels_is_left_out(column, model):
    assert learnt_columns(train(TICKETS.assign(**column), **QUICK)) == learnt_columns(model)


def test_such_a_column_can_be_asked_for():
    table = TICKETS.assign(main_topic=TAG_LISTS.str[0])
    assert "main_topic" in learnt_columns(
        train(table, options={"types": {"main_topic": "category"}}, **QUICK)
    )


def test_our_own_output_columns_are_left_out(model, tmp_path):
    predict(model, TICKETS, tmp_path / "out.csv", scores=True, explain=True, **DIRECT)
    joined = TICKETS.merge(pd.read_csv(tmp_path / "out.csv", dtype={"id": str}))
    assert learnt_columns(train(joined, **QUICK)) == learnt_columns(model)


def test_columns_that_only_share_our_names_stay():
    table = TICKETS.rename(columns={"text": "review", "plan": "labels", "amount": "score_credit"})
    assert {"review", "labels", "score_credit"} <= learnt_columns(train(table, **QUICK))


def test_other_leaks_are_printed(caplog):
    table = TICKETS.assign(courier_calls=TICKETS["tags"].str.contains("delivery") * 3)
    with caplog.at_level(logging.INFO, "labelweave"):
        train(table, **QUICK)
    assert "'courier_calls' gives away 'delivery'" in caplog.text


def test_untagged_rows_stop_the_job_until_the_user_says_what_blanks_mean(tmp_path):
    is_new = TICKETS.index >= 100
    export = TICKETS.assign(tags=TICKETS["tags"].mask(is_new, ""), status=np.where(is_new, "open", "closed"))
    with pytest.raises(UserError, match=r"--blank-labels skip.*--blank-labels no"):
        train(export, **QUICK)
    tagged = int((export["tags"] != "").sum())
    for answer, rows in (("skip", tagged), ("no", len(export))):
        train(export, tmp_path / "m", options={"blank_labels": answer}, **QUICK)
        assert load_model(tmp_path / "m").summary["rows"] == rows
        assert evaluate(export, model=tmp_path / "m", **DIRECT)["rows_scored"] == rows


def test_true_blanks_are_learnt_as_no_label():
    kept = TAG_LISTS.map(lambda tags: ",".join(tag for tag in tags if tag in ("billing", "login")))
    assert (kept == "").mean() > 0.4
    assert train(TICKETS.assign(tags=kept), **QUICK).summary["rows"] == len(TICKETS)


@pytest.mark.parametrize("method", ["weave", "llsf"])
def test_rows_that_the_model_cannot_read_are_marked_for_review(method):
    model = train(TICKETS, labels="tags", method=method, **DIRECT)
    odd = ["Meine Karte wurde zweimal belastet, bitte prüfen", "我的银行卡丢了", "", "qwfp zxcv jluy", "???"]
    assert model.predict(TICKETS.head(len(odd)).assign(text=odd))["review"].all()
    new = made_up_tickets(200, seed=1)
    assert model.familiarity.unreadable(next(BlockPredictor(model).read(new)).features).mean() < 0.03
    found = model.predict(new)
    assert found["review"][found["labels"].str.len() == 0].all()


def test_a_row_with_no_value_is_marked_for_review():
    table = pd.DataFrame({"a": np.linspace(-1, 9, 60), "b": np.sin(range(60))})
    model = train(
        table.assign(tags=np.where(table["a"] > 0, "up", "down")), labels="tags", method="br", **DIRECT
    )
    assert model.predict(pd.DataFrame({"a": [5, None], "b": [0, None]}))["review"].tolist() == [False, True]


def test_a_column_that_has_gone_empty_is_printed_for_a_single_file(model, tmp_path, caplog):
    result = predict(model, made_up_tickets(100, seed=1).assign(plan=""), tmp_path / "out.csv", **DIRECT)
    assert result["drift"]["empty_columns"] == [{"column": "plan", "training": 0, "now": 1}]
    assert "column 'plan' empty 0.0% to 100.0%" in caplog.text


@pytest.mark.parametrize(
    "option", [{"weight": "days_waiting"}, {"rules": {"implies": {"refund": ["billing"]}}}]
)
def test_weights_and_rules_are_not_ignored_for_a_data_set_that_is_already_read(option):
    with pytest.raises(UserError, match=f"read without that {next(iter(option))}="):
        train(read_dataset(TICKETS, labels="tags"), options=option, **DIRECT)
