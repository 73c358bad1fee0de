"""Reads what reviewers answered in a review sheet, or in Label Studio's export."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import Request, Table, concatenate
from labelweave.data.labels import LabelSource, read_labels
from labelweave.data.labels.exports import is_flat_label_studio
from labelweave.data.labels.splitting import SEPARATORS, tidy
from labelweave.data.options import DataOptions
from labelweave.data.review.form import CONFIRMED, CORRECTION, NO_LABEL, SUGGESTED
from labelweave.data.review.label_studio import QUESTION, ROW_ID
from labelweave.data.schema.cells import NO, SPACES, YES, as_text
from labelweave.data.schema.names import counted, fold, listing, locate

_AGREED = frozenset((*YES, "1", "x", "ok", "okay", "correct", "confirmed", "✓", "✔", "✅"))
_REFUSED = frozenset((*NO, "0", "wrong"))
_NO_LABELS = (NO_LABEL, "no label", "no labels", "none", "[]")
_SEPARATOR = re.compile(f"([{re.escape(''.join(SEPARATORS))}])")


@dataclass(frozen=True, eq=False)
class Answers:
    """The checked rows of one file. Each has a cell with its labels, in the column `answer_columns[row]`.

    A tool's choices come as `chosen` instead, and cannot be mistyped.
    """

    table: Table
    cells: list[str] = field(default_factory=list)
    answer_columns: list[int] = field(default_factory=list)
    chosen: list[list[str]] | None = None
    # The `suggested` cells of all rows, checked or not.
    suggestions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_answers(location: Location, options: DataOptions) -> Answers:
    """`options` are the data's. Only their meaning of labels applies here, not how the data was saved."""
    request = Request(DataOptions(), expected=[SUGGESTED, CONFIRMED, CORRECTION])
    table = concatenate(list(read_tables(location, request)))
    if not table.names:
        return Answers(table)
    if "annotations" in table.names or is_flat_label_studio(table):
        return _from_label_studio(table, options)
    if locate([CONFIRMED, CORRECTION], table.names) == [None, None]:
        if f"data.{ROW_ID}" in table.names:
            return Answers(table.take(np.arange(0)), notes=[f"{table.source} has tasks, but no annotations."])
        raise UserError(
            f"{table.source} is neither a review sheet nor an export of Label Studio: it has no column "
            f"{CONFIRMED!r} or {CORRECTION!r}. Its columns are {listing(table.names, 20)}."
        )
    return _from_sheet(table)


def split_answer(cell: str, known: Collection[str]) -> list[str]:
    """The labels in a cell. A `known` one, given as by `fold`, stays whole though it holds a separator."""
    if fold(cell) in _NO_LABELS and fold(cell) not in known:
        return []
    if cell.startswith('["'):
        with suppress(ValueError):
            return [str(name) for name in json.loads(cell)]
    # Pieces and the separators between them alternate.
    pieces, tags = _SEPARATOR.split(cell), []
    while pieces:
        ends = range(len(pieces), 0, -2)
        end = next((end for end in ends if fold("".join(pieces[:end])) in known), 1)
        tags.append(tidy("".join(pieces[:end])))
        pieces = pieces[end + 1 :]
    return [tag for tag in tags if tag]


def _from_sheet(table: Table) -> Answers:
    positions = locate([SUGGESTED, CONFIRMED, CORRECTION], table.names)
    at_suggested, at_confirmed, at_correction = positions
    suggested, confirmed, correction = (
        [""] * len(table) if p is None else [c.strip(SPACES) for c in as_text(table.column(p)).to_pylist()]
        for p in positions
    )
    rows, cells, columns, refused = [], [], [], 0
    for row, verdict in enumerate(map(fold, confirmed)):
        if at_correction is not None and correction[row]:
            answer = correction[row], at_correction
        elif at_confirmed is None or not verdict or verdict in _REFUSED:
            refused += bool(verdict)
            continue
        elif verdict not in _AGREED:
            raise table.error(row, at_confirmed, f"is neither yes nor no. Labels go under {CORRECTION!r}.")
        elif at_suggested is None:
            raise table.error(row, at_confirmed, f"confirms nothing, as there is no column {SUGGESTED!r}.")
        else:
            answer = suggested[row], at_suggested
        rows.append(row)
        cells.append(answer[0])
        columns.append(answer[1])
    notes = [f"{table.source}: {len(rows):,} of {counted(len(table), 'row')} checked."]
    if refused:
        notes.append(f"Not using {counted(refused, 'row')} marked as wrong with no {CORRECTION}.")
    return Answers(table.take(np.array(rows, int)), cells, columns, None, suggested, notes)


def _from_label_studio(table: Table, options: DataOptions) -> Answers:
    is_flat = "annotations" not in table.names
    questions = [QUESTION, *options.labels] if is_flat else ["annotations"]
    columns = [p for p, name in enumerate(table.names) if name.removesuffix(".choices") in questions]
    if not columns and ROW_ID not in table.names:
        raise UserError(f"{table.source} has no column {listing(questions)}. Export it as JSON instead.")
    total = len(table)
    if is_flat:
        # Such a file has a row for each annotation, and one without its number for a task that has none.
        numbers = as_text(table.column(table.names.index("annotation_id"))).to_pylist()
        table = table.take(np.flatnonzero([bool(number) for number in numbers]))
    rows, chosen = np.arange(len(table)), [list[str]() for _ in range(len(table))]
    if columns and len(table):
        rows, chosen = _choices(table, columns, is_flat, options)
    names = [
        name.removeprefix("data.") if name.startswith("data.") else f"task.{name}" for name in table.names
    ]
    if is_flat:
        # Here `id` is the task's number, whatever the data had under that name.
        names = ["task.id" if name == "id" else name for name in table.names]
    note = f"{table.source}: {counted(len(rows), 'annotated task')} in {counted(total, 'record')}."
    return Answers(replace(table, names=names).take(rows), chosen=chosen, notes=[note])


def _choices(
    table: Table, columns: list[int], is_flat: bool, options: DataOptions
) -> tuple[np.ndarray, list[list[str]]]:
    """A row of the table for each annotated task, and the labels that its annotators chose."""
    bookkeeping = ("id", "annotation_id", "annotator", "lead_time") if is_flat else ()
    used = [*columns, *(p for p, name in enumerate(table.names) if name in bookkeeping)]
    narrow = replace(
        table, names=[table.names[p] for p in used], cells={new: table.cells[p] for new, p in enumerate(used)}
    )
    reading = DataOptions(blank_labels="no", label_cutoff=options.label_cutoff)
    usual = {} if is_flat else {"label_form": "annotations"}
    labels = read_labels(LabelSource(narrow, list(range(len(columns))), reading, usual=usual))
    if not is_flat and labels.blank is not None:
        labels = labels.take(np.flatnonzero(~labels.blank))
    return labels.table_rows(), [[labels.names[j] for j in row] for row in labels.matrix.tolil().rows]
