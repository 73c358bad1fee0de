"""A column for each label: 0 and 1, yes and no, a mark and blanks, or scores."""

import re
from dataclasses import replace

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.data.labels.matrix import ParsedLabels, as_flags, row_counts
from labelweave.data.labels.source import LabelSource
from labelweave.data.labels.states import BLANK, MINUS_ONE, OFF, ON, OTHER, STATES, score_of
from labelweave.data.schema.cells import as_text, distinct
from labelweave.data.schema.names import fold

_FORM = "a column for each label"
_NOT_A_STATE = (
    "is not 0 or 1, true or false, yes or no, a mark, or a score from 0 to 1. "
    "For counts or ratings, say with --label-cutoff from which value a label is on."
)
_GAP = "is in a column of explicit 0s and 1s, so it may mean 'no' or 'not labelled yet'."


def read(source: LabelSource) -> ParsedLabels | None:
    if not source.may_be_label_columns:
        return None
    table, positions = source.table, source.positions
    if (labels := _from_matrix(source)) is not None:
        return labels
    states = _states(source)
    if not (states == OTHER).any():
        is_empty = (states == BLANK).all() and not source.known
        return None if is_empty or _marks_are_tags(source, states) else _from_states(source, states, _FORM)
    graded = _graded(source, states)
    # A few odd cells among 0s and 1s are mistakes. In one column, they may be the rarer tags.
    odd = graded == OTHER
    most_odd = 0.5 if len(positions) > 1 else 0.1 if (graded != states).any() else 0
    if odd.sum() >= most_odd * np.sum(states != BLANK) and not (source.known or _are_ratings(source)):
        return None
    for row, column in np.argwhere(odd)[:1]:
        raise table.error(row, positions[column], _NOT_A_STATE)
    return _from_states(source, graded, f"a column of scores for each label, {source.cutoff_rule}")


def _from_matrix(source: LabelSource) -> ParsedLabels | None:
    """ARFF's attributes of 0 and 1, or of no and yes, read without making a sparse file dense."""
    table, positions = source.table, source.positions
    declared = {tuple(table.levels.get(position, ("0", "1"))) for position in positions}
    is_binary = all([STATES.get(fold(level)) for level in levels] == [OFF, ON] for levels in declared)
    if not is_binary or not table.cells.keys().isdisjoint(positions):
        return None
    values = sparse.csr_array(table.numbers(positions))
    on, gaps = as_flags(values == 1), as_flags(values != values)
    # Other numbers are scores, and gaps in a file without a single 0 mean no.
    if on.nnz + gaps.nnz < values.nnz or (gaps.nnz and values.nnz == len(table) * len(positions)):
        return None
    return _labels(source, on, row_counts(gaps) == len(positions), gaps, gaps, _FORM, "columns")


def _marks_are_tags(source: LabelSource, states: Array) -> bool:
    """Whether a lone column has different marks for yes, such as x and y, and none for no."""
    if len(source.positions) > 1 or source.known or source.are_members or (states == OFF).any():
        return False
    marks = [mark for mark in map(fold, source.cells) if STATES.get(mark) == ON]
    # 1 and 1.0 are one mark, and so is a tick with and without its emoji selector.
    return len({re.sub(r".*1.*", "1", mark).rstrip("\ufe0f") for mark in marks}) > 1


def _states(source: LabelSource) -> Array:
    table, positions = source.table, source.positions
    states = np.empty((len(table), len(positions)), np.uint8)
    for column, position in enumerate(positions):
        cells, codes = distinct(as_text(table.column(position)))
        # A column may be marked with its own name.
        meanings = {fold(table.names[position]): ON, **STATES} if len(positions) > 1 else STATES
        states[:, column] = np.array([meanings.get(fold(cell), OTHER) for cell in cells], np.uint8)[codes]
    return states


def _graded(source: LabelSource, states: Array) -> Array:
    """The states, with every score turned on or off."""
    scores = np.array([score_of(cell) for cell in source.cells], float)
    is_score = (scores >= 0) & (scores <= 1) if source.options.label_cutoff is None else ~np.isnan(scores)
    if len(source.positions) == 1 and not source.known and source.options.decimal != "comma":
        is_score &= ["," not in cell for cell in source.cells]  # 0,5 is two label numbers.
    by_cell = np.where(is_score, np.where(scores >= source.cutoff, ON, OFF), OTHER).astype(np.uint8)
    graded = by_cell[source.codes.T]
    return np.where((graded == OTHER) | (states == MINUS_ONE), states, graded)


def _are_ratings(source: LabelSource) -> bool:
    """Columns of label numbers do not repeat a number within a row, as counts and ratings do."""
    if any(score_of(cell) is None for cell in source.cells):
        return False
    scores = np.sort(np.array([score_of(cell) for cell in source.cells], float)[source.codes], axis=0)
    return bool(np.mean((scores[1:] == scores[:-1]).any(axis=0)) > 0.2)


def _from_states(source: LabelSource, states: Array, form: str) -> ParsedLabels:
    has = np.bincount(states.ravel(), minlength=OTHER) > 0
    blank = states == BLANK
    # With only -1 and 1, -1 is no. A short later file may lack the 0s that the training file had.
    has_zeros = has[OFF] or source.usual_form == "columns"
    # An object leaves out the labels that it lacks, unless the user says that those are unknown.
    may_have_gaps = not source.are_members or source.options.blank_labels == "unknown"
    gaps = blank & ((has_zeros or has[MINUS_ONE]) and may_have_gaps)
    unknown = as_flags(gaps | ((states == MINUS_ONE) & has_zeros))
    style = "columns" if has_zeros else "marks"
    return _labels(source, as_flags(states == ON), blank.all(axis=1), unknown, as_flags(gaps), form, style)


def _labels(
    source: LabelSource, on: Matrix, blank: Array, unknown: Matrix, gaps: Matrix, form: str, style: str
) -> ParsedLabels:
    """`gaps` are the `unknown` cells that are empty, and so may instead mean no."""
    labels = ParsedLabels(on, source.column_labels, blank, form=form, style={"label_form": style})
    if not gaps.nnz:
        return replace(labels, unknown=unknown) if unknown.nnz else labels
    cause = source.table.error(row_counts(gaps).nonzero()[0][0], source.positions[gaps.indices[0]], _GAP)
    return replace(labels, unknown=unknown, unknown_cause=str(cause))
