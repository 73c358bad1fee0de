"""Joins several exports into one table, in which a later row replaces an earlier one with its id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.data.io.table import Table, concatenate
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import TEXT, as_text, without_point_zero
from labelweave.data.schema.kinds import id_rank, infer_kind
from labelweave.data.schema.names import counted, fold, listing, locate, repeated_name, select_one

# Fewer rows than this that share an id and differ in text are taken for edited ones.
_FEWEST_REUSED = 5
_BY_ROW = ("origins", "unlabelled", "answers")


@dataclass(eq=False)
class JoinedTable(Table):
    """Rows from several files.

    For each row, `origins` names its file, `unlabelled` says whether that file has no labels, and `answers`
    has the number of the last answer that a reviewer gave for it, or -1.
    """

    origins: Array = field(default_factory=lambda: np.zeros(0, object))
    unlabelled: Array = field(default_factory=lambda: np.zeros(0, bool))
    answers: Array = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def of(cls, table: Table, unlabelled: bool = False) -> "JoinedTable":
        if isinstance(table, JoinedTable):
            return table
        own = {part.name: getattr(table, part.name) for part in fields(Table)}
        origins, answers = np.full(len(table), table.source, object), np.full(len(table), -1)
        return cls(**own, origins=origins, unlabelled=np.full(len(table), unlabelled), answers=answers)

    def error(self, row: int, position: int, cause: str) -> UserError:
        return Table.error(replace(self, source=self.origins[row]), row, position, cause)

    def take(self, rows: Array) -> "JoinedTable":
        taken: Any = super().take(rows)
        vars(taken).update({name: getattr(self, name)[rows] for name in _BY_ROW})
        return taken


def stack(tables: Sequence[JoinedTable]) -> JoinedTable:
    """The tables one below another, with columns matched by name. A column that one lacks is empty there."""
    first, names = tables[0], _all_names(tables)
    if any(table.matrix is not None for table in tables):
        if any((table.names, table.levels) != (first.names, first.levels) for table in tables):
            raise UserError("ARFF and LIBSVM files can be given together only if their columns are the same.")
        aligned: list[Table] = list(tables)
    else:
        aligned = [with_columns(table, names) for table in tables]
    whole = concatenate(aligned)
    parts = {name: getattr(whole, name) for name in ("names", "places", "cells", "matrix", "notes")}
    parts |= {name: np.concatenate([getattr(table, name) for table in tables]) for name in _BY_ROW}
    return replace(first, **parts)


def with_columns(table: Table, names: list[str]) -> Any:
    """The table with exactly these columns, which are empty if it lacks them."""
    blank = pa.nulls(len(table), TEXT)
    cells = [blank if p is None else table.cells[p] for p in locate(names, table.names)]
    return replace(table, names=names, cells=dict(enumerate(cells)))


def join_exports(
    tables: list[Table],
    options: DataOptions,
    label_columns: Callable[[Table], list[int]],
    id_name: str | None,
) -> JoinedTable:
    """One table of them all. `id_name` is the id column of the training file, if there was one."""
    whole = stack([JoinedTable.of(table) for table in tables])
    whole.source = ", ".join(table.source for table in tables[:3]) + ("…" if len(tables) > 3 else "")
    labels = [whole.names[position] for position in label_columns(whole)]
    has_labels = [_check_columns(table, whole, labels, options) for table in tables]
    file_of = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    whole.unlabelled = ~np.array(has_labels)[file_of]
    position = _id_position(tables[0], whole, options.id or id_name, options)
    if position is None:
        whole.notes.append(
            "The files have no id column, so a row that is in several of them counts each time."
        )
        return whole
    kept = _latest(whole, file_of, position, labels, options)
    if not kept.all():
        whole.notes.append(f"Left out {counted(int((~kept).sum()), 'row')} whose id is in another file too.")
    return whole.take(np.flatnonzero(kept))


def plain_cells(table: Table, position: int) -> list[str]:
    """A column's cells without the differences that saving a file in another way brings."""
    return [without_point_zero(fold(cell)) for cell in as_text(table.column(position)).to_pylist()]


def id_cells(table: Table, position: int) -> list[str]:
    return [without_point_zero(cell.strip()) for cell in as_text(table.column(position)).to_pylist()]


def are_ids_reused(same_text: Sequence[bool], id_name: str, options: DataOptions) -> bool:
    """Whether rows that share an id are different rows, going by how many pairs also share their text."""
    names_rows = options.id is not None or id_rank(id_name) == 0
    return 2 * sum(same_text) < len(same_text) and (len(same_text) >= _FEWEST_REUSED or not names_rows)


def _all_names(tables: Sequence[Table]) -> list[str]:
    names: list[str] = []
    for table in tables:
        names += [name for name, p in zip(table.names, locate(table.names, names), strict=True) if p is None]
    return names


def _check_columns(table: Table, whole: Table, labels: list[str], options: DataOptions) -> bool:
    """Whether one of the files has labels. Notes the columns that it lacks."""
    lacking = [
        name for name, p in zip(whole.names, locate(whole.names, table.names), strict=True) if p is None
    ]
    if labels and set(labels) <= set(lacking):
        whole.notes.append(f"{table.source} has no labels, so only its checked rows are used.")
        lacking = [name for name in lacking if name not in labels]
        labels = []
    # An export repeats a column as often as its fullest row needs, and JSON leaves out empty members.
    lacking = [name for name in lacking if not repeated_name(name) and table.style["format"] != "jsonl"]
    if (lost := [name for name in lacking if name in labels]) and options.blank_labels is None:
        raise UserError(
            f"{table.source} lacks labels that another file has: {listing(lost)}. "
            "Say with --blank-labels what that means for its rows."
        )
    if lacking:
        whole.notes.append(f"{table.source} has no {listing(lacking)}, so that is empty in its rows.")
    return bool(labels)


def _id_position(first: Table, whole: Table, name: str | None, options: DataOptions) -> int | None:
    if options.id is not None:
        return select_one(options.id, whole.names, "--id", whole.source)
    if name is None:
        ids = [
            first.names[p] for p, cells in first.cells.items() if infer_kind(first.names[p], cells) == "id"
        ]
        name = min(ids, key=id_rank, default=None)
    return None if name is None else locate([name], whole.names)[0]


def _latest(
    whole: JoinedTable, file_of: Array, position: int, labels: list[str], options: DataOptions
) -> Array:
    """Which rows to keep: for each id, those of the last file that has it with labels, or else at all."""
    ids, id_name = id_cells(whole, position), whole.names[position]
    others = [p for p in whole.cells if p != position and whole.names[p] not in labels]
    texts = [p for p in others if infer_kind(whole.names[p], whole.cells[p]) == "text"]
    widest = max(texts, key=lambda p: whole.cells[p].nbytes, default=None)
    text = [""] * len(whole) if widest is None else plain_cells(whole, widest)
    kept, rows_of = np.ones(len(whole), bool), dict[str, list[int]]()
    for file in range(file_of.max() + 1):
        new: dict[str, list[int]] = {}
        for row in np.flatnonzero(file_of == file).tolist():
            if ids[row]:
                new.setdefault(ids[row], []).append(row)
        same_text = {
            key: text[rows_of[key][0]] == text[rows[0]] for key, rows in new.items() if key in rows_of
        }
        is_reused = are_ids_reused(list(same_text.values()), id_name, options)
        if is_reused:
            source = whole.origins[file_of == file][0]
            whole.notes.append(f"{source} uses earlier values of {id_name!r} for other rows. Both are kept.")
        for key in (key for key, is_same in same_text.items() if is_same or not is_reused):
            if whole.unlabelled[new[key][0]] and not whole.unlabelled[rows_of[key][0]]:
                kept[new.pop(key)] = False
            else:
                kept[rows_of[key]] = False
        rows_of |= new
    return kept
