"""The file of rules: reading it, refusing it, and keeping it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from labelweave import UserError, read_dataset
from labelweave.data.labels.rules import resolve_rules
from labelweave.data.labels.rules_file import read_rules

NAMES = ["billing", "billing/refund", "bug", "neutral", "v1.2"]


def rules_of(written, names=NAMES):
    return resolve_rules(read_rules(written), names)


def test_a_file_as_typed(tmp_path):
    path = tmp_path / "rules.toml"
    text = 'hierarchy = "/"\r\nalone = "Neutral"\r\n[implies]\r\nv1.2 = "bug"\r\n[recall]\r\nbug = 0.9\r\n'
    path.write_text(text, encoding="utf-8-sig")
    rules = rules_of(str(path))
    assert np.argwhere(rules.brings.toarray() > np.eye(5)).tolist() == [[1, 0], [4, 2]]
    assert rules.clashes.toarray()[3].tolist() == [1, 1, 1, 0, 1]
    assert rules.recalls.tolist() == [0, 0, 0.9, 0, 0]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"alone": ["nuetral"]}, "“nuetral”.*Did you mean “neutral”"),
        ({"implies": {"alone": ["neutral"]}}, "above the first"),
        ({"imply": {"bug": "billing"}}, "no kind of rule “imply”"),
        ({"recall": {"bug": 95}}, "between 0 and 1"),
        ({"implies": {}}, "there is no rule"),
        ({"hierarchy": ">"}, "no label has that separator"),
        ({"excludes": {"bug": "bug"}}, "“bug” excludes itself"),
        ({"hierarchy": "/", "alone": "billing"}, "“billing/refund”: it implies “billing”, and may not"),
        (
            {"implies": {"v1.2": ["bug", "billing"]}, "excludes": {"billing": "bug"}},
            "“v1.2”: it implies “billing” and “bug”, which may not go together",
        ),
        ({"threshold": {"bug": 0.3}, "recall": {"BUG": 0.9}}, "more than one of"),
        ({"alone": "bug", "recall": {"bug": 0.9, "neutral": 0.9}}, "cannot hold the recall of “bug”"),
        (
            {"hierarchy": "/", "recall": {"billing/refund": 0.9}, "precision": {"billing": 0.9}},
            "it implies “billing”, which has a threshold or precision",
        ),
    ],
)
def test_mistakes_are_refused_with_their_cause(written, cause):
    with pytest.raises(UserError, match=cause):
        rules_of(written)


def test_worked_rows():
    rules = rules_of({"hierarchy": "/", "alone": "neutral", "threshold": {"v1.2": 0.25}})
    scores = np.array([[0.1, 0.6, 0, 0, 0], [0, 0, 0.6, 0.7, 0], [0, 0, 0.8, 0.7, 0.25], [0, 0, 0.1, 0, 0.2]])
    expected = [[1, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 1, 0, 1], [0, 0, 0, 0, 0]]
    assert rules.enforce(scores > 0.5, scores).tolist() == expected
    # The last row needs a label, and its best one is under its own threshold.
    assert rules.enforce(scores > 0.5, scores, fewest=1)[3].tolist() == [0, 0, 1, 0, 0]
    recalled = rules_of({"alone": "neutral", "recall": {"bug": 0.9}})
    assert recalled.enforce(scores > 0.5, scores)[1].tolist() == [0, 0, 1, 0, 0]


pairs = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=4)


@settings(max_examples=60)
@given(pairs, pairs, st.integers(0, 6), st.integers(0, 2), st.integers(2, 7), st.integers(0, 99))
def test_no_row_breaks_a_rule_and_a_lawful_row_is_kept(implied, excluded, limited, fewest, most, seed):
    written = {"threshold": {limited: 0.7}, "implies": {}, "excludes": {}}
    for kind, found in (("implies", implied), ("excludes", excluded)):
        for label, other in found:
            written[kind].setdefault(label, []).append(other)
    try:
        rules = rules_of(written, list("0123456"))
    except UserError:
        assume(False)
    scores = np.random.default_rng(seed).random((200, 7)).round(1)

    def lawful(labels):
        broken = [labels[:, a] > labels[:, b] for a, b in implied]
        broken += [labels[:, a] & labels[:, b] for a, b in excluded]
        broken += [labels[:, limited] & (scores[:, limited] < 0.7), labels.sum(axis=1) > most]
        return ~np.any(broken, axis=0)

    on = scores >= 0.7
    labels = rules.enforce(on, scores, fewest, most).astype(bool)
    assert lawful(labels).all()
    untouched = lawful(on) & (on.sum(axis=1) >= fewest)
    assert np.array_equal(labels[untouched], on[untouched])


def test_reading_adds_parents_and_a_later_file_keeps_the_rules():
    table = pd.DataFrame({"x": [1.5, 2.5, 3.5], "tags": ["a/b/c|d", "a/e", "d"]})
    data = read_dataset(table, "tags", rules={"hierarchy": "/"})
    assert data.label_names == ["a/b/c", "a/e", "d", "a", "a/b"]
    assert data.Y.tolist() == [[1, 0, 1, 1, 1], [0, 1, 0, 1, 0], [0, 0, 1, 0, 0]]
    assert read_dataset(table[1:], like=data).Y.tolist() == data.Y[1:].tolist()
    with pytest.raises(UserError, match="--rules differs"):
        read_dataset(table, like=data, rules={"alone": "d"})


def test_an_added_parent_is_unknown_where_a_child_is():
    table = pd.DataFrame({"x": [1.5, 2.5, 3.5], "a/b": [-1, -1, 0], "a/c": [1, 0, 0]})
    data = read_dataset(table, "a/*", rules={"hierarchy": "/"})
    np.testing.assert_array_equal(data.Y[:, 2], [1, np.nan, 0])
