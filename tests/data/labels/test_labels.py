"""The ways in which people and their tools write labels."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from labelweave import UserError, read_dataset

NAMES = ["cat", "dog", "eel"]
ROWS = [["cat", "dog"], ["cat"], ["dog"], ["eel"], ["dog", "eel"], ["cat", "dog", "eel"], ["cat", "eel"]]


def frame(cells, name="tags"):
    return pd.DataFrame({"text": [f"a story of number {row}" for row in range(len(cells))], name: cells})


def read(cells, **options):
    return read_dataset(frame(cells), "tags", **options)


def tags_of(data):
    return [[name for name, on in zip(data.label_names, row, strict=True) if on] for row in data.Y]


def annotation(tags, question="pets", **more):
    return {"result": [{"from_name": question, "type": "choices", "value": {"choices": tags}}], **more}


def jsonl(records):
    return "\n".join(map(json.dumps, records))


def bits(row):
    return [int(name in row) for name in NAMES]


WRITERS = {
    "angle": lambda row: "".join(f"<{tag}>" for tag in row),
    "square": lambda row: "".join(f"[{tag}]" for tag in row),
    "space": " ".join,
    "hash": "#".join,
    "choices": lambda row: json.dumps({"choices": row}) if len(row) > 1 else row[0],
    "annotations": lambda row: [annotation(row)],
    "responses": lambda row: [row],
    "users' responses": lambda row: [{"user_id": "u", "value": row, "status": "submitted"}],
    "one member": lambda row: [{"code": tag} for tag in row],
    "named": lambda row: [{"name": tag, "id": 7} for tag in row],
    "scored objects": lambda row: [{"name": n, "score": 0.8 if n in row else 0.2} for n in NAMES],
    "scored pairs": lambda row: [[n, 0.8 if n in row else 0.2] for n in NAMES],
    "score object": lambda row: {n: 0.5 if n in row else 0.49 for n in NAMES},
    "booleans": lambda row: json.dumps({n: n in row for n in NAMES}),
    "dashes": lambda row: ";".join(f"{n}-{int(n in row)}" for n in NAMES),
    "colons": lambda row: " ".join(f"{n}:{0.7 if n in row else 0.1}" for n in NAMES),
}
VECTORS = {
    "list": bits,
    "text": lambda row: str(bits(row)),
    "numpy": lambda row: "[" + " ".join(f"{bit}." for bit in bits(row)) + "]",
    "spaces": lambda row: " ".join(map(str, bits(row))),
    "digits": lambda row: "".join(map(str, bits(row))),
    "signs": lambda row: [2 * bit - 1 for bit in bits(row)],
    "scores": lambda row: [0.2 + 0.6 * bit for bit in bits(row)],
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_same_labels_even_in_a_later_file_of_one_row(form):
    written = list(map(WRITERS[form], ROWS))
    data = read([*written, None])
    assert (data.label_names, tags_of(data)) == (NAMES, [*ROWS, []])
    assert data.blank_rows.tolist() == [False] * 7 + [True]
    assert "Read 1 row with blank labels as no label." in data.notes
    assert "has “cat”, “dog”." in data.notes[-1]
    for cell, row in zip(written, ROWS, strict=True):
        assert tags_of(read_dataset(frame([cell]), like=data)) == [row]
    skipping = read([None, *written], blank_labels="skip")
    assert tags_of(skipping) == ROWS
    assert read_dataset(frame([None, written[0]]), like=skipping).row_numbers.tolist() == [2]


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_survives_json(form, write):
    records = frame(list(map(WRITERS[form], ROWS))).to_dict("records")
    data = read_dataset(write(jsonl(records), "a.jsonl"), "tags")
    assert (tags_of(data), data.layout.named("text", "category", "number")) == (ROWS, ["text"])
    for record, row in zip(records[:2], ROWS, strict=False):
        assert tags_of(read_dataset(write(jsonl([record]), "b.jsonl"), like=data)) == [row]


@pytest.mark.parametrize("form", VECTORS)
def test_lists_with_a_place_for_each_label(form, write):
    written = list(map(VECTORS[form], ROWS))
    data = read(written, label_names=write("cat\ndog\neel\n", "names.txt"))
    assert tags_of(data) == ROWS
    assert tags_of(read_dataset(frame(written[5:6]), like=data)) == ROWS[5:6]
    unnamed = read(written)
    assert (unnamed.label_names, unnamed.Y.tolist()) == (["0", "1", "2"], list(map(bits, ROWS)))


def test_long_lists_of_floats_in_parquet_are_labels_and_not_features(tmp_path):
    frame([[0.0] * 8 + [1.0], [1.0] + [0.0] * 8]).to_parquet(tmp_path / "a.parquet")
    data = read_dataset(tmp_path / "a.parquet", "tags")
    assert (tags_of(data), data.features.names) == ([["8"], ["0"]], [])


def test_lists_that_do_not_fit_are_refused(write):
    with pytest.raises(UserError, match=r"row 3.*not a list of 3 values"):
        read([[0, 1, 1], [1, 0, 0], [1, 0]])
    with pytest.raises(UserError, match="3 places, and 2 are named"):
        read([[0, 1, 1]], label_names=write("a\nb\n", "names.txt"))
    with pytest.raises(UserError, match="--label-names"):
        read_dataset(frame([[0, 1, 1]]), like=read(ROWS))


def test_label_numbers_are_not_taken_for_places():
    data = read([[0, 1], [1], [0], [2, 0]])
    assert tags_of(data) == [["0", "1"], ["1"], ["0"], ["0", "2"]]
    assert tags_of(read_dataset(frame([[0, 1]]), like=data)) == [["0", "1"]]


@pytest.mark.parametrize(
    "tags",
    [
        ["feature request", "bug", "how to", "late fee"],
        ["c#", "c", "f#", "card_arrival", "card"],
        ["billing/refund", "billing", "refund"],
        ["tier-1", "tier-0", "python-0.9"],
    ],
)
def test_tags_that_stay_whole(tags):
    assert tags_of(read(tags)) == [[tag] for tag in tags]


def test_hashtags_and_a_hash_at_the_end_of_a_tag():
    assert tags_of(read(["#a #b", "#b#c", "#a"])) == [["#a", "#b"], ["#b", "#c"], ["#a"]]
    assert tags_of(read(["c##go", "c#", "go", "r", "r#go", "r#c#"]))[0] == ["c#", "go"]


def test_a_doubtful_space_is_asked_about():
    cells = ["bug", "login", "bug login", "bug feature request", "login bug", "feature request login"]
    with pytest.raises(UserError, match="--tag-separator space"):
        read(cells)
    assert tags_of(read(cells, tag_separator="|")) == [[cell] for cell in cells]


def test_one_stray_semicolon_does_not_stop_commas_from_separating():
    pairs = [[a, b] for a in "abc" for b in "xyz"]
    assert tags_of(read([", ".join(pair) for pair in pairs] + ["a; b"])) == [*pairs, ["a", "b"]]


def test_a_later_file_keeps_the_separator_of_the_first():
    later = read_dataset(frame(["Food, drink"]), like=read(["a|b", "a"]))
    assert later.unseen_labels == ["Food, drink"]


def test_columns_of_scores_and_the_cutoff():
    scores = frame(["0,5", "0,2", "1"], "a").assign(b=[0.1, 0.9, 0.3])
    data = read_dataset(scores, "a,b")
    assert data.Y.tolist() == [[1, 0], [0, 1], [1, 0]] and "on from 0.5" in data.notes[-1]
    low = read_dataset(scores, "a,b", label_cutoff=0.3)
    assert low.Y.tolist() == [[1, 0], [0, 1], [1, 1]]
    assert read_dataset(scores[2:], like=low).Y.tolist() == [[1, 1]]


def test_counts_need_a_cutoff():
    counts = frame([3, 2, 5], "a").assign(b=[3, 2, 2])
    with pytest.raises(UserError, match="--label-cutoff"):
        read_dataset(counts, "a,b")
    assert read_dataset(counts, "a,b", label_cutoff=3).Y.tolist() == [[1, 1], [0, 0], [1, 0]]
    with pytest.raises(UserError, match="--label-cutoff"):
        read([{"a": 90, "b": 10}])


def test_minus_one_among_zeros_and_ones_is_unknown():
    table = frame([1, -1, 0], "a").assign(b=[0, 1, 1])
    assert read_dataset(table, "a,b", blank_labels="skip").Y.tolist() == [[1, 0], [0, 1]]
    assert read_dataset(table, "a,b", blank_labels="no").Y.tolist() == [[1, 0], [0, 1], [0, 1]]
    later = read_dataset(table[1:2], like=read_dataset(table[::2], "a,b"))
    assert later.labels.unknown.toarray().tolist() == [[1, 0]]
    for cells in ([[1, 0, 0], [-1, 1, 0]], [{"a": 1, "b": 0}, {"a": None, "b": 1}], ["a:1;b:0", "a:-1;b:1"]):
        assert np.argwhere(np.isnan(read(cells).Y)).tolist() == [[1, 0]]


def test_empty_lists_and_zeros_are_not_blank():
    assert read([["a"], [], None, ""]).blank_rows.tolist() == [False, False, True, True]
    assert not read_dataset(frame([0, 1], "a").assign(b=0), "a,b").blank_rows.any()
    marks = frame(["x", "", ""], "a").assign(b=["", "x", ""])
    assert read_dataset(marks, "a,b").blank_rows.tolist() == [False, False, True]
    assert len(read_dataset(marks, "a,b", blank_labels="skip")) == 2


def test_label_studio_tasks(write):
    path = {"result": [{"from_name": "tree", "value": {"taxonomy": [["pet", "cat"]]}}]}
    tasks = [
        [annotation(["cat"]), annotation(["eel"], was_cancelled=True)],
        [annotation(["cat", "dog"]), annotation(["dog"]), annotation(["dog", "eel"])],
        [annotation(["cat"]), annotation(["dog"], ground_truth=True)],
        [path],
        [{"result": []}],
        [],
        [annotation([], was_cancelled=True)],
    ]
    records = [
        {"id": n, "data": {"text": f"a tale of {n}"}, "annotations": task, "total_annotations": len(task)}
        for n, task in enumerate(tasks)
    ]
    data = read_dataset(write(json.dumps(records), "a.json"), "annotations")
    assert tags_of(data) == [["cat"], ["dog"], ["dog"], ["pet/cat"], [], [], []]
    assert data.blank_rows.tolist() == [False] * 5 + [True] * 2
    assert (data.features.names, list(data.features.texts)) == ([], ["data.text"])
    assert read_dataset(write(json.dumps(records[5:6]), "b.json"), like=data).blank_rows.all()


def test_label_studio_rows_of_several_annotators():
    table = frame(["Food, drink", '{"choices": ["cat", "dog"]}', "cat", "cat"]).assign(
        id=[1, 2, 2, 2], text=["a b c", *["d e f"] * 3], annotator=[1, 1, 2, 3], annotation_id=range(4)
    )
    data = read_dataset(table.assign(lead_time=[0.5, 1.5, 2.5, 0.1]), "tags")
    assert (tags_of(data), data.features.names) == ([["Food, drink"], ["cat"]], [])


def test_argilla_counts_only_submitted_responses():
    table = frame([[["cat"], ["dog"]], [["dog"]], [[]]], "pets.responses")
    table["pets.responses.status"] = [["submitted", "discarded"], ["draft"], ["submitted"]]
    table["pets.suggestion"] = ["cat", "dog", "cat"]
    data = read_dataset(table, "pets")
    assert (tags_of(data), data.blank_rows.tolist()) == ([["cat"], [], []], [False, True, False])
    assert (data.features.names, list(data.features.texts)) == ([], ["text"])


@settings(max_examples=15, deadline=None)
@given(st.permutations([(item, tag) for item, row in enumerate(ROWS) for tag in row]), st.booleans())
def test_one_row_for_each_tag_in_any_order(pairs, has_id):
    table = pd.DataFrame([{"id": item, "text": f"the tale of {item}", "tag": tag} for item, tag in pairs])
    data = read_dataset(table if has_id else table.drop(columns="id"), "tag")
    items = [int(text[-1]) for text in data.column("text")]
    assert dict(zip(items, tags_of(data), strict=True)) == dict(enumerate(ROWS))


def test_rows_that_only_share_an_id_are_not_merged():
    assert len(read_dataset(frame(["a", "b", "a"]).assign(id=[1, 1, 2]), "tags", id="id")) == 3
    table = frame(["a", "b"]).assign(id=1, text="the very same story", by=["x", "y"])
    with pytest.raises(UserError, match="differ in 'by'"):
        read_dataset(table, "tags", id="id")
    assert tags_of(read_dataset(table, "tags", id="id", ignore="by")) == [["a", "b"]]


def test_accepted_and_rejected_pairs():
    table = pd.DataFrame(
        {
            "text": ["the first tale"] * 2 + ["the second tale"] * 2,
            "label": ["cat", "dog"] * 2,
            "answer": ["accept", "reject", "reject", "accept"],
        }
    )
    data = read_dataset(table, "label")
    assert (tags_of(data), data.features.names) == ([["cat"], ["dog"]], [])
    for unasked in (table[:3], table.assign(answer=["accept", "reject", "reject", "ignore"])):
        np.testing.assert_array_equal(read_dataset(unasked, "label").Y, [[1, 0], [0, np.nan]])
        assert tags_of(read_dataset(unasked, "label", blank_labels="skip")) == [["cat"]]
    np.testing.assert_array_equal(read_dataset(table[:1], like=data).Y, [[1, np.nan]])


def test_a_failed_formula_is_named(tmp_path):
    book = Workbook()
    for row in (["size", "tags"], [1.5, "a"], [2.5, "#REF!"], ["#DIV/0!", "b"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"row 3, column 'tags'.*spreadsheet's error"):
        read_dataset(tmp_path / "a.xlsx", "tags")
    assert tags_of(read_dataset(tmp_path / "a.xlsx", "tags", blank_labels="skip")) == [["a"], ["b"]]


def test_a_later_file_may_repeat_a_column_of_tags_more_or_less_often(write):
    first = read_dataset(write("x,Labels,Labels\n1,a,b\n2,c,\n"), "Labels")
    assert tags_of(read_dataset(write("x,Labels,Labels,Labels\n1,a,b,c\n"), like=first)) == [["a", "b", "c"]]
    assert tags_of(read_dataset(write("x,Labels\n1,b\n"), like=first)) == [["b"]]
    with pytest.raises(UserError, match="no column 'Labels'"):
        read_dataset(write("x,y\n1,b\n"), like=first)


def test_labels_that_make_no_sense_stop_the_job():
    with pytest.raises(UserError, match=r"nearly every tag is on one row only.*--labels"):
        read([f"T{number}" for number in range(30)])
    with pytest.raises(UserError, match="most rows have both “0” and “1”"):
        read(["0|1", "1|0", "1"] * 10 + ["0|1"])


@pytest.mark.parametrize("separator", ["/", " + "])
def test_slashes_and_pluses_between_tags_are_asked_about(separator):
    cells = list(map(separator.join, ROWS))
    with pytest.raises(UserError, match="one tag or several"):
        read(cells)
    assert tags_of(read(cells, tag_separator=separator.strip())) == ROWS


def test_many_tags_that_never_stand_alone_are_asked_about():
    with pytest.raises(UserError, match="--tag-separator space"):
        read([f"a{number} b{number}" for number in range(12)])


def test_a_label_may_be_called_name(write):
    table = frame([{"name": True, "email": False}, {"name": False, "email": True}])
    for source in (table, write(jsonl(table.to_dict("records")), "a.jsonl")):
        assert tags_of(read_dataset(source, "tags")) == [["name"], ["email"]]


def test_tags_with_a_number_are_ratings_only_under_a_cutoff():
    cells = ["a:3;b:5", "a:1;b:2"]
    assert tags_of(read(cells)) == [["a:3", "b:5"], ["a:1", "b:2"]]
    assert tags_of(read(cells, label_cutoff=2)) == [["a", "b"], ["b"]]


def test_rows_that_say_whether_their_tag_applies_are_not_all_taken_as_yes():
    table = frame(["a", "b"] * 2).assign(text=["the first tale"] * 2 + ["the next tale"] * 2, on=[1, 0, 0, 1])
    with pytest.raises(UserError, match="differ in 'on'"):
        read_dataset(table, "tags")


def test_a_later_file_may_lack_the_id_and_the_ignored_columns():
    first = read_dataset(frame(["a", "b"]).assign(code=[5, 9], by="x"), "tags", id="code", ignore="by")
    assert tags_of(read_dataset(frame(["b", "a"]), like=first)) == [["b"], ["a"]]


def test_a_blank_in_a_short_later_file_is_unknown_if_training_had_zeros():
    first = read_dataset(frame([1, 0], "a").assign(b=[0, 1]), "a,b")
    with pytest.raises(UserError, match=r"column 'b'.*--blank-labels"):
        read_dataset(frame([1], "a").assign(b=None), like=first)
