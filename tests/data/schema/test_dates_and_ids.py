"""Dates with two-digit years or zones, and ids on their way in and out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier

from labelweave import UserError, read_dataset
from labelweave.data.io.blocks import read_blocks
from labelweave.data.io.formulas import guarded, unguarded
from labelweave.data.model import fit_model
from labelweave.data.output import prediction_table, prediction_writer


def tagged(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(x=np.arange(len(frame)) + 0.5, tags=np.resize(["a", "b"], len(frame)))


def days_read(written, **options):
    seconds = read_dataset(tagged(day=written), "tags", **options).column("day")
    return pd.to_datetime(seconds, unit="s").strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "form", ["%y/%m/%d", "%y-%m-%d %H:%M", "%y.%m.%d", "%d/%m/%y", "%d.%m.%y", "%m/%d/%y"]
)
@pytest.mark.parametrize(("start", "span"), [("2024-01-01", 60), ("2009-06-01", 4000), ("1995-01-01", 4000)])
def test_a_column_shows_where_its_two_digit_year_is(form, start, span):
    days = pd.Timestamp(start) + pd.to_timedelta(np.random.default_rng(0).integers(0, span, 60), "D")
    assert days_read(days.strftime(form)) == days.strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "written",
    [
        ["24/01/31", "24/02/01"],
        [f"01/{month:02}/{year:02}" for year in range(3, 25) for month in (1, 7)],
        [f"{year:02}/{month:02}/01" for year in range(3, 25) for month in (1, 7)],
    ],
)
def test_a_year_that_could_be_at_either_end_is_asked_for(written):
    with pytest.raises(UserError, match=r"the year first\. Give --date-order"):
        days_read(written)


def test_the_option_or_the_training_file_says_where_the_year_is():
    assert days_read(["24/01/31"], date_order="dmy") == ["2031-01-24"]
    assert days_read(["24/01/31", "03/02/01"], date_order="ymd") == ["2024-01-31", "2003-02-01"]
    first = read_dataset(tagged(day=["99/12/30", "01/02/03"]), "tags")
    assert days_read(["24/01/31"], like=first) == ["2024-01-31"]


@pytest.mark.parametrize(
    "form", [None, "%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%d.%m.%Y %H:%M%z"]
)
def test_saturday_in_tokyo_is_saturday(form):
    moments = pd.to_datetime(["2024-01-06 07:00", "2024-01-08 08:30"]).tz_localize("Asia/Tokyo")
    data = read_dataset(tagged(at=moments.strftime(form) if form else moments), "tags", time="at")
    found = dict(zip(data.feature_names, data.X.T.tolist(), strict=True))
    assert (found["at (weekday)"], found["at (weekend)"], found["at (hour)"]) == ([5, 0], [1, 0], [7, 8.5])
    assert data.times.tolist() == [moment.timestamp() for moment in moments]


def test_the_times_of_an_arff_file_keep_their_zones(write):
    header = "@relation '-C 1'\n@attribute a {0,1}\n@attribute at date 'dd/MM/yyyy HH:mmZ'\n@data\n"
    rows = "1,'06/01/2024 07:00+0900'\n0,?\n0,'06/01/2024 07:00-0500'\n"
    seven = pd.Timestamp("2024-01-06 07:00").timestamp()
    np.testing.assert_array_equal(
        read_dataset(write(header + rows, "a.arff")).column("at"), [seven, np.nan, seven]
    )


def test_a_model_without_date_rules_reads_dates_as_it_was_trained_to():
    old = read_dataset(tagged(day=["2024-01-01", "2024-01-02"]), "tags")
    del old.layout.style["date_rules"]
    assert days_read(["24/01/31", "2024-01-06T07:00+09:00"], like=old) == ["2031-01-24", "2024-01-05"]


ID_NAMES = ["ticketid", "TicketNumber", "TICKETNO", "order_number", "CaseNum", "parcelid", "ParcelNumber"]
OTHER_NAMES = ["paid", "amountpaid", "humid", "uric_acid", "number_of_items", "NumberOfOrders", "maxbid"]


@pytest.mark.parametrize("name", ID_NAMES + OTHER_NAMES)
def test_ids_are_known_by_name_however_it_is_spelt(name):
    frame = tagged(**{name: np.random.default_rng(0).choice(90_000, 30, replace=False)})
    for source in (frame, frame.astype(str)):
        assert read_dataset(source, "tags").layout.kinds[0] == ("id" if name in ID_NAMES else "number")


@pytest.mark.parametrize("kind", ["int64", "uint64", "Int64", object])
def test_the_integer_ids_of_a_frame_come_back_as_integers(kind):
    frame = tagged(id=pd.Series([2**62 + 1, 7, 3], dtype=kind))
    found = fit_model(read_dataset(frame, "tags"), RidgeClassifier()).predict(frame)
    assert found.id.tolist() == [2**62 + 1, 7, 3] and len(frame.merge(found, on="id")) == 3


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.jsonl", "p.parquet"])
def test_guarded_ids_are_counted_and_read_back_exactly(tmp_path, name):
    frame = tagged(id=["-aB3", "'=x", "-5", "'plain", "@me", "k"]).assign(tags=["+1 vote"] * 3 + ["b"] * 3)
    model = fit_model(read_dataset(frame, "tags"), RidgeClassifier())
    with prediction_writer(tmp_path / name) as writer:
        for block in read_blocks(frame, model, rows=2):
            writer.write(prediction_table(block, model.label_names, model.predict_all(block), scores=True))
    assert [note[:24] for note in writer.notes] == (["3 ids got an apostrophe "] if "sv" in name else [])
    back = read_dataset(tmp_path / name, "labels", types={"score_b": "number"})
    assert (back.ids.tolist(), back.label_names) == (frame.id.tolist(), ["+1 vote", "b"])


@given(st.lists(st.text("'=-+@ \t5.a", max_size=5), min_size=1))
def test_the_guard_is_always_undone_exactly(texts):
    assert unguarded(guarded(pa.array(texts))).to_pylist() == texts
