"""Builds the label matrix from the tags, scores or votes that a reader found in each distinct cell."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.labels.matrix import ParsedLabels, as_flags, indicator
from labelweave.data.labels.source import LabelSource
from labelweave.data.labels.splitting import tidy, tidy_rows
from labelweave.data.schema.names import fold, listing, natural_order


def from_tags(
    source: LabelSource,
    tags: Sequence[Iterable[str] | None],
    form: str,
    declared: Iterable[str] = (),
    codes: Array | None = None,
) -> ParsedLabels:
    """Labels from the tags of each of `source.cells`, or of the cells that `codes` index. None is blank."""
    codes = source.codes if codes is None else codes
    rows = tidy_rows(cell or () for cell in tags)
    if source.numbered:
        rows = _named(source, rows, codes)
    declared = source.numbered or [*source.table.declared_tags, *filter(None, map(tidy, declared))]
    spellings = _spellings(rows, np.bincount(codes.ravel(), minlength=len(rows)), declared)
    if not source.numbered:
        spellings = dict(sorted(spellings.items(), key=lambda item: natural_order(item[0])))
    if len(spellings) > limits.LABELS:
        raise UserError(
            f"{source.table.source} has {len(spellings):,} labels, and the limit is {limits.LABELS:,}."
        )
    column_of = {tag: column for column, forms in enumerate(spellings.values()) for tag in forms}
    by_cell = indicator([[column_of[tag] for tag in row] for row in rows], len(spellings))
    # The commonest spelling names the label.
    names = [min(forms, key=lambda tag: (-forms[tag], tag.swapcase())) for forms in spellings.values()]
    merged = [" = ".join(sorted(forms)) for forms in spellings.values() if len(forms) > 1]
    return ParsedLabels(
        _by_row(by_cell, codes),
        [unicodedata.normalize("NFC", name) for name in names],
        form=form,
        blank=np.logical_and.reduce(np.array([cell is None for cell in tags])[codes]),
        notes=[f"Tags that differ only in case are one tag: {listing(merged)}."] if merged else [],
    )


def from_scores(source: LabelSource, scores: Sequence[dict[str, float] | None], form: str) -> ParsedLabels:
    """Labels from the scores in each of `source.cells`. NaN is unknown, and so is -1 if 0 also occurs."""
    values = {value for cell in scores for value in (cell or {}).values()}
    if source.options.label_cutoff is None:
        for code, cell in enumerate(scores):
            if cell and any(value > 1 or (value < 0 and value != -1) for value in cell.values()):
                raise source.error(code, OUT_OF_RANGE)
    on = [cell and [name for name, value in cell.items() if value >= source.cutoff] for cell in scores]
    is_graded = any(value not in (-1, 0, 1) and not np.isnan(value) for value in values)
    form = f"{form}, {source.cutoff_rule}" if is_graded else form
    labels = from_tags(source, on, form, dict.fromkeys(name for cell in scores for name in cell or ()))

    minus_is_unknown = 0 in values or is_graded
    column_of = {fold(name): column for column, name in enumerate(labels.names)}
    column_of |= {str(column): column for column in range(len(source.numbered))}
    unknown = [
        [
            column_of[fold(tidy(name))]
            for name, value in (cell or {}).items()
            if tidy(name) and (np.isnan(value) or (value == -1 and minus_is_unknown))
        ]
        for cell in scores
    ]
    return with_unknown(source, labels, indicator(unknown, len(labels.names)))


def from_votes(
    source: LabelSource, votes: Sequence[list[list[str]]], form: str, codes: Array | None = None
) -> ParsedLabels:
    """Labels by a vote over each annotator's tags in a cell. A cell with no annotator is blank."""
    tags = []
    for answers in votes:
        counts = Counter(tag for answer in answers for tag in set(answer))
        tags.append([t for t, n in counts.items() if n / len(answers) >= source.cutoff] if answers else None)
    if any(len(answers) > 1 for answers in votes):
        form = f"{form}, by the share of annotators, {source.cutoff_rule}"
    return from_tags(source, tags, form, codes=codes)


OUT_OF_RANGE = "has a score outside 0 to 1. Say with --label-cutoff from which value a label is on."


def with_unknown(source: LabelSource, labels: ParsedLabels, by_cell: sparse.csr_array) -> ParsedLabels:
    """`by_cell` marks the labels that each of `source.cells` leaves unknown."""
    if not by_cell.nnz:
        return labels
    return replace(labels, unknown=as_flags(_by_row(by_cell, source.codes) > labels.matrix))


def _by_row(by_cell: sparse.csr_array, codes: Array) -> sparse.csr_array:
    flags = by_cell[codes[0]]
    for more in codes[1:]:
        flags = as_flags(flags + by_cell[more])
    return flags


def _named(source: LabelSource, rows: list[list[str]], codes: Array) -> list[list[str]]:
    numbered = source.numbered
    name_of = {**{name: name for name in numbered}, **{str(i): name for i, name in enumerate(numbered)}}
    for code in (code for code, tags in enumerate(rows) if not all(tag in name_of for tag in tags)):
        row, column = np.argwhere(code == codes.T)[0]
        cause = f"is not among the label numbers 0 to {len(numbered) - 1}."
        raise source.table.error(row, source.positions[column], cause)
    return [[name_of[tag] for tag in tags] for tags in rows]


def _spellings(rows: list[list[str]], repeats: Array, declared: Sequence[str]) -> dict[str, Counter[str]]:
    """For each tag, how often it is written in each way."""
    uses = Counter(dict.fromkeys(declared, 0))
    for tags, count in zip(rows, repeats.tolist(), strict=True):
        for tag in tags:
            uses[tag] += count
    spellings: dict[str, Counter[str]] = {}
    for tag, count in uses.items():
        spellings.setdefault(fold(tag), Counter())[tag] = count
    return spellings
