"""A model reading new rows in blocks, and the files that its answers go to."""

import csv
import json
import pickle
import tracemalloc

import fsspec
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier

from labelweave import UserError, read_dataset
from labelweave.core.arrays import dense
from labelweave.data.io.blocks import read_blocks
from labelweave.data.io.files import check_output, display_name
from labelweave.data.model import fit_model
from labelweave.data.output import prediction_table, prediction_writer, spreadsheet_safe
from tests.data.tables import tickets

FRAME = tickets(80)


def fitted(source, labels="tags", **options):
    return fit_model(read_dataset(source, labels, **options), RidgeClassifier())


@pytest.fixture(scope="module")
def model():
    return fitted(FRAME)


def column_in_blocks(source, model, name, **options):
    blocks = read_blocks(source, model, options, rows=2)
    return np.concatenate([block.features.column(name) for block in blocks]).tolist()


def write_predictions(model, source, path):
    with prediction_writer(path) as writer:
        for block in read_blocks(source, model, rows=7):
            writer.write(prediction_table(block, model.label_names, model.predict_all(block), scores=True))


@pytest.mark.parametrize(
    "estimator", [RidgeClassifier(), OneVsRestClassifier(LogisticRegression(C=100)), ExtraTreesClassifier(10)]
)
def test_any_scikit_learn_estimator_learns_a_tag_from_text(estimator):
    new = tickets(30, seed=1).set_axis(range(100, 130))
    found = fit_model(read_dataset(FRAME, "tags"), estimator).predict(new.drop(columns="tags"), scores=True)
    assert list(found) == ["id", "labels", "review", "score_billing", "score_bug", "score_sécurité"]
    assert found.id.tolist() == new.id.tolist() and found.index.equals(new.index)
    assert ["bug" in tags for tags in found.labels] == new.text.str.contains("crashes").tolist()


def test_columns_match_by_name_and_a_missing_one_is_named(model):
    shuffled = FRAME.iloc[:, ::-1].rename(columns=str.title).assign(extra=1)
    np.testing.assert_array_equal(model.predict_all(shuffled).scores, model.predict_all(FRAME).scores)
    assert len(model.predict(FRAME.assign(channel="pigeon"))) == 80
    assert model.predict(FRAME.drop(columns="id")).row.tolist()[:2] == ["1", "2"]
    with pytest.raises(UserError, match="lacks a column that the model needs: 'amount'"):
        model.predict(FRAME.drop(columns="amount"))


def test_a_file_saved_another_way_gives_the_same_features_in_any_blocks(model, write):
    path = write(FRAME.to_csv(sep=";", decimal=",", date_format="%m/%d/%Y"), encoding="utf-16")
    blocks = pickle.loads(pickle.dumps(list(read_blocks(path, model, rows=3))))
    assert [block.start for block in blocks[:3]] == [0, 3, 6]
    X = np.vstack([dense(model.transform(block)) for block in blocks])
    np.testing.assert_array_equal(X, dense(model.transform(FRAME)))


def test_a_late_row_settles_the_rows_of_the_first_block(write):
    model = fitted(write("x,day,tags\n1.5,2024-01-01,a\n2,2024-02-01,b\n"))
    path = write("x;day\n" + "1.234;02/01/1970\n" * 9 + "2,5;13/01/1970\n", "new.csv")
    assert column_in_blocks(path, model, "x") == [1234] * 9 + [2.5]
    assert column_in_blocks(path, model, "day") == [86400] * 9 + [12 * 86400]


def test_the_training_file_settles_a_new_one_only_if_saved_alike(write):
    model = fitted(write("day;x;tags\n31/01/1970;1,5;a\n02/01/1970;2;b\n"))
    assert column_in_blocks(write("day;x\n02/01/1970;1.234\n", "alike.csv"), model, "x") == [1234]
    other = write("day,x\n02/01/1970,1\n", "other.csv")
    with pytest.raises(UserError, match="--date-order"):
        model.predict(other)
    assert column_in_blocks(other, model, "day", date_order="mdy") == [31 * 86400]


@pytest.mark.parametrize(
    "rows", ["so, so sad\t5\tk9\nglad\t\tk8\n", "so, so sad\tk9\nglad\tk8\n", "so, so sad\nglad\n"]
)
def test_a_model_of_a_file_without_a_header_reads_the_next_by_position(write, rows):
    model = fitted(
        write("I am so glad\t1\tk1\nI am so sad\t0,2\tk2\nso very glad\t1\tk3\n", "a.tsv"), "2", id=3
    )
    assert column_in_blocks(write(rows, "new.tsv"), model, "column1") == ["so, so sad", "glad"]


def test_one_column_of_text_keeps_its_commas(write):
    model = fitted(FRAME[["text", "tags"]])
    assert column_in_blocks(write("text\nwell, no\nyes, but\n"), model, "text") == ["well, no", "yes, but"]


def test_a_json_member_is_missing_only_if_no_record_has_it(write):
    model = fitted(pd.DataFrame({"x": [1.5, 2], "y": [2.5, 1], "tags": ["a", "b"]}))
    early = '{"x": 1}\n' * 5
    assert column_in_blocks(write(early + '{"y": 7}', "a.jsonl"), model, "y")[-1] == 7
    with pytest.raises(UserError, match="needs: 'y'"):
        model.predict(write(early, "b.jsonl"))
    assert model.predict(np.array([[1.5, 2.5], [2, 1]])).labels.tolist() == [["a"], ["b"]]


def test_unseen_tags_count_as_misses(model):
    data = read_dataset(FRAME.assign(tags="brand new"), like=model)
    found = model.predict_all(data)
    assert found.labels.shape == data.Y.shape == (80, 4) and not found.labels[:, 3].any()
    assert (found.scores[:, 3] < found.scores[:, :3].min(axis=1)).all()


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.jsonl", "p.parquet"])
@pytest.mark.parametrize("rows", [0, 20])
def test_every_output_format_holds_the_same_predictions(model, tmp_path, name, rows):
    path, expected = tmp_path / name, model.predict(FRAME[:rows], scores=True)
    write_predictions(model, FRAME[:rows], path)
    if name == "p.jsonl":
        found = pd.DataFrame(map(json.loads, path.read_bytes().splitlines()), columns=expected.columns)
    elif name == "p.parquet":
        found = pd.read_parquet(path)
    else:
        found = pd.read_csv(
            path, sep="\t" if "tsv" in name else ",", dtype={"id": str}, keep_default_na=False
        )
        found["labels"] = [tags.split("|") if tags else [] for tags in found.labels]
    assert (list(found), found.id.tolist()) == (list(expected), expected.id.tolist())
    assert list(map(list, found.labels)) == expected.labels.tolist()
    assert found.review.tolist() == expected.review.tolist()
    np.testing.assert_allclose(found.score_bug.astype(float), expected.score_bug)


def test_formulas_stay_text_and_other_ids_come_out_as_they_went_in(tmp_path):
    ids = ["=1+1", "@SUM(A1)", " -2+3", "-5", "007", 'a,"b"\nc', "NA"]
    frame = pd.DataFrame({"=key": ids, "x": [9, 0, 0, 0, 0, 0, 0], "tags": ["+cmd"] + ["b"] * 6})
    write_predictions(fitted(frame, id="=key"), frame, tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert (
        [row[0] for row in rows]
        == ["'=1+1", "'@SUM(A1)", "' -2+3", *ids[3:]]
        == [*map(spreadsheet_safe, ids)]
    )
    assert (header[0], rows[0][1]) == ("'=key", "'+cmd")


def test_a_failed_run_leaves_the_old_output_and_nothing_else(model, write, tmp_path):
    bad = write(FRAME.to_csv(index=False) + "999,late row,chat,lots,,,\n")
    old = write("precious", "p.csv")
    with pytest.raises(UserError, match="line 82, column 'amount'"):
        write_predictions(model, bad, old)
    assert old.read_text() == "precious" and set(tmp_path.iterdir()) == {bad, old}


def test_output_goes_to_a_url(model):
    write_predictions(model, FRAME, "memory://out/p.csv")
    assert fsspec.filesystem("memory").find("/out") == ["/out/p.csv"]
    assert len(pd.read_csv("memory://out/p.csv")) == 80
    assert display_name("memory://me:secret@out/p.csv?token=1") == "memory://out/p.csv"


def test_no_output_may_overwrite_an_input(write, tmp_path):
    source = write("x")
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for out in (source, tmp_path / "link.csv", tmp_path / "hard.csv", f"file://{tmp_path}/./data.csv"):
        with pytest.raises(UserError, match="would change the input"):
            check_output(out, FRAME, source)
    with pytest.raises(UserError, match="would change the input"):
        check_output(tmp_path / "p.parquet", tmp_path)
    check_output(tmp_path / "new" / "p.csv", source)


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.csv", "feature0\n", "1.5" + " " * 50 + "\n"),
        ("a.jsonl", "", '{"feature0": 1.5}\n'),
        ("a.arff", "@relation r\n@attribute feature0 real\n@data\n", "1.5" + " " * 200 + "\n"),
        ("a.svm", "", "1 0:1.5" + " " * 200 + "\n"),
    ],
    ids=["csv", "jsonl", "arff", "libsvm"],
)
def test_memory_does_not_grow_with_the_file(write, name, head, row):
    model = fitted(pd.DataFrame({"feature0": [1.5, 2], "tags": ["a", "b"]}))
    peaks = []
    for count in (12_000, 36_000):
        path = write(head + row * count, name)
        tracemalloc.start()
        assert sum(map(len, read_blocks(path, model, {"encoding": "utf-8"}, rows=2000))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_frame_has_the_doubt_only_if_it_is_asked_for(model):
    plain, found = model.predict(FRAME, scores=True), model.predict(FRAME, scores=True, doubt=True)
    assert list(found) == [*plain, "doubt"]
    np.testing.assert_allclose(found["doubt"], model.predict_all(FRAME).doubt)
