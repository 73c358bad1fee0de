"""Reading unknown cells and row weights."""

import numpy as np
import pandas as pd
import pytest

from labelweave import UserError, read_dataset

NAN = np.nan


def truth_of(columns, labels, **options):
    table = pd.DataFrame(columns)
    return read_dataset(table.assign(x=np.arange(len(table)) + 0.5), labels, **options).Y


@pytest.mark.parametrize("gap", [None, "", "#N/A"])
def test_a_gap_is_unknown_only_when_asked(gap):
    columns = {"a": ["1", "0", gap, gap], "b": ["0", gap, "1", gap]}
    with pytest.raises(UserError, match="--blank-labels unknown"):
        truth_of(columns, "a,b")
    found = truth_of(columns, "a,b", blank_labels="unknown")
    np.testing.assert_array_equal(found, [[1, 0], [0, NAN], [NAN, 1]])


@pytest.mark.parametrize(
    "columns",
    [
        {"t_a": [1, -1, 0], "t_b": [0, 1, -1]},
        {"t_a": ["1", "\N{MINUS SIGN}1", "0"], "t_b": [0, 1, -1]},
        {"t": ["[1, 0]", "[-1, 1]", "[0, -1]"]},
        {"t": ["a:1 b:0", "a:-1 b:1", "a:0 b:-1"]},
    ],
)
def test_minus_one_among_zeros_and_ones_needs_no_option(columns):
    np.testing.assert_array_equal(truth_of(columns, "t*"), [[1, 0], [NAN, 1], [0, NAN]])
    assert truth_of(columns, "t*", blank_labels="no").tolist() == [[1, 0], [0, 1], [0, 0]]


def test_minus_one_without_zeros_is_no():
    assert truth_of({"a": [1, -1], "b": [-1, 1]}, "a,b", blank_labels="unknown").tolist() == [[1, 0], [0, 1]]


def test_a_blank_cell_of_tags_says_nothing():
    assert truth_of({"tags": ["a|b", "", "b"]}, "tags", blank_labels="unknown").tolist() == [[1, 1], [0, 1]]


TABLE = pd.DataFrame({"x": [1.5, 2.5, 3.5], "w": ["2", "0", "0,5"], "tags": ["a|b", "c", "b"]})


def test_weights_are_no_feature_and_zero_is_absent():
    data = read_dataset(TABLE, "tags", weight="w")
    assert (data.features.names, data.label_names) == (["x"], ["a", "b"])
    assert data.labels.weights.tolist() == [2, 0.5]
    assert read_dataset(TABLE, like=data).fingerprint() == data.fingerprint()
    assert read_dataset(TABLE.assign(w=[1, 0, 1]), like=data).fingerprint() != data.fingerprint()


def test_a_later_file_without_weights_can_be_scored_but_not_trained_on():
    later = read_dataset(TABLE.drop(columns="w"), like=read_dataset(TABLE, "tags", weight="w"))
    assert len(later) == 3
    with pytest.raises(UserError, match="weights its rows by 'w'"):
        later.supervision()


@pytest.mark.parametrize("bad", ["", "-1", "heavy", "inf"])
def test_a_bad_weight_is_named(bad):
    with pytest.raises(UserError, match=r"row 2, column 'w'.*0 or more"):
        read_dataset(TABLE.assign(w=["1", bad, "1"]), "tags", weight="w")
