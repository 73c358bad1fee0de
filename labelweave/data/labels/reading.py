"""Reads labels with the first reader that accepts them, then merges rows and applies --blank-labels."""

from dataclasses import replace

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.labels.matrix import ParsedLabels, row_counts
from labelweave.data.labels.merging import merge_rows
from labelweave.data.labels.readers import READERS
from labelweave.data.labels.source import LabelSource
from labelweave.data.schema.cells import SPREADSHEET_ERRORS, as_text, is_text, to_numpy, trimmed
from labelweave.data.schema.names import counted

_REMEDY = "Give --blank-labels no to read such cells as 'no', or --blank-labels skip to leave their rows out."
_MOST_SHOWN = 4


def read_labels(source: LabelSource) -> ParsedLabels:
    """The labels of a table. Those of a later file start with the `known` ones, in their order."""
    labels = next(found for read in READERS if (found := read(source)) is not None)
    labels = merge_rows(source, labels)
    is_merged = len(labels) < len(source.table)
    labels = _apply_blank_labels(source, labels)
    if not len(labels):
        raise UserError(f"Every row of {source.table.source} has a blank label. Try --blank-labels no.")
    explanation = _explanation(source, labels, is_merged)
    return (labels.aligned(source.known) if source.known else labels).noted(explanation)


def _apply_blank_labels(source: LabelSource, labels: ParsedLabels) -> ParsedLabels:
    """Applies --blank-labels to blank rows and unknown cells. Without it, an unknown cell is an error."""
    choice = source.options.blank_labels
    blank = np.zeros(len(labels), bool) if labels.blank is None else labels.blank
    unknown = _rows_with_errors(source)[labels.table_rows()]
    if labels.unknown is not None:
        if choice is None:
            raise UserError(f"{labels.unknown_cause} {_REMEDY}")
        unknown |= row_counts(labels.unknown) > 0
    labels = replace(labels, unknown=None)
    for rows, what in ((blank, "blank"), (unknown & ~blank, "unknown")):
        if rows.any():
            count = f"{counted(int(rows.sum()), 'row')} with {what} labels"
            meaning = "no label" if what == "blank" else "'no'"
            labels = labels.noted(f"Left out {count}." if choice == "skip" else f"Read {count} as {meaning}.")
    return labels.take(np.flatnonzero(~blank & ~unknown)) if choice == "skip" else labels


def _rows_with_errors(source: LabelSource) -> Array:
    """The rows where a spreadsheet's formula for the labels failed."""
    table, failed = source.table, np.zeros(len(source.table), bool)
    for position in source.positions:
        if position in table.cells and is_text(cells := table.cells[position]):
            rows = to_numpy(trimmed(cells, SPREADSHEET_ERRORS).is_null())
            if rows.any() and source.options.blank_labels is None:
                cause = f"is a spreadsheet's error, so the label is unknown. {_REMEDY}"
                raise table.error(int(rows.argmax()), position, cause)
            failed |= rows
    return failed


def _explanation(source: LabelSource, labels: ParsedLabels, is_merged: bool) -> str:
    """How the labels were read, with an early row that has several as the example."""
    table, counts = source.table, row_counts(labels.matrix)
    example = int(np.minimum(counts, 2).argmax())
    row = int(labels.table_rows()[example])
    names = [quote_cell(labels.names[column]) for column in sorted(labels.matrix[[example]].indices)]
    more = f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
    place = f"{table.unit} {table.places[row]}"
    cell = as_text(table.column(source.positions[0])[row : row + 1])[0].as_py()
    # The cell is shown where it is all there is to see, and is as the user wrote it.
    if len(source.positions) == 1 and not cell.startswith(('["{', '["[')) and not is_merged:
        place += f", {quote_cell(cell)},"
    shown = ", ".join(names[:_MOST_SHOWN]) or "no label"
    return f"The labels were read as {labels.form}. For example, {place} has {shown}{more}."
