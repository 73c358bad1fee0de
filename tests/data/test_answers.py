import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelweave import LLSF, UserError, Weave, read_dataset
from labelweave.data import answers
from labelweave.data.model import fit_model
from tests.data.tables import WORDS, tickets

ROW = {"text": "refund please", "channel": "chat", "amount": 12.5, "vip": True}
ROWS = st.fixed_dictionaries(
    {
        "text": st.none() | st.text(max_size=8) | st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join),
        "channel": st.sampled_from([None, "email", " CHAT", "téléphone", "fax", "n/a", 7]),
        "amount": st.none() | st.floats(-1e4, 1e4) | st.integers(-500, 5000),
        "vip": st.sampled_from([None, True, False, "yes", 0]),
    }
)


@pytest.fixture(scope="module")
def model():
    return fit_model(
        read_dataset(tickets(60).drop(columns="created"), "tags"), Weave(experts=["lemll"], defer=0.6)
    )


@given(st.lists(ROWS, min_size=1, max_size=3))
def test_dicts_get_exactly_the_answers_of_a_frame_alone_or_together(model, rows):
    asked = {"scores": True, "explain": True, "top": 2}
    expected = model.predict(pd.DataFrame(rows), **asked).to_dict("records")
    together = model.predict(rows, **asked)
    assert model.predict(rows[-1], **asked) == together[-1]
    for found, row in zip(together, expected, strict=True):
        assert found.pop("scores") == {name: row[f"score_{name}"] for name in model.label_names}
        assert found.pop("top_scores") == pytest.approx(row["top_scores"], abs=1e-6)
        assert found == {name: row[name] for name in found} and len(found) == 6


def test_keys_match_as_columns_do_and_the_id_comes_back(model):
    loose = {"ID": 7, "other": [1], **{name.title(): value for name, value in ROW.items()}}
    assert model.predict([loose, ROW]) == [{"id": 7, **model.predict(ROW)}, model.predict(ROW)]
    assert model.predict([]) == []


def test_a_long_list_is_predicted_in_blocks(model, monkeypatch):
    rows = [{**ROW, "id": number, "amount": 700 * number} for number in range(5)]
    whole = model.predict(rows, scores=True)
    monkeypatch.setattr(answers, "_SCORES_PER_BLOCK", 6)
    assert model.predict(rows, scores=True) == whole


def test_a_float_keeps_its_value_beside_text_with_a_decimal_comma(model):
    rows = [{**ROW, "amount": amount} for amount in (1.234, "2,5", np.float32(3), 2**60, True)]
    features, _ = answers.RecordPredictor(model).read(rows)
    assert features.column("amount").tolist() == [1.234, 2.5, 3, 2**60, 1]


def test_nested_members_and_vectors_are_columns():
    frame = pd.DataFrame(
        {"user.age": [1.5, 8.5] * 5, "v": [[0.5] * 8, [1.5] * 8] * 5, "tags": ["a", "b"] * 5}
    )
    fitted = fit_model(read_dataset(frame, "tags"), LLSF())
    assert fitted.predict({"User": {"age": 8.5}, "v": np.full(8, 1.5)})["labels"] == ["b"]


def test_members_that_hold_no_column_are_not_opened(model):
    endless = {}
    endless["again"] = endless
    assert model.predict({**ROW, "other": endless}) == model.predict(ROW)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW, {"text": "a", "channel": "chat", "vip": True, "amont": 1}], "Row 2 lacks .*'amount'"),
        ([ROW, {**ROW, "amount": "lots"}], "row 2, column 'amount': “lots” is not a number"),
        ({**ROW, "amount": float("inf")}, "column 'amount'.* too large"),
        ({name: [value, value] for name, value in ROW.items()}, "column 'text' holds a list"),
        ({**ROW, "amount": 10**400}, "column 'amount'.* too large"),
        ({**ROW, "text": {"body": "a"}}, "lacks .*'text'"),
        (["a text"], "Row 1 must be a dict"),
    ],
)
def test_a_bad_row_is_named(model, rows, message):
    with pytest.raises(UserError, match=message):
        model.predict(rows)
