"""From typed columns to the matrix that an estimator wants, with nothing learnt from other rows."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.errors import UserError
from labelweave.core.runner import Gathered, Handle, Runner, running
from labelweave.core.stored import stored
from labelweave.data.features.categorical import ColumnEncoder
from labelweave.data.features.scaling import Scaler
from labelweave.data.features.text import Counts, Vocabulary, count_terms, with_row_length
from labelweave.data.features.typed import Features

View = Literal["scaled", "tree", "raw", "plain"]

# How many terms the text of a table may become. Methods that take "scaled" or "tree" have costs that
# grow with the square of the width, or visit every column at every node.
_MOST_TERMS = {"raw": 250_000, "plain": 250_000, "scaled": 5000, "tree": 5000}
_WORD_SHARE = 0.6
_BLOCK_CHARACTERS = 1_000_000
_SECONDS_PER_CHARACTER = 3e-7
_SECONDS_PER_VALUE = 3e-8

# For each text column, its words and then its characters.
BlockCounts = list[Counts]


@stored("FeatureSteps")
class FeatureSteps:
    """Learns categories, means, scales and vocabularies from the training rows, and applies them.

    Parameters
    ----------
    view : {"scaled", "tree", "raw", "plain"}
        - "scaled": one-hot, gaps filled; dense columns standardised, sparse rows of unit length.
        - "tree": categories as codes, gaps as NaN, and 0/1 for whether a text holds a term.
        - "raw": one-hot and unscaled, with NaN in dense data. Beside text, the other columns are
          filled and scaled so that they neither drown it nor vanish.
        - "plain": one-hot and unscaled, with every gap NaN.
    """

    def __init__(self, view: View = "scaled") -> None:
        self.view = view

    @property
    def feature_names(self) -> list[str]:
        names = list(self.encoder.names)
        for k, vocabulary in enumerate(self.vocabularies):
            column, form = self.text_names[k // 2], "{}: …{}…" if k % 2 else "{}: {}"
            names += [form.format(column, term) for term in vocabulary.terms().to_pylist()]
        return names

    @property
    def categorical_features(self) -> list[int]:
        """The columns that hold codes of categories."""
        return np.flatnonzero(self.encoder.is_category).tolist() if self.view == "tree" else []

    def fit_transform(self, features: Features) -> Matrix:
        self.text_names = list(features.texts)
        with running() as runner:
            columns = replace(features, texts={})
            seconds = _SECONDS_PER_VALUE * stored_values(features.values)
            has_text = bool(features.texts)
            fitted = runner.submit(
                "prepare columns", _fit_columns, columns, self.view, has_text, seconds=seconds
            )
            self.vocabularies: list[Vocabulary] = []
            text = self._fit_text(features, runner) if has_text else None
            self.encoder, self.scaler, X = fitted.result()
            X = self._finish(X, text, runner)
        if not X.shape[1]:
            raise UserError("The training rows have nothing to learn from: no word or date varies usefully.")
        return X

    def transform(self, features: Features) -> Matrix:
        with running() as runner:
            arguments = replace(features, texts={}), self.encoder, self.scaler
            seconds = _SECONDS_PER_VALUE * stored_values(features.values)
            X = runner.submit("prepare columns", _transform_columns, *arguments, seconds=seconds)
            text = [
                runner.submit("weigh words", _count_and_weigh, texts, self.vocabularies, self.view, **about)
                for texts, about in _text_blocks(features)
            ]
            return self._finish(X.result(), Gathered(text) if text else None, runner)

    def _fit_text(self, features: Features, runner: Runner) -> Handle[list[Matrix]]:
        blocks = _text_blocks(features)
        counts = [runner.submit("count words", _count, texts, **about) for texts, about in blocks]
        seconds = sum(about["seconds"] for _, about in blocks) / 4
        learnt = runner.submit("choose words", _learn, Gathered(counts), self.view, seconds=seconds)
        weighed = [
            runner.submit("weigh words", _weigh, block, learnt, self.view, **about)
            for block, (_, about) in zip(counts, blocks, strict=True)
        ]
        self.vocabularies = learnt.result()
        return Gathered(weighed)

    def _finish(self, columns: Matrix, text: Handle[list[Matrix]] | None, runner: Runner) -> Matrix:
        if text is None:
            return _assemble(columns, [], self.view)
        return runner.submit("join features", _assemble, columns, text, self.view).result()


def _fit_columns(
    features: Features, view: View, has_text: bool
) -> tuple[ColumnEncoder, Scaler | None, Matrix]:
    fills_gaps = view == "scaled" or (view == "raw" and has_text)
    encoder = ColumnEncoder(one_hot=view != "tree", mark_gaps=fills_gaps).fit(features)
    X = encoder.transform(features)
    if view in ("tree", "plain") or not X.shape[1]:
        return encoder, None, X
    if has_text or encoder.is_too_wide:
        scaler = Scaler.beside_text(X, encoder.is_category, encoder.is_sparse)
    elif not encoder.is_sparse:
        if view == "raw":
            return encoder, None, X
        scaler = Scaler.standardising(X)
    elif view == "raw" or sparse.issparse(features.values):
        scaler = Scaler.filling(X)
    else:
        scaler = Scaler.by_largest(X)
    return encoder, scaler, scaler.transform(X)


def _transform_columns(features: Features, encoder: ColumnEncoder, scaler: Scaler | None) -> Matrix:
    X = encoder.transform(features)
    return X if scaler is None else scaler.transform(X)


def _text_blocks(features: Features) -> list[tuple[list[Array], dict[str, Any]]]:
    """Runs of rows with about as much text in each, and the name and cost of a task on them."""
    if not features.texts:
        return []
    lengths = sum(np.fromiter(map(len, texts), int, len(texts)) for texts in features.texts.values())
    ends = np.cumsum(lengths)
    total = int(np.sum(lengths))
    count = total // _BLOCK_CHARACTERS + 1
    cuts = sorted(set(np.searchsorted(ends, np.arange(1, count) * total / count).tolist()) - {0})
    return [
        (
            [texts[first:last] for texts in features.texts.values()],
            {"detail": f"rows {first + 1}-{last}", "seconds": _SECONDS_PER_CHARACTER * total / count},
        )
        for first, last in pairwise([0, *cuts, len(features)])
    ]


def _count(texts: list[Array]) -> BlockCounts:
    return [counts for column in texts for counts in count_terms(column)]


def _learn(blocks: list[BlockCounts], view: View) -> list[Vocabulary]:
    most = 2 * _MOST_TERMS[view] // len(blocks[0])
    vocabularies = []
    for k in range(0, len(blocks[0]), 2):
        words = Vocabulary.learn([block[k] for block in blocks], int(_WORD_SHARE * most))
        vocabularies += [words, Vocabulary.learn([block[k + 1] for block in blocks], most - len(words))]
    return vocabularies


def _weigh(block: BlockCounts, vocabularies: list[Vocabulary], view: View) -> Matrix:
    pairs = zip(vocabularies, block, strict=True)
    if view == "tree":
        parts = [vocabulary.select(counts).sign().astype(float) for vocabulary, counts in pairs]
    else:
        parts = [vocabulary.weigh(counts, len(block) ** -0.5) for vocabulary, counts in pairs]
    return sparse.hstack(parts, format="csr")


def _count_and_weigh(texts: list[Array], vocabularies: list[Vocabulary], view: View) -> Matrix:
    return _weigh(_count(texts), vocabularies, view)


def _assemble(columns: Matrix, text_blocks: list[Matrix], view: View) -> Matrix:
    X = columns
    if text_blocks:
        X = sparse.vstack(text_blocks, format="csr")
        if columns.shape[1]:
            X = sparse.hstack([sparse.csr_array(columns), X], format="csr")
    if not sparse.issparse(X):
        return X
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    return with_row_length(X, 1) if view == "scaled" else X
