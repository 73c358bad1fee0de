"""The text data sets of the benchmark, with their standard test rows."""

import csv
import gzip
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.harness import data_file

_GOEMOTIONS_TRAINING_ROWS, _GOEMOTIONS_TEST_ROWS, _COOKING_TEST_ROWS = 43_410, 5427, 3000


@dataclass(frozen=True)
class Texts:
    """Training and test rows. `names` has every label of the whole data set, in the order of the columns."""

    train: np.ndarray
    Y: np.ndarray
    test: np.ndarray
    test_Y: np.ndarray
    names: list[str]

    def sample(self, n: int | None, seed: int = 0) -> "Texts":
        rows = np.random.default_rng(seed).permutation(len(self.train))[:n] if n else slice(None)
        return replace(self, train=self.train[rows], Y=self.Y[rows])


@cache
def load(name: str) -> Texts:
    read = {"goemotions": _goemotions, "cooking": _cooking}.get(name, lambda: _table(name))
    texts, tags, train, test = read()
    binarizer = MultiLabelBinarizer()
    texts, Y = np.array(texts, dtype=object), binarizer.fit_transform(tags).astype(np.uint8)
    return Texts(texts[train], Y[train], texts[test], Y[test], binarizer.classes_.tolist())


def _table(name: str) -> tuple:
    table = pd.read_csv(data_file(f"text/{name}.csv.gz"), keep_default_na=False)
    tags = [cell.split("|") if cell else [] for cell in table["tags"]]
    is_training = (table["split"] == "train").to_numpy()
    return table["text"].tolist(), tags, is_training, ~is_training


def _goemotions() -> tuple:
    names = data_file("goemotions-labels.txt").read_text().split()
    with gzip.open(data_file("goemotions.tsv.gz"), "rt", encoding="utf-8", newline="") as stream:
        rows = list(csv.reader(stream, delimiter="\t"))
    tags = [[names[int(number)] for number in row[1].split(",")] for row in rows]
    return (
        [row[0] for row in rows],
        tags,
        slice(_GOEMOTIONS_TRAINING_ROWS),
        slice(-_GOEMOTIONS_TEST_ROWS, None),
    )


def _cooking() -> tuple:
    with gzip.open(data_file("text/cooking.txt.gz"), "rt", encoding="utf-8") as stream:
        rows = [line.split() for line in stream]
    tags = [[word.removeprefix("__label__") for word in row if word.startswith("__label__")] for row in rows]
    texts = [" ".join(word for word in row if not word.startswith("__label__")) for row in rows]
    return texts, tags, slice(-_COOKING_TEST_ROWS), slice(-_COOKING_TEST_ROWS, None)
