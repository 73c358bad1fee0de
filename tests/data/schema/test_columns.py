"""What columns are taken for: labels, ids, groups and the types of features."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelweave import UserError, read_dataset
from labelweave.data.options import DataOptions
from labelweave.data.schema.dates import parse_dates
from labelweave.data.schema.kinds import infer_kind
from labelweave.data.schema.numbers import parse_numbers
from tests.data.tables import tickets


def labelled(labels="tags", options=None, **columns):
    n = len(next(iter(columns.values())))
    return read_dataset(pd.DataFrame({"x": np.arange(n) / 7, **columns}), labels, options=options)


def tags_of(data):
    return [[name for name, on in zip(data.label_names, row, strict=True) if on] for row in data.Y]


@pytest.mark.parametrize(
    "both",
    [
        "bug,late fee", "late fee; bug;", " bug | late  fee | bug ", "bug\nlate fee", '["bug", "late fee"]',
        "['bug', 'late fee']", "['bug' 'late fee']", "[bug, late fee]", '{bug,"late fee"}',
        "('bug', 'late fee')", ["bug", "late fee"], {"bug", "late fee"},
    ],
)  # fmt: skip
def test_ways_of_listing_tags(both):
    data = labelled(tags=[both, "bug", "", None, "[]", "N/A"])
    assert tags_of(data) == [["bug", "late fee"], ["bug"], [], [], [], []]


def test_a_weaker_separator_splits_only_between_tags():
    data = labelled(tags=["Food, drink|Travel", "Food, drink", "Travel, Work", "Work"])
    assert tags_of(data) == [["Food, drink", "Travel"], ["Food, drink"], ["Travel", "Work"], ["Work"]]
    assert tags_of(labelled(tags=["a b", "b"], options={"tag_separator": "space"})) == [["a", "b"], ["b"]]


def test_na_is_a_tag_when_it_is_used_as_one():
    assert tags_of(labelled(tags=["EU,NA", "NA"])) == [["EU", "NA"], ["NA"]]


def test_tags_that_differ_in_case_are_one_and_the_note_says_so():
    data = labelled(tags=["Bug", "Bug,bug", "BUG", "x"])
    assert tags_of(data) == [["Bug"], ["Bug"], ["Bug"], ["x"]]
    assert "'BUG = Bug = bug'" in data.notes[0]


def test_several_columns_of_tags_are_joined(write):
    data = read_dataset(write("x,Labels,Labels\n1,a,b\n2,b,\n"), "labels")
    assert (tags_of(data), data.features.names) == ([["a", "b"], ["b"]], ["x"])


def test_numbered_tags_take_their_names_from_a_file(write):
    options = {"label_names": write("joy\nanger\nfear\n", "names.txt")}
    assert tags_of(labelled(tags=["0,2", "1"], options=options)) == [["joy", "fear"], ["anger"]]
    with pytest.raises(UserError, match="row 2, column 'tags': “3” is not among the label numbers 0 to 2"):
        labelled(tags=["0", "3"], options=options)


@pytest.mark.parametrize(
    ("on", "off"), [(1, 0), (True, False), ("Yes", "no"), ("x", ""), (1.0, None), (1, -1)]
)
@pytest.mark.parametrize("labels", ["is_*", "is_a,is_b", ["is_b", "is_a"], "2-3"])
def test_ways_of_marking_label_columns(on, off, labels):
    data = labelled(labels, is_a=[on, off, off], is_b=[on, on, off])
    assert tags_of(data) == [["is_a", "is_b"], ["is_b"], []]


def test_blanks_among_zeros_and_ones_need_a_decision():
    columns = {"a": [1, 0, 1], "b": [1, None, 0]}
    with pytest.raises(UserError, match=r"row 2, column 'b'.*--blank-labels no.*--blank-labels skip"):
        labelled("a,b", **columns)
    assert labelled("a,b", {"blank_labels": "no"}, **columns).Y.tolist() == [[1, 1], [0, 0], [1, 0]]
    skipped = labelled("a,b", {"blank_labels": "skip"}, **columns)
    assert (skipped.Y.tolist(), skipped.column("x").tolist()) == ([[1, 1], [1, 0]], [0, 2 / 7])


def test_a_stray_value_in_a_label_column_is_an_error():
    with pytest.raises(UserError, match="row 3, column 'b': “2” is not 0 or 1"):
        labelled("a,b", a=[1, 0, 1], b=[0, 1, 2])


def test_without_labels_the_likely_columns_are_listed():
    with pytest.raises(UserError, match=r"--labels. Likely: 'tags' \(tags\); 'vip' \(0/1\)"):
        read_dataset(tickets())


def test_a_second_file_has_the_labels_of_the_first_and_then_its_own():
    first = labelled(tags=["Food, drink|b", "a"])
    second = read_dataset(pd.DataFrame({"TAGS": ["B|new", "food, drink"], "x": [1, 2]}), like=first)
    assert (second.label_names, second.unseen_labels) == (["a", "b", "Food, drink", "new"], ["new"])
    assert second.Y.tolist() == [[0, 1, 0, 1], [0, 0, 1, 0]]
    assert "on 1 row, count as misses: 'new'" in second.notes[0]


def test_a_second_file_may_bring_a_new_label_column_but_not_lack_one():
    first = labelled("is_*", is_a=[1, 0], is_b=[0, 1])
    later = pd.DataFrame({"is_c": [1], "is_b": [1], "is_a": [0], "x": [1]})
    assert tags_of(read_dataset(later, like=first)) == [["is_b", "is_c"]]
    with pytest.raises(UserError, match="no column 'is_a'"):
        read_dataset(later.drop(columns="is_a"), like=first)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("ticket_id", [str(37 * i % 101) for i in range(30)], "id"),
        ("shopId", ["4", "9", "11"] * 10, "category"),
        ("case", [f"TCK-{i}" for i in range(30)], "id"),
        ("n", list(range(30)), "id"),
        ("paid", [37 * i % 101 for i in range(30)], "number"),
        ("zip", ["01067", "80331"] * 15, "category"),
        ("share", ["12%", "7.5%", "unknown"] * 10, "number"),
        ("size", ["1", "S", "M"] * 10, "category"),
        ("version", ["1.2.10", "2.0.1"] * 15, "category"),
        ("body", ["注文した商品が届きません", "返金してください、お願いします"] * 15, "text"),
        ("blank", ["", "NA"] * 15, "empty"),
    ],
)
def test_the_kind_of_a_column(name, cells, kind):
    assert infer_kind(name, pa.array(cells)) == kind


def test_the_user_has_the_last_word_on_a_column():
    data = read_dataset(
        tickets(), "tags", id="text", ignore="v*", types={"amount": "category", "id": "number"}
    )
    assert data.layout.kinds == ["number", "id", "category", "category", "date", "ignored", "label"]


def test_a_group_column_is_no_feature_and_times_sort_as_dates():
    frame = pd.DataFrame(
        {"who": ["Al", "", "al ", None], "day": ["31/01/2024", "01/02/2023", "02/01/2024", "13/01/2024"]}
    )
    data = read_dataset(frame.assign(tags="a"), "tags", group="who", time="day")
    assert data.features.names == ["day"]
    assert data.groups[0] == data.groups[2] and len(set(data.groups)) == 3
    assert np.argsort(data.times).tolist() == [1, 2, 3, 0]
    assert data.take([2]).column("who").tolist() == ["al "]


def test_row_hashes_find_the_same_rows_in_a_longer_export_saved_another_way(write):
    frame = tickets(60)
    first = read_dataset(frame[:40], "tags")
    later = (
        frame[::-1].assign(tags="other").iloc[:, ::-1].to_csv(sep=";", decimal=",", date_format="%d.%m.%Y")
    )
    hashes = read_dataset(write(later), like=first).row_hashes()[::-1]
    assert hashes[:40].tolist() == first.row_hashes().tolist()
    assert len(set(hashes)) == 60


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_numbers_survive_any_marks(cents, marks):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_numbers(pa.array([written]), pytest.fail).tolist() == [cents / 100]


@given(
    st.datetimes(pd.Timestamp("1970-01-01").to_pydatetime(), pd.Timestamp("2068-01-01").to_pydatetime()),
    st.sampled_from(
        ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y, %H:%M", "%a, %d %b %Y %H:%M:00 +0000"]
    ),
)
def test_dates_survive_any_form(moment, form):
    seconds = parse_dates(pa.array([moment.strftime(form)]), lambda row: "mdy" if form[1] == "m" else "dmy")
    assert seconds.tolist() == [pd.Timestamp(moment).floor("min").timestamp()]


def test_options_are_checked_and_survive_json():
    options = DataOptions.of({"labels": "tags", "header": False}, delimiter="tab", types={"zip": "category"})
    assert DataOptions.of(options.to_dict()) == options

    for wrong in ({"decimal": "dot"}, {"encoding": "klingon"}, {"types": {"a": "b"}}, {"lables": "x"}):
        with pytest.raises(UserError):
            DataOptions.of(wrong)
