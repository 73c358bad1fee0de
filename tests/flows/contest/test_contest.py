"""`retrain` keeps the model that is better on independent rows, whatever the export is like."""

import json
import stat

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score

from labelweave import UserError, load_model
from labelweave.data.model_file import save_model
from labelweave.flows import retrain, train
from labelweave.flows.contest.own_answers import accepted_share, fair_score
from tests.flows.tables import DIRECT, saved

LABELS = ["bill", "card", "loan", "scam"]
WEIGHTS = np.random.default_rng(0).normal(size=(40, 4))
GOOD, POOR = RidgeClassifier(), DummyClassifier(strategy="most_frequent")


def tickets(rows, first=0, seed=0):
    """Each label is a linear rule over 40 numbers, so more rows make a better model."""
    rng = np.random.default_rng([seed, first])
    X = rng.normal(size=(rows, 40)).round(4)
    table = pd.DataFrame(X).add_prefix("x").assign(days_open=rng.integers(0, 9, rows))
    table[LABELS] = (X @ WEIGHTS > 0).astype(int)
    return table.assign(id=[f"T-{n}" for n in range(first, first + rows)]).set_axis(
        range(first, first + rows)
    )


def answers(model, table):
    return model.predict_all(table).labels


def true_score(path):
    independent = tickets(2000, first=10**6)
    return f1_score(independent[LABELS], answers(load_model(path), independent), average="micro")


def with_accepted_answers(table, path, share, seed=0):
    accepted = table[np.random.default_rng(seed).random(len(table)) < share]
    table = table.copy()
    table.loc[accepted.index, LABELS] = answers(load_model(path), accepted).astype(int)
    return table


def mistagged(table, rows):
    table = table.copy()
    table.loc[table.index[:rows], LABELS] = 1 - table[LABELS].head(rows)
    return table


def aged(table):
    return table.assign(days_open=table["days_open"] + 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m"


def start(table, path, method=GOOD):
    return train(table, path, labels=LABELS, method=method, options={"blank_labels": "no"}, **DIRECT)


@pytest.mark.parametrize("has_record", [True, False])
def test_corrected_rows_are_news(path, has_record):
    model = start(mistagged(tickets(240), 70), path)
    if not has_record:
        model.record = None
        save_model(model, path)
    before = true_score(path)
    result = retrain(tickets(240), path, **DIRECT)
    assert result["outcome"] == "replaced"
    assert not has_record or (result["new_rows"], result["corrected_rows"]) == (70, 70)
    assert true_score(path) > before + 0.1


def test_tags_that_slipped_against_their_rows_replace_nothing(path):
    table = tickets(240)
    start(table, path)
    table[LABELS] = np.roll(table[LABELS], 1, axis=0)
    result = retrain(table, path, **DIRECT)
    assert (result["outcome"], result["tags_look_random"]) == ("kept", True)


def test_a_changed_feature_makes_no_row_new(path):
    start(tickets(100), path)
    assert retrain(aged(tickets(100)), path, **DIRECT)["new_rows"] == 0


@pytest.mark.parametrize(
    ("first", "change", "outcome"),
    [
        (POOR, {"method": GOOD}, "replaced"),
        (GOOD, {"method": POOR}, "kept"),
        (RidgeClassifier(alpha=1e6), {"settings": {"alpha": 1.0}}, "replaced"),
        (GOOD, {"settings": {"alpha": 1e6}}, "kept"),
    ],
)
def test_another_method_gets_a_contest_on_unchanged_data(path, first, change, outcome):
    start(tickets(200), path, first)
    outcomes = [retrain(tickets(200), path, **change, **DIRECT)["outcome"] for _ in range(2)]
    assert outcomes == [outcome, "unchanged"]


def test_the_champion_does_not_win_by_its_own_answers(path):
    start(tickets(120), path)
    before = true_score(path)
    export = pd.concat([tickets(120), with_accepted_answers(tickets(1200, 120), path, 0.6)])
    assert retrain(export, path, method=POOR, **DIRECT)["outcome"] == "kept"
    result = retrain(export, path, **DIRECT)
    assert (result["outcome"], result["tested_on"]) == ("replaced", "old_and_new_rows")
    assert result["accepted_share"] == pytest.approx(0.6, abs=0.12)
    assert true_score(path) > before + 0.01
    assert load_model(path).record.independent.tolist() == [True] * 120 + [False] * 1200


def test_a_worse_challenger_loses_on_an_honest_export(path):
    start(tickets(200), path)
    result = retrain(pd.concat([tickets(200), tickets(200, 200)]), path, method=POOR, **DIRECT)
    assert (result["outcome"], result["tested_on"], result["accepted_share"]) == ("kept", "new_rows", 0)


def test_the_allowance_for_accepted_answers_by_hand():
    half, four_fifths = np.arange(1000) < 500, np.arange(1000) < 800
    assert accepted_share(four_fifths, half, size=1) == pytest.approx(0.6)
    assert accepted_share(half, half, size=1) == 0
    # A true 0.7 on the new rows shows as 0.85. Their 400 count as 100, beside 100 old rows at 0.8.
    assert fair_score(0.5, 0.85, 1.0, 0.8, (400, 100)) == pytest.approx(0.75)


def test_no_model_is_trained_on_the_test_file(path):
    test = tickets(100, 5000)
    first = pd.concat([tickets(60), test.head(10)])
    assert retrain(first, path, labels=LABELS, method=GOOD, test=test, **DIRECT)["outcome"] == "created"
    assert load_model(path).summary["rows"] == 60
    result = retrain(pd.concat([tickets(60), tickets(300, 60), aged(test)]), path, test=test, **DIRECT)
    assert (result["outcome"], result["test_rows"]) == ("replaced", 100)
    winner = load_model(path)
    assert winner.summary["rows"] == 360
    assert result["challenger"] == pytest.approx(
        f1_score(test[LABELS], answers(winner, test), average="micro")
    )


def test_a_champion_that_saw_the_test_file_gets_no_credit_for_it(path):
    old = tickets(100)
    start(old, path)
    result = retrain(pd.concat([old, tickets(200, 100)]), path, test=old.head(40), **DIRECT)
    assert (result["outcome"], result["test_rows"]) == ("replaced", 40)
    assert result["champion"] < 0.9


def test_the_test_file_is_never_overwritten(path):
    start(tickets(60), path)
    test = saved(tickets(60, 60), path.with_name("m.previous"))
    with pytest.raises(UserError, match=r"m\.previous"):
        retrain(tickets(200), path, test=test, **DIRECT)


def test_the_backup_and_the_record_are_as_private_as_the_model(path):
    start(tickets(60), path)
    path.chmod(0o600)
    retrain(pd.concat([tickets(60), tickets(300, 60)]), path, **DIRECT)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == dict.fromkeys(["m", "m.previous", "m.retrain.json"], 0o600)
    assert json.loads(path.with_name("m.retrain.json").read_text())["outcome"] == "replaced"


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_several_nights_end_with_the_best_model(path, seed):
    scores, outcomes = [], []

    def night(export, **arguments):
        outcomes.append(retrain(export, path, **arguments, **DIRECT)["outcome"])
        scores.append(true_score(path))
        return aged(export)

    first = tickets(150, seed=seed)
    export = night(mistagged(first, 45), labels=LABELS, method=GOOD)
    export = night(export)
    export = night(export.assign(**{label: first[label] for label in LABELS}))
    export = night(export, method=POOR)
    export = night(pd.concat([export, with_accepted_answers(tickets(1500, 150, seed), path, 0.6, seed)]))
    night(pd.concat([export, with_accepted_answers(tickets(500, 1650, seed), path, 0.9, seed)]), method=POOR)
    assert outcomes == ["created", "too_few_new_rows", "replaced", "kept", "replaced", "kept"]
    assert scores == sorted(scores)
    assert scores[-1] > scores[2] > scores[0]
