"""Finding columns that give a label away, as one that is filled in after tagging does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from labelweave.core.arrays import Array, Matrix, blocks, dense
from labelweave.core.errors import quote_cell
from labelweave.data.dataset import Dataset
from labelweave.data.features.text import count_words
from labelweave.data.features.typed import Features
from labelweave.data.schema.names import listing

_SAMPLE_ROWS = 20_000
# With fewer rows on either side, one of many columns would match a label by chance.
_FEWEST_ROWS = 10
_LEAST_AGREEMENT = 0.98
_ROWS_PER_CATEGORY = 10
# Among many labels, a few have a word of their own in honest text, such as a product's name.
_MANY_LABELS, _SHARE_WITH_OWN_WORD = 200, 0.05
# Each partly unknown label takes a search of its own.
_MOST_PARTIAL_LABELS, _PARTIAL_SAMPLE_ROWS = 20, 2000

# A column's name, why it is suspect, and the position of the label.
_Finding = tuple[str, str, int | np.integer]


@dataclass(frozen=True)
class Leak:
    column: str
    reason: str
    labels: list[str]

    def __str__(self) -> str:
        return f"{self.column!r} gives away {listing(self.labels)}: {self.reason}"


def find_leaks(dataset: Dataset) -> list[Leak]:
    """The columns that, each alone, tell some label's rows from the others almost without error."""
    if len(dataset) > _SAMPLE_ROWS:
        dataset = dataset.take(np.linspace(0, len(dataset) - 1, _SAMPLE_ROWS).astype(int))
    leaks: dict[str, Leak] = {}
    for rows, judged in _labels_to_judge(dataset):
        Y = rows.labels.matrix[:, judged].astype(float)
        for search in (_in_categories, _in_numbers, _in_words):
            for column, reason, label in search(rows.features, Y):
                labels = leaks.setdefault(column, Leak(column, reason, [])).labels
                if (name := dataset.label_names[judged[label]]) not in labels:
                    labels.append(name)
    return sorted(leaks.values(), key=lambda leak: -len(leak.labels))


def _labels_to_judge(dataset: Dataset) -> Iterator[tuple[Dataset, Array]]:
    """Groups of labels, each with the rows on which they are known."""
    counts, known = dataset.labels.counts(), dataset.labels.known_counts()
    judged, complete = np.minimum(counts, known - counts) >= _FEWEST_ROWS, known == len(dataset)
    if (judged & complete).any():
        yield dataset, np.flatnonzero(judged & complete)
    partial = np.flatnonzero(judged & ~complete)
    for label in partial[np.argsort(-counts[partial], kind="stable")[:_MOST_PARTIAL_LABELS]]:
        rows = np.flatnonzero(~np.isnan(dense(dataset.truth[:, [label]]).ravel()))
        yield dataset.take(rows[:: -(-len(rows) // _PARTIAL_SAMPLE_ROWS)]), np.array([label])


def _in_categories(features: Features, Y: Matrix) -> Iterator[_Finding]:
    n, positives = Y.shape[0], Y.sum(axis=0)
    for column, levels in features.levels.items():
        if len(levels) * _ROWS_PER_CATEGORY > n or (len(levels) == 2 and sparse.issparse(features.values)):
            continue
        codes = np.nan_to_num(dense(features.values[:, [column]]).ravel(), nan=len(levels)).astype(int)
        members = sparse.csr_array((np.ones(n), (codes, np.arange(n))))
        on = dense(members @ Y)
        errors = np.minimum(on, members.sum(axis=1)[:, None] - on).sum(axis=0)
        for label in np.flatnonzero(errors <= (1 - _LEAST_AGREEMENT) * np.minimum(positives, n - positives)):
            yield features.names[column], "its value decides the label", label


def _in_numbers(features: Features, Y: Matrix) -> Iterator[_Finding]:
    if sparse.issparse(features.values):
        for column, label in coinciding(features.values != 0, Y):
            yield features.names[column], "it is set on the same rows as the label", label
        return
    n, positives = Y.shape[0], Y.sum(axis=0)
    numbers = np.setdiff1d(np.arange(len(features.names)), list(features.levels))
    for part in blocks(len(numbers), 200):
        # Gaps rank lowest, so a column that is filled only for one label is found too.
        ranks = rankdata(np.nan_to_num(features.values[:, numbers[part]], nan=-np.inf), axis=0)
        area = ((Y.T @ ranks).T - positives * (positives + 1) / 2) / (positives * (n - positives))
        for column, label in np.argwhere(np.abs(2 * area - 1) >= (1 + _LEAST_AGREEMENT) / 2):
            yield features.names[numbers[part][column]], "a cut-off in it decides the label", label


def _in_words(features: Features, Y: Matrix) -> Iterator[_Finding]:
    for name, texts in features.texts.items():
        words = count_words(texts)
        pairs = coinciding(words.matrix != 0, Y)
        if (
            Y.shape[1] > _MANY_LABELS
            and len({label for _, label in pairs}) < _SHARE_WITH_OWN_WORD * Y.shape[1]
        ):
            continue
        for term, label in pairs:
            yield name, f"words such as {quote_cell(words.terms[term].as_py())} come with the label", label


def coinciding(present: Matrix, Y: Matrix) -> list[tuple[int, int]]:
    """The columns and labels that are on in nearly the same rows."""
    both = sparse.coo_array(present.T.astype(float) @ Y)
    positives = Y.sum(axis=0)[both.col]
    errors = present.sum(axis=0)[both.row] + positives - 2 * both.data
    close = errors <= (1 - _LEAST_AGREEMENT) * np.minimum(positives, Y.shape[0] - positives)
    pairs: Array = np.column_stack([both.row, both.col])[close]
    return sorted(map(tuple, pairs.tolist()))
