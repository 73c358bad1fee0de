"""Rows that a program hands over as dicts. They are read as the objects of a JSON Lines file are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.table import Table
from labelweave.data.schema.cells import from_values, is_vector
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import listing, locate, name_key

Record = Mapping[str, Any]
_SOURCE = "The input"
_NESTED = {dict, list, np.ndarray}
_SEQUENCES = {list, tuple, np.ndarray, pd.Series}
_PLAIN_NUMBERS = {float, int, type(None)}
_ABSENT = object()
_LONGEST_PARENT = 1000


def read_records(records: Sequence[Record], layout: Layout, id_name: str | None) -> tuple[Table, list[Any]]:
    """The feature columns as a table, and each record's id, or None where it has none.

    Each record must name every column itself, so that a mistyped key is never read as an empty cell.
    """
    finder = _CellFinder(layout, id_name)
    rows = [finder.cells(record, number) for number, record in enumerate(records, 1)]
    *columns, ids = map(list, zip(*rows, strict=True)) if rows else [[] for _ in (*finder.names, id_name)]
    numeric, cells = set(layout.named("number")), {}
    # Plain numbers skip Arrow, whose fixed cost for each column would outweigh the model's.
    matrix = np.zeros((len(rows), len(columns)))
    for position, (name, values) in enumerate(zip(finder.names, columns, strict=True)):
        if name not in numeric:
            cells[position] = from_values(values)
        elif all(type(v) in _PLAIN_NUMBERS and abs(v or 0) <= limits.MAGNITUDE for v in values):
            matrix[:, position] = values
        else:
            cells[position] = from_values(list(map(_unambiguous, values)))
    places = np.arange(1, len(rows) + 1)
    table = Table(_SOURCE, finder.names, places, cells, "row", matrix, style={"format": "jsonl"})
    return table, ids


class _CellFinder:
    """Picks the values of a model's feature columns, and then of its id column, out of records."""

    def __init__(self, layout: Layout, id_name: str | None) -> None:
        self.names, self._layout = layout.named(*FEATURE_KINDS), layout
        self._wanted = [*self.names, id_name] if id_name else self.names
        self._keys_by_header: dict[tuple[Any, ...], list[Any]] = {}

    def cells(self, record: Any, number: int) -> list[Any]:
        if not isinstance(record, Mapping):
            kind = type(record).__name__
            raise UserError(f"Row {number} must be a dict of columns and values, not {kind}.")
        if not _NESTED.isdisjoint(map(type, record.values())):
            record = dict(self._flatten(record.items(), ""))
        header = tuple(record)
        if header not in self._keys_by_header:
            self._keys_by_header[header] = self._find_keys(header, number)
        cells = list(map(record.get, self._keys_by_header[header]))
        if _SEQUENCES.issuperset(map(type, cells[:-1])):
            raise UserError(
                f"In row {number}, column {self.names[0]!r} holds a list, as if it were a whole column. "
                "Give one value for each column, and a list of rows for many."
            )
        return cells

    @cached_property
    def _parents(self) -> set[str]:
        """What comes before a dot in a wanted name, such as the `user` of `user.plan`."""
        return {name_key(name[:at]) for name in self._wanted for at, mark in enumerate(name) if mark == "."}

    def _flatten(self, members: Iterable[tuple[Any, Any]], prefix: str) -> Iterator[tuple[str, Any]]:
        """Opens only what may hold a wanted column, so that the size of other members does not matter."""
        for key, value in members:
            name = f"{prefix}{key}"
            if type(value) is not dict and not is_vector(value):
                yield name, value
            elif len(name) <= _LONGEST_PARENT and name_key(name) in self._parents:
                yield from self._flatten(
                    value.items() if type(value) is dict else enumerate(value), f"{name}."
                )

    def _find_keys(self, header: tuple[Any, ...], number: int) -> list[Any]:
        written = list(map(str, header))
        positions = [*locate(self._wanted, written), None][: len(self.names) + 1]
        missing = [name for name, position in zip(self.names, positions, strict=False) if position is None]
        if missing:
            table = Table(_SOURCE, written, np.zeros(0), {}, style={"format": "jsonl"})
            needed = [name for name in missing if not self._layout.may_be_absent([name], table)]
            if needed or len(missing) == len(self.names):
                raise UserError(
                    f"Row {number} lacks what the model needs: {listing(needed or missing)}. "
                    "Give each column one value, which is null or None if it is empty."
                )
        return [_ABSENT if position is None else header[position] for position in positions]


def _unambiguous(value: Any) -> Any:
    """A number as text that no decimal convention can read otherwise. Anything else stays as it is."""
    if isinstance(value, (float, np.floating)):
        return f"{float(value):.17e}"
    return str(int(value)) if isinstance(value, (int, np.integer, np.bool_)) else value
