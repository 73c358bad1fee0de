"""Inputs with many labels, as TF-IDF matrices that every method is given alike."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import harness, text_data

_WORDS_OF_A_LABEL, _WORDS_OF_A_TOPIC, _LABELS_IN_A_TOPIC = 8, 60, 25
_TEST_ROWS, _DELICIOUS_TRAINING_ROWS = 10_000, 12_920


class Split(NamedTuple):
    X: Any
    Y: Any
    test_X: Any
    test_Y: Any


def documents(rows: int, labels: int, seed: int = 0) -> tuple[Any, Any]:
    """Word counts and labels. Both fall off as power laws, and a row's labels tend to share a topic.

    About an eighth of a row's 70 words are particular to its labels, a fifth to their topics, and the rest
    are noise. All come from one vocabulary, so a word has several senses.
    """
    rng = np.random.default_rng(seed)
    vocabulary, topics = 30_000 + 2 * labels, -(-labels // _LABELS_IN_A_TOPIC)

    def power_law(size: int, count: int, offset: float) -> np.ndarray:
        chances = 1 / (np.arange(count) + offset)
        return rng.choice(count, size, p=chances / chances.sum())

    # Label c is in topic c mod `topics`, so each topic has common labels and rare ones.
    first = power_law(rows, labels, labels / 200)
    owner = np.repeat(np.arange(rows), rng.poisson(3, rows))
    related = (first[owner] % topics + topics * power_law(len(owner), _LABELS_IN_A_TOPIC, 1)) % labels
    further = np.where(rng.random(len(owner)) < 0.7, related, power_law(len(owner), labels, labels / 200))
    Y = _counts(np.append(np.arange(rows), owner), np.append(first, further), (rows, labels))
    Y.data[:] = 1

    row, label = Y.nonzero()
    word_rows = [np.repeat(np.arange(rows), rng.poisson(47, rows))]
    words = [power_law(len(word_rows[0]), vocabulary, 3)]
    for owners, count, size, mean in (
        (label, labels, _WORDS_OF_A_LABEL, 2.2),
        (label % topics, topics, _WORDS_OF_A_TOPIC, 3.6),
    ):
        own_words = power_law(count * size, vocabulary, vocabulary / 50).reshape(count, size)
        cells = np.repeat(np.arange(len(row)), rng.poisson(mean * rng.exponential(size=len(row))))
        word_rows.append(row[cells])
        words.append(own_words[owners[cells], power_law(len(cells), size, 2)])
    return _counts(np.concatenate(word_rows), np.concatenate(words), (rows, vocabulary)), Y.astype(np.uint8)


def load(name: str) -> Split:
    """`name` is cooking, delicious, or ROWSxLABELS for made-up documents."""
    if name == "cooking":
        return _cooking()
    if name == "delicious":
        (X, Y), rows = harness.load(name), _DELICIOUS_TRAINING_ROWS
    else:
        rows, labels = map(int, name.split("x"))
        X, Y = documents(rows + _TEST_ROWS, labels)
    weighting = TfidfTransformer(sublinear_tf=True).fit(X[:rows])
    X, Y = sparse.csr_array(weighting.transform(X)), sparse.csr_array(Y)
    return Split(X[:rows], Y[:rows], X[rows:], Y[rows:])


def _cooking() -> Split:
    import pandas as pd

    from labelweave import read_dataset
    from labelweave.core.encoders.matrix import without_texts
    from labelweave.data.model import prepare_features

    data = text_data.load("cooking")
    frame = pd.DataFrame({"text": np.append(data.train, data.test), "tags": "any"})
    dataset, rows = read_dataset(frame, labels="tags", types={"text": "text"}), len(data.train)
    steps, X = prepare_features(dataset.take(slice(rows)), "raw")
    test_X = steps.transform(dataset.take(slice(rows, None)).features)
    return Split(*map(sparse.csr_array, (without_texts(X), data.Y, without_texts(test_X), data.test_Y)))


def _counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), shape=shape)
