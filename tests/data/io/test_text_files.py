"""Encodings, fastText's lines, and rows that are easy to lose."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

from labelweave import UserError, read_dataset
from labelweave.core.arrays import dense
from labelweave.data.io.blocks import read_blocks
from labelweave.data.model import fit_model


def fitted(source, labels=None):
    return fit_model(read_dataset(source, labels), RidgeClassifier())


def numbered_texts(source, model):
    blocks = read_blocks(source, model, rows=2)
    return [pair for block in blocks for pair in zip(block.ids, block.features.column("text"), strict=True)]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1254", "Siparişim hâlâ gelmedi ve kargo bilgisi yanlış görünüyor"),
        ("cp932", "注文した商品がまだ届いていません"),
        ("cp1250", "Zamówienie nie dotarło i proszę o zwrot pieniędzy"),
        ("cp1251", "Заказ до сих пор не пришёл"),
        ("cp1252", "Ma commande n’est pas arrivée à Besançon"),
        ("gbk", "我的订单还没有送到请尽快处理"),
        ("cp949", "주문한 상품이 아직 도착하지 않았습니다"),
    ],
)
def test_code_pages_are_recognised(write, encoding, text):
    path = write("text,tags\n" + "".join(f"{text} {n},{'ab'[n % 2]}\n" for n in range(20)), encoding=encoding)
    assert read_dataset(path, "tags").column("text")[0] == f"{text} 0"


@pytest.mark.parametrize("row", ["Größe ändern für alle,a\n", "just some plain words,a\n"])
def test_utf8_with_a_bad_byte_is_refused_at_its_line(write, row):
    content = f"text,tags\nsee the café,b\n{row * 50}".encode() + b"caf\xe9 is closed,b\n" + row.encode()
    with pytest.raises(UserError, match=r"not utf-8 text throughout: see line 53\..*--encoding"):
        read_dataset(write(content), "tags")


def test_fasttext_lines_train_and_plain_lines_are_predicted(write):
    lines = 'no label here\n__label__a,b __label__c# one, "two" three\n\nat the end __label__c#\r\n'
    data = read_dataset(write(lines, "a.train"))
    assert (data.label_names, data.Y.tolist()) == (["a,b", "c#"], [[0, 0], [1, 1], [0, 1]])
    assert data.column("text").tolist() == ["no label here", 'one, "two" three', "at the end"]
    assert data.row_numbers.tolist() == [1, 2, 4]
    model = fit_model(data, RidgeClassifier())
    plain = write('"so", then\n\nlast\tone\n', "new.txt")
    assert numbered_texts(plain, model) == [("1", '"so", then'), ("2", ""), ("3", "last\tone")]
    assert numbered_texts(write("text,x\nhello,1\n", "new.csv"), model) == [("1", "hello")]


@pytest.fixture
def text_model(write):
    return fitted(write("text,tags\nabout a bug,a\nabout the login,b\n", "train.csv"), "tags")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('\ntext\n\none\n""\n \ntwo\n\n\n', ["", "one", "", "", "two"]),
        ("Title,\n,\ntext,x\none,1\n,\ntwo,2\n,\n", ["one", "", "two"]),
        ("text,x\r\r\none,1\r\r\ntwo,2\r\r\n", ["one", "two"]),
    ],
)
def test_a_blank_row_keeps_its_place_in_predictions(write, text_model, content, expected):
    assert numbered_texts(write(content), text_model) == [(str(n), t) for n, t in enumerate(expected, 1)]


def test_a_blank_row_of_a_sheet_keeps_its_place_unless_rows_have_ids(tmp_path, text_model):
    frame = pd.DataFrame({"id": [7, None, None, None, 9], "text": ["one", None, None, None, "two"]})
    frame.to_excel(tmp_path / "ids.xlsx", index=False)
    frame[["text"]].to_excel(tmp_path / "plain.xlsx", index=False)
    assert numbered_texts(tmp_path / "ids.xlsx", text_model) == [("7", "one"), ("9", "two")]
    assert numbered_texts(tmp_path / "plain.xlsx", text_model)[3:] == [("4", ""), ("5", "two")]


@pytest.mark.parametrize("delimiter", "\t,;")
def test_rows_between_two_stray_quotes_are_not_swallowed(write, delimiter):
    texts = ["all is well", '"cannot sign in', "so it goes", "so it stays", 'my screen is 24"', "the end"]
    content = "id,text,tags\n" + "".join(f"{n},{text},a\n" for n, text in enumerate(texts))
    with pytest.raises(UserError, match="line 3: a quote opens a cell that runs to line 6"):
        read_dataset(write(content.replace(",", delimiter)), "tags")


def test_a_letter_with_a_comma_on_each_line_is_one_cell(write):
    letter = "Well, it broke\n" * 9 + "Thanks"
    assert read_dataset(write(f'text,tags\n"{letter}",a\nfine,b\n'), "tags").column("text")[0] == letter


def test_an_absent_repeat_of_a_column_is_blank(write):
    model = fitted(write("x,Part,Part,Part,tags\n1.5,api,web,app,a\n2.5,web,,,b\n"), "tags")
    less, full = write("x,part\n1.5,web\n", "less.csv"), write("x,Part,Part,Part\n1.5,web,,\n", "full.csv")
    np.testing.assert_array_equal(dense(model.transform(less)), dense(model.transform(full)))
    with pytest.raises(UserError, match="needs: 'Part'"):
        model.predict(write("x\n1.5\n", "none.csv"))


def test_an_absent_key_is_a_gap_only_if_training_rows_lacked_it_too(write):
    rows = '{"x": 1.5, "y": 1.5, "user": {"age": 30}, "tags": "a"}\n{"x": 2.5, "y": 0.5, "tags": "b"}\n'
    model = fitted(write(rows, "train.jsonl"), "tags")
    (block,) = read_blocks(write('{"x": 4, "y": 5}', "new.jsonl"), model)
    np.testing.assert_array_equal(block.features.values, [[4, 5, np.nan]])
    with pytest.raises(UserError, match=r"a column that the model needs: 'y'\."):
        model.predict(write('{"x": 4}', "new.jsonl"))
    with pytest.raises(UserError, match=r"needs: 'user\.age'"):
        model.predict(write("x,y\n4,5\n"))
