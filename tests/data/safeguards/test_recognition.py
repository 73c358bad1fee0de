import numpy as np
import pandas as pd
import pytest

from labelweave import load_model, read_dataset
from labelweave.data.made_up import made_up_tickets
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model
from labelweave.data.safeguards.recognition import recognise
from labelweave.data.safeguards.training_record import TrainingRecord
from tests.flows.tables import nearest_row


def tickets(rows, first=0, seed=0):
    rng = np.random.default_rng([seed, first])
    return pd.DataFrame(
        {
            "id": [f"T-{number}" for number in range(first, first + rows)],
            "amount": rng.random(rows).round(6),
            "queue": rng.choice(["north", "south", "east"], rows),
            "days_open": rng.integers(0, 30, rows),
            "replies": rng.integers(0, 5, rows),
            "tags": rng.choice(["a", "b", "a,b", "c", "b,c"], rows),
        }
    )


def model_of(table, record=True):
    dataset = read_dataset(table, labels="tags")
    model = fit_model(dataset, nearest_row().set_params(algorithm="brute"))
    model.summary["data_fingerprint"] = dataset.fingerprint()
    model.record = TrainingRecord.of(dataset) if record else None
    return model


def known(model, *tables):
    return recognise(model, read_dataset(pd.concat(tables, ignore_index=True), like=model))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ids", ["lasting", "counter", "none"])
def test_rows_are_found_although_features_and_tags_changed(ids, seed):
    old, new = tickets(150, seed=seed), tickets(60, 150, seed)
    later = old.assign(days_open=old["days_open"] + 1, replies=old["replies"] + old.index % 2)
    later.loc[:19, "tags"] = "a,c"
    order = np.random.default_rng(seed).permutation(210)
    export = pd.concat([later, new]).iloc[order]
    if ids == "counter":
        export["id"] = [f"T-{number}" for number in range(210)]
    elif ids == "none":
        old, export = old.drop(columns="id"), export.drop(columns="id")
    found = known(model_of(old), export)
    assert found.source.tolist() == np.where(order < 150, order, -1).tolist()
    assert found.corrected.tolist() == (order < 20).tolist()


def test_an_id_finds_a_row_whose_only_telling_column_was_edited():
    old = tickets(150)
    assert known(model_of(old), old.assign(amount=old["amount"] + 1, days_open=99)).seen.all()


@pytest.mark.parametrize("sort", ["id", "tags", "queue"])
def test_other_rows_under_the_same_row_numbers_are_new(sort):
    old, new = (tickets(150, seed=seed).sort_values(sort).assign(id=range(150)) for seed in (0, 1))
    assert not known(model_of(old), new).seen.any()


def test_ids_that_were_reused_among_lasting_ones_are_new():
    old = tickets(150)
    found = known(model_of(old), old.head(120), tickets(30, 120, seed=1))
    assert found.seen[:120].all()
    assert found.seen[120:].sum() <= 1


@pytest.mark.parametrize("columns", [["id", "queue", "replies", "tags"], ["queue", "replies", "tags"]])
def test_equal_features_are_no_copy_where_few_rows_are_possible(columns):
    old, new = tickets(150)[columns], tickets(60, 150)[columns]
    assert known(model_of(old), old, new).seen.tolist() == [True] * 150 + [False] * 60
    assert not known(model_of(old), new).seen.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_common_text_in_another_ticket_is_no_training_row(seed):
    old, new = made_up_tickets(600, seed), made_up_tickets(300, seed, first_number=601)
    model = model_of(old.assign(amount=np.arange(600) / 7, days_waiting=1))
    assert new["text"].isin(old["text"]).sum() > 20
    assert not known(model, new.assign(amount=np.arange(600, 900) / 7, days_waiting=1)).seen.any()


def test_rows_that_were_exported_three_times_are_still_copies():
    old = tickets(100).drop(columns="id")
    assert known(model_of(pd.concat([old] * 3)), old.head(30)).seen.all()


def test_copies_with_different_tags_are_not_corrections():
    old = pd.concat([tickets(100), tickets(100).head(20).assign(tags="a,c")]).drop(columns="id")
    assert not known(model_of(old), old.iloc[::-1]).corrected.any()


def test_a_model_with_no_record_still_finds_aged_rows_and_corrections():
    old, new = tickets(150), tickets(60, 150)
    model = model_of(old, record=False)
    found = known(model, old.assign(days_open=old["days_open"] + 7), new)
    assert (found.source.tolist(), found.corrected.sum()) == ([*range(150), *[-1] * 60], 0)
    assert known(model, old.assign(tags=["a,c"] * 20 + [*old["tags"][20:]]), new).corrected.sum() == 20


def test_the_record_is_saved_with_the_model(tmp_path):
    old = tickets(60)
    save_model(model_of(old), tmp_path / "m")
    model = load_model(tmp_path / "m")
    assert known(model, old.assign(days_open=99)).seen.all()
