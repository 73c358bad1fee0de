"""Rows that a program hands over as dicts. They are read as the objects of a JSON Lines file are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core.errors import UserError
from labelweave.data.io.formats.json_lines import _flatten
from labelweave.data.io.table import Table
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import from_values
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import listing, locate

Record = Mapping[str, Any]
_SOURCE = "the input"
_NESTED = {dict, list, np.ndarray}
_SEQUENCES = {list, tuple, np.ndarray, pd.Series}


def read_records(records: Sequence[Record], layout: Layout, options: DataOptions) -> tuple[Table, list[Any]]:
    """The feature columns as a table, and each record's id, or None where it has none.

    Each record must name every column itself, so that a mistyped key is never read as an empty cell.
    """
    names, id_name = layout.named(*FEATURE_KINDS), options.id or layout.id_name
    keys_by_header: dict[tuple[Any, ...], list[Any]] = {}
    rows = []
    for number, record in enumerate(records, 1):
        members = _members(record, number)
        header = tuple(members)
        if header not in keys_by_header:
            keys_by_header[header] = _find_keys(header, names, id_name, layout, number)
        rows.append([members.get(key) for key in keys_by_header[header]])
        if _SEQUENCES.issuperset(map(type, rows[-1][:-1])):
            raise UserError(
                f"In row {number}, column {names[0]!r} holds a list, as if it were a whole column. "
                "Give one value for each column, and a list of rows for many."
            )
    *columns, ids = map(list, zip(*rows, strict=True)) if rows else [[] for _ in range(len(names) + 1)]
    numeric = set(layout.named("number"))
    cells = {
        position: from_values(_unambiguous(values) if name in numeric else values)
        for position, (name, values) in enumerate(zip(names, columns, strict=True))
    }
    return Table(_SOURCE, names, np.arange(1, len(rows) + 1), cells, "row", style={"format": "jsonl"}), ids


def _members(record: Any, number: int) -> Record:
    if not isinstance(record, Mapping):
        raise UserError(f"Row {number} must be a dict of columns and values, not {type(record).__name__}.")
    return record if _NESTED.isdisjoint(map(type, record.values())) else dict(_flatten(dict(record), ""))


def _find_keys(
    header: tuple[Any, ...], names: list[str], id_name: str | None, layout: Layout, number: int
) -> list[Any]:
    """The key of each feature column and then of the id. One that is left out gets a key that no dict has."""
    written = list(map(str, header))
    positions = locate([*names, *filter(None, [id_name])], written) + [None] * (not id_name)
    missing = [name for name, position in zip(names, positions, strict=False) if position is None]
    if missing:
        table = Table(_SOURCE, written, np.zeros(0), {}, style={"format": "jsonl"})
        needed = [name for name in missing if not layout.may_be_absent([name], table)]
        if needed or len(missing) == len(names):
            raise UserError(
                f"Row {number} lacks what the model needs: {listing(needed or missing)}. "
                "Give every column, with null or None for an empty one."
            )
    return [object() if position is None else header[position] for position in positions]


def _unambiguous(values: list[Any]) -> list[Any]:
    """A column of numbers in which a float keeps its value, even if text beside it has a decimal comma."""
    values = [int(value) if isinstance(value, (bool, np.bool_)) else value for value in values]
    values = [value.item() if isinstance(value, np.number) else value for value in values]
    if all(value is None or isinstance(value, float) or _is_small_integer(value) for value in values):
        return values
    return [f"{value:.17e}" if isinstance(value, float) else value for value in values]


def _is_small_integer(value: Any) -> bool:
    return isinstance(value, int) and abs(value) <= 2**53
