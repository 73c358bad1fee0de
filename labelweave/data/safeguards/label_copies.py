"""Finds columns that restate the labels, and leaves them out of the features.

A model that learnt from one would look perfect, and be useless on rows that have not been tagged yet.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import UserError
from labelweave.data.dataset import Dataset
from labelweave.data.features.text import count_words
from labelweave.data.features.typed import Features
from labelweave.data.safeguards.leaks import coinciding
from labelweave.data.schema.names import fold, listing, select
from labelweave.data.score_columns import SHORTLIST_COLUMNS, TOP_COLUMNS

_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 5
_NEARLY_ALL = 0.95
_OWN_OUTPUT, _COPY = "it comes from labelweave's own predictions", "it copies the labels"
# What a join or a second export adds to a column's name.
_SUFFIX = re.compile(r"(_[xy]|\.\d+| \(\d+\))$")
_BESIDE_OUTPUT = ("because", "doubtful", "doubt", *SHORTLIST_COLUMNS)
_NAMING_LABELS = ("labels", "doubtful", "because", "suggested")
_SHEET = {"suggested", "why"}


def without_label_copies(dataset: Dataset) -> Dataset:
    """The data set without such columns, and with a note on each. One that `--type` names stays."""
    layout = dataset.layout
    # These formats declare their features.
    if layout.style.get("format") in ("arff", "libsvm"):
        return dataset
    asked_for = select(list(layout.options.get("types", {})), layout.names, "--type", dataset.name)
    kept = {layout.names[position] for position in asked_for}
    sample = dataset.take(np.linspace(0, len(dataset) - 1, min(len(dataset), _SAMPLE_ROWS)).astype(int))
    reasons = dict.fromkeys(_restating(sample), _COPY) | dict.fromkeys(_own_output(sample), _OWN_OUTPUT)
    reasons = {name: reason for name, reason in reasons.items() if name not in kept}
    if not reasons:
        return dataset
    notes = [
        f"Not learning from {listing(name for name in reasons if reasons[name] == reason)}: {reason}."
        for reason in dict.fromkeys(reasons.values())
    ]
    notes.append("If such a column is known before a row is tagged, --type COLUMN=TYPE keeps it.")
    features = dataset.features.without(reasons)
    if not features.names and not features.texts:
        raise UserError(" ".join(["No column is left to learn from.", *notes]))
    kinds = ["ignored" if name in reasons else k for name, k in zip(layout.names, layout.kinds, strict=True)]
    return replace(
        dataset, layout=replace(layout, kinds=kinds), features=features, notes=[*dataset.notes, *notes]
    )


def _own_output(dataset: Dataset) -> Iterator[str]:
    """Columns that `predict` writes. Users have columns of these names too, so the content must fit."""
    features, labels = dataset.features, set(map(fold, dataset.label_names))
    kinds = dict(zip(features.names, features.kinds, strict=True)) | dict.fromkeys(features.texts, "text")
    stems = {name: _SUFFIX.sub("", fold(name)) for name in kinds}
    certain = {name for name in kinds if stems[name] == "review" and kinds[name] == "yes/no"}
    certain |= {name for name in kinds if stems[name].startswith("score_") and stems[name][6:] in labels}
    certain |= {name for name in kinds if stems[name] in (*TOP_COLUMNS, SHORTLIST_COLUMNS[0])}
    if set(stems.values()) >= _SHEET:
        certain |= {name for name in kinds if stems[name] in (*_SHEET, "confirmed", "correction", "row_key")}
    label_words = _words_of(dataset.label_names)
    for name, stem in stems.items():
        if name in certain or (certain and (stem in _BESIDE_OUTPUT or stem.startswith("score_"))):
            yield name
        elif stem == "doubt" and kinds[name] == "number":
            if _is_doubt(features.column(name)):
                yield name
        elif stem in _NAMING_LABELS and kinds[name] in ("text", "category"):
            starts = [re.split(r"[:|]", cell)[0] for cell in features.column(name) if cell]
            if starts and np.mean([_words_of([start]) <= label_words for start in starts]) > 0.5:
                yield name


def _is_doubt(values: Array) -> bool:
    """Whether the numbers are computed to many digits and never negative, as no one's rating would be."""
    values = values[~np.isnan(values)]
    return bool(len(values) and values.min() >= 0 and (values != values.round(4)).mean() > 0.5)


def _restating(dataset: Dataset) -> Iterator[str]:
    features, Y = dataset.features, dataset.labels.matrix.astype(float)
    for name in [*features.texts, *(features.names[column] for column in features.levels)]:
        words = count_words(features.column(name))
        present, terms = words.matrix.sign(), words.terms.to_pylist()
        if _names_the_labels(present, terms, dataset) or _codes_the_labels(present, Y):
            yield name
    # Each label is filed under one of its words, so that a column is compared with only a few.
    filed: dict[str, list[tuple[int, set[str]]]] = {}
    for label in np.flatnonzero(dataset.labels.counts()).tolist():
        if own := _words_of([dataset.label_names[label]]):
            filed.setdefault(min(own), []).append((label, own))
    for column, name in enumerate(features.names):
        own_words = _words_of([name])
        named = [label for word in own_words for label, own in filed.get(word, ()) if own <= own_words]
        if named and coinciding(sparse.csr_array(_is_set(features, column)[:, None]), Y[:, named]):
            yield name


def _names_the_labels(present: Matrix, terms: list[str], dataset: Dataset) -> bool:
    """Whether nearly every filled cell has no words but the names of its own row's labels."""
    number_of = {term: number for number, term in enumerate(terms)}
    names = count_words(np.array(dataset.label_names, dtype=object))
    named = sparse.coo_array(names.matrix)
    columns = np.array([number_of.get(term, -1) for term in names.terms.to_pylist()], dtype=int)[named.col]
    found = columns >= 0
    if len(set(columns[found])) < 2:
        return False
    shape = len(dataset.label_names), len(terms)
    words_of_label = sparse.csr_array((np.ones(found.sum()), (named.row[found], columns[found])), shape=shape)
    explained = (present * (dataset.labels.matrix @ words_of_label).sign()).sum(axis=1)
    counts = present.sum(axis=1)
    judged = (counts > 0) & (dataset.labels.matrix.sum(axis=1) > 0)
    return bool(judged.sum() >= _FEWEST_ROWS and (explained == counts)[judged].mean() >= _NEARLY_ALL)


def _codes_the_labels(present: Matrix, Y: Matrix) -> bool:
    """Whether nearly every word stands for one label, and some cells list several, as with "3|7"."""
    pairs = coinciding(present, Y)
    uses = present.sum(axis=0)[sorted({word for word, _ in pairs})]
    is_list = len({label for _, label in pairs}) > 2 and len(np.unique(present.sum(axis=1))) > 1
    return bool(is_list and uses.max() >= _FEWEST_ROWS and uses.sum() >= _NEARLY_ALL * present.sum())


def _is_set(features: Features, column: int) -> Array:
    if column in features.levels:
        return ~np.isin(features.column(features.names[column]), ("", "no", "0"))
    return np.nan_to_num(dense(features.values[:, [column]]).ravel()) >= 0.5


def _words_of(names: list[str]) -> set[str]:
    return set(re.findall(r"[^\W_]+", fold(" ".join(names))))
