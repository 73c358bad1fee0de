"""Turns chosen rows of a data set into a review sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.data.assembly import assemble
from labelweave.data.dataset import Dataset
from labelweave.data.io.blocks import kept_cells
from labelweave.data.io.files import display_name
from labelweave.data.io.formats import read_tables
from labelweave.data.io.patterns import expand
from labelweave.data.options import DataOptions
from labelweave.data.predictor import as_frame
from labelweave.data.review import (
    check_review_path,
    content_columns,
    read_content,
    review_table,
    write_review_sheet,
)
from labelweave.data.schema.cells import as_text, to_numpy
from labelweave.data.schema.names import counted, select_one
from labelweave.flows.inputs.checks import check_outputs, require_files
from labelweave.flows.inputs.reading import log, tell


def check_sheet(data: Any, out: Any, rows: int | None, **arguments: Any) -> None:
    if isinstance(data, Dataset):
        raise UserError("A review sheet shows cells as they were written, so give a file or a data frame.")
    if rows is not None and rows < 1:
        raise UserError(f"--rows must be at least 1, not {rows}.")
    check_outputs([out], [data])
    if out is not None:
        check_review_path(out)
    require_files(data)


def hand_over(
    data: Any,
    options: DataOptions,
    chosen: Dataset,
    out: str | Path | None,
    keep: str | Sequence[str] | None,
    *,
    suggested: list[list[str]],
    why: list[str],
    extra: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The sheet for the `chosen` rows of `data`, which is also written to `out`."""
    shown = [keep] if isinstance(keep, str) else list(keep or ())
    first, *others = expand(data)
    if others:
        content = _joined_content(data, options, chosen, shown)
    else:
        content = read_content(first, chosen.layout, options, chosen.row_numbers, shown)
    ids = _positions(first, options, chosen) if chosen.ids is None else chosen.ids
    table = review_table(chosen.id_name, ids, content, suggested, why, extra, chosen.row_hashes())
    if out is not None:
        tell(write_review_sheet(out, table, chosen.label_names))
        log.info("Wrote %s to %s.", counted(len(chosen), "row"), display_name(out))
    return as_frame([table], None)


def _joined_content(data: Any, options: DataOptions, chosen: Dataset, keep: list[str]) -> dict[str, Any]:
    """The chosen rows' cells from several files, in which a line's number alone does not name a row."""
    if chosen.ids is None:
        raise UserError("Rows from several files need an id column. Name it with --id, or give one file.")
    table, _ = assemble(data, chosen.layout.request(replace(options, corrections=())), None, False, True)
    ids = as_text(table.column(select_one(str(chosen.id_name), table.names, "--id", table.source)))
    row_of = {key: row for row, key in enumerate(zip(table.places, to_numpy(ids), strict=True))}
    rows = np.array([row_of[key] for key in zip(chosen.row_numbers, chosen.ids, strict=True)], int)
    return kept_cells(table.take(rows), keep, [] if keep else content_columns(chosen.layout))


def _positions(data: Any, options: DataOptions, chosen: Dataset) -> Array:
    """The rows' numbers from 1 among all rows of `data`, some of which the data set may have left out."""
    places = np.concatenate([table.places for table in read_tables(data, chosen.layout.request(options))])
    return np.searchsorted(places, chosen.row_numbers) + 1
