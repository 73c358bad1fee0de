"""Encodings, fastText's lines, and rows that are easy to lose."""

import pytest
from sklearn.linear_model import RidgeClassifier

from labelweave import UserError, read_dataset
from labelweave.data.blocks import read_blocks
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
