"""A column for each label: 0 and 1, yes and no, a mark and blanks, or scores."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, dense
from labelweave.data.labels.matrix import Labels, Unknown, as_flags
from labelweave.data.labels.source import LabelSource
from labelweave.data.labels.states import BLANK, MINUS_ONE, OFF, ON, OTHER, STATES, score_of
from labelweave.data.schema.cells import as_text, distinct
from labelweave.data.schema.names import fold

_FORM = "a column for each label"
_NOT_A_STATE = (
    "is not 0 or 1, true or false, yes or no, a mark, or a score from 0 to 1. "
    "For counts or ratings, say with --label-cutoff from which value a label is on."
)


def read(source: LabelSource) -> Labels | None:
    if not source.may_be_label_columns:
        return None
    table, positions = source.table, source.positions
    if all(table.levels.get(position) == ["0", "1"] for position in positions):
        values = table.numbers(positions)
        if not np.isnan(values.data if sparse.issparse(values) else values).any():
            return Labels(as_flags(values), source.column_labels, _FORM, style={"label_form": "columns"})
        return _from_states(source, np.nan_to_num(dense(values), nan=BLANK).astype(np.uint8), _FORM)
    states = _states(source)
    if not (states == OTHER).any():
        is_empty = (states == BLANK).all() and not source.known
        return None if is_empty else _from_states(source, states, _FORM)
    graded = _graded(source, states)
    # A few odd cells among 0s and 1s are mistakes. In one column, they may be the rarer tags.
    odd = graded == OTHER
    most_odd = 0.5 if len(positions) > 1 else 0.1 if (graded != states).any() else 0
    if odd.sum() >= most_odd * np.sum(states != BLANK) and not (source.known or _are_ratings(source)):
        return None
    for row, column in np.argwhere(odd)[:1]:
        raise table.error(row, positions[column], _NOT_A_STATE)
    return _from_states(source, graded, f"a column of scores for each label, {source.cutoff_rule}")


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


def _from_states(source: LabelSource, states: Array, form: str) -> Labels:
    has = np.bincount(states.ravel(), minlength=OTHER) > 0
    blank = states == BLANK
    # With only -1 and 1, -1 is no. A short later file may lack the 0s that the training file had.
    has_zeros = has[OFF] or source.usual_form == "columns"
    unknown = (states == MINUS_ONE) & has_zeros
    if (has_zeros or has[MINUS_ONE]) and not source.are_members:
        unknown |= blank
    style = {"label_form": "columns" if has_zeros else "marks"}
    found = None
    for row, column in np.argwhere(unknown)[:1]:
        cause = "is in a column of explicit 0s and 1s, so it may mean 'no' or 'not labelled yet'."
        found = Unknown(as_flags(unknown), str(source.table.error(row, source.positions[column], cause)))
    return Labels(as_flags(states == ON), source.column_labels, form, blank.all(axis=1), found, style=style)
