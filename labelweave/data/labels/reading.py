"""Reads labels with the first reader that accepts them, then merges rows and applies --blank-labels."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from labelweave.core.errors import NoRowsLeft, UserError, quote_cell
from labelweave.data.labels.matrix import ParsedLabels, as_flags, indicator, row_counts
from labelweave.data.labels.merging import merge_rows
from labelweave.data.labels.readers import READERS
from labelweave.data.labels.source import LabelSource
from labelweave.data.schema.cells import SPREADSHEET_ERRORS, as_text, is_text, to_numpy, trimmed
from labelweave.data.schema.names import counted

_REMEDY = (
    "Give --blank-labels no to read such cells as 'no', --blank-labels unknown to learn from the other "
    "cells, or --blank-labels skip to leave their rows out."
)
_MOST_SHOWN = 4


def read_labels(source: LabelSource) -> ParsedLabels:
    """The labels of a table. Those of a later file start with the `known` ones, in their order."""
    labels = next(found for read in READERS if (found := read(source)) is not None)
    labels = merge_rows(source, labels)
    is_merged = len(labels) < len(source.table)
    labels = _apply_blank_labels(source, labels)
    if not len(labels):
        raise NoRowsLeft(f"Every row of {source.table.source} has a blank label. Try --blank-labels no.")
    explanation = _explanation(source, labels, is_merged)
    return (labels.aligned(source.known) if source.known else labels).noted(explanation)


def _apply_blank_labels(source: LabelSource, labels: ParsedLabels) -> ParsedLabels:
    """Applies --blank-labels. Without it, a cell that may mean either no or unknown is an error."""
    choice = source.options.blank_labels
    if choice is None and labels.unknown_cause:
        raise UserError(f"{labels.unknown_cause} {_REMEDY}")
    blank = np.zeros(len(labels), bool) if labels.blank is None else labels.blank
    unknown = _failed_cells(source, labels)
    unknown = unknown if labels.unknown is None else as_flags(unknown + labels.unknown)
    partly = (row_counts(unknown) > 0) & ~blank
    labels = replace(labels, unknown=None)
    if blank.any():
        count = f"{counted(int(blank.sum()), 'row')} with blank labels"
        labels = labels.noted(
            f"Read {count} as no label." if choice in (None, "no") else f"Left out {count}."
        )
    if choice in ("no", "skip"):
        if partly.any():
            count = f"{counted(int(partly.sum()), 'row')} with unknown labels"
            labels = labels.noted(f"Left out {count}." if choice == "skip" else f"Read {count} as 'no'.")
        return labels.take(np.flatnonzero(~blank & ~partly)) if choice == "skip" else labels
    if partly.any():
        cells = counted(int(row_counts(unknown)[partly].sum()), "label cell")
        labels = replace(labels, unknown=unknown).noted(
            f"Read {cells}, on {counted(int(partly.sum()), 'row')}, as unknown: neither learnt nor scored."
        )
    says_nothing = (blank & (choice == "unknown")) | (row_counts(unknown) == len(labels.names))
    return labels.take(np.flatnonzero(~says_nothing)) if says_nothing.any() and labels.names else labels


def _failed_cells(source: LabelSource, labels: ParsedLabels) -> sparse.csr_array:
    """The cells that are unknown because a spreadsheet's formula for them failed."""
    table, failed = source.table, as_flags(sparse.csr_array(labels.matrix.shape))
    for column, position in enumerate(source.positions):
        if position in table.cells and is_text(cells := table.cells[position]):
            rows = to_numpy(trimmed(cells, SPREADSHEET_ERRORS).is_null())
            if not rows.any():
                continue
            if source.options.blank_labels is None:
                cause = f"is a spreadsheet's error, so the label is unknown. {_REMEDY}"
                raise table.error(int(rows.argmax()), position, cause)
            # A cell of tags might have named any label.
            q = len(labels.names)
            named = indicator([[column] if labels.names == source.column_labels else range(q)], q)
            failed = as_flags(failed + as_flags(rows[labels.table_rows(), None]) @ named)
    return as_flags(failed > labels.matrix)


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
