"""Puts together the rows of labelled data, from one export or several, and from reviewers' corrections."""

from collections.abc import Callable
from functools import partial
from typing import Any

from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.data.io.formats import read_tables
from labelweave.data.io.patterns import expand
from labelweave.data.io.table import Request, Table, concatenate
from labelweave.data.labels import (
    LabelSource,
    ParsedLabels,
    ask_for_labels,
    bookkeeping_columns,
    find_label_columns,
    later_label_columns,
    read_labels,
)
from labelweave.data.options import DataOptions
from labelweave.data.review.corrections import Corrections
from labelweave.data.review.exports import join_exports
from labelweave.data.schema.layout import Layout, infer_layout

LabelReader = Callable[[LabelSource], ParsedLabels]


def assemble(
    source: Any, request: Request, like: Any, add_checked_rows: bool, keeps_untagged: bool
) -> tuple[Table, LabelReader]:
    """All rows as one table, and the function that reads its labels with the corrections applied."""
    given = request.options
    corrections = Corrections(given)
    tables = [_read_whole(one, request) for one in expand(source)]
    if not tables:
        raise UserError("No data was given.")
    if not any(map(len, tables)):
        raise UserError(f"{tables[0].source} has no rows of data.")
    table, *others = filter(len, tables)
    if not others and not given.corrections:
        return table, read_labels
    if others:
        columns = partial(_label_columns_if_any, given=given, like=like)
        table = join_exports([table, *others], given, columns, like and like.layout.id_name)
    if given.corrections:
        if not _label_columns_if_any(table, given, like):
            names = list(given.labels) if like is None or given.labels else like.layout.named("label")
            if not names:
                raise UserError(f"{ask_for_labels(table)} If it has none yet, give a name for them.")
            table = corrections.with_label_columns(table, names)
        layout = _rough_layout(table, given) if like is None else like.layout
        table = corrections.place(table, layout, add_checked_rows)
    return table, partial(corrections.read_labels, keeps_untagged=keeps_untagged)


def label_columns(table: Table, given: DataOptions, like: Any) -> list[int]:
    """Where the labels are, in a training file or in one that is read `like` another."""
    if like is None or (given.labels and list(given.labels) != like.layout.options.get("labels")):
        return find_label_columns(table, given)
    return later_label_columns(table, like.layout, like.label_names)


def _label_columns_if_any(table: Table, given: DataOptions, like: Any) -> list[int]:
    try:
        return label_columns(table, given, like)
    except UserError:
        is_one_name = len(given.labels) == 1 and not any(mark in given.labels[0] for mark in "*,")
        if like is None and not is_one_name:
            raise
        return []


def _rough_layout(table: Table, given: DataOptions) -> Layout:
    """What the columns are for, going by all rows. The data set's own layout goes by the tagged ones."""
    positions = find_label_columns(table, given)
    layout = infer_layout(table, given, positions)
    for position in bookkeeping_columns(table, positions):
        layout.kinds[position] = "ignored"
    return layout


def _read_whole(source: Any, request: Request) -> Table:
    tables, size = [], 0
    for table in read_tables(source, request):
        tables.append(table)
        size += table.size_in_bytes()
        if size > 2**28:
            require_memory(3 * size, f"Reading {table.source}", "Train on a sample of its rows.")
    return concatenate(tables)
