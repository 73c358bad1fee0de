"""Reads data of which some rows, or all, have not been tagged yet."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from labelweave.core.errors import UserError
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.io.formats import read_tables
from labelweave.data.io.patterns import expand
from labelweave.data.io.table import Request, Table
from labelweave.data.labels import find_label_columns
from labelweave.data.labels.source import is_blank
from labelweave.data.options import DataOptions
from labelweave.data.review.answers import read_answers
from labelweave.data.safeguards.label_copies import without_label_copies
from labelweave.data.schema.cells import as_text, distinct
from labelweave.data.schema.names import counted, listing
from labelweave.flows.inputs.reading import log, tell

_USUAL_NAMES = ("tags", "labels", "topics")


def load_pool(data: Any, options: DataOptions) -> Dataset:
    """Every row, with `blank_rows` marking those not tagged. The column of tags may be empty or absent."""
    # "no" keeps the blank rows, and still marks them.
    options = replace(options, blank_labels="no")
    try:
        dataset = read_dataset(data, options=options, require_labels=False)
    except UserError:
        if _has_answers(options) or (untagged := _without_labels(data, options)) is None:
            raise
        dataset = read_dataset(data, options=untagged, require_labels=False)
    if dataset.label_names:
        dataset = without_label_copies(dataset)
        # Here a blank does not mean "no label", whatever the reader says of it.
        tell(note for note in dataset.notes if "with blank labels" not in note)
    blank = dataset.blank_rows if dataset.label_names else np.ones(len(dataset), bool)
    blank = np.zeros(len(dataset), bool) if blank is None else blank
    log.info("Read %s, of which %s tagged.", counted(len(dataset), "row"), f"{np.sum(~blank):,}")
    tell(f"  {line}" for line in dataset.describe_columns())
    if not options.labels and not dataset.label_names:
        log.info("No row counts as tagged. If some are, name the column of their tags with --labels.")
    return replace(dataset, labels=replace(dataset.labels, blank=blank))


def _has_answers(options: DataOptions) -> bool:
    sheets = expand(options.corrections, may_match_nothing=True)
    return any(len(read_answers(sheet, options).table) for sheet in sheets)


def _without_labels(data: Any, options: DataOptions) -> DataOptions | None:
    """The options for reading no labels, if the columns that are named for them are empty or not there."""
    empty: set[str] = set()
    request = Request(options, expected=list(options.labels))
    for table in (table for source in expand(data) for table in read_tables(source, request)):
        try:
            positions = find_label_columns(table, options)
        except UserError:
            if _may_be_mistyped(options, table):
                return None
            continue
        cells = (cell for position in positions for cell in distinct(as_text(table.column(position)))[0])
        if not all(is_blank(cell.strip()) or cell.strip() == "[]" for cell in cells):
            return None
        empty.update(table.names[position] for position in positions)
    if not empty:
        log.warning("There is no column %s yet, so no row counts as tagged.", listing(options.labels))
    return replace(options, labels=(), corrections=(), ignore=(*options.ignore, *sorted(empty)))


def _may_be_mistyped(options: DataOptions, table: Table) -> bool:
    """Whether a column has nearly the name that was given for the labels, or a usual name for them."""
    names = [name.casefold() for name in table.names]
    typed = [part.strip().casefold() for pattern in options.labels for part in pattern.split(",")]
    is_near = (name.endswith(".xml") or get_close_matches(name, names, cutoff=0.75) for name in typed)
    return any(is_near) or any(name in names for name in _USUAL_NAMES)
