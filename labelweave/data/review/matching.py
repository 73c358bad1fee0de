"""Finds the rows of the data that a review sheet's rows stand for."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.features.hashes import row_hashes
from labelweave.data.features.typed import FeatureReader
from labelweave.data.io.table import Table
from labelweave.data.options import DataOptions
from labelweave.data.review.exports import are_ids_reused, id_cells, plain_cells
from labelweave.data.review.form import (
    CONFIRMED,
    CORRECTION,
    INPUT_SUFFIX,
    ROW,
    ROW_KEY,
    SUGGESTED,
    WHY,
    row_keys,
)
from labelweave.data.review.label_studio import ID_COLUMN, ROW_ID
from labelweave.data.schema.conventions import Conventions
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import listing, locate, name_key

# What a spreadsheet leaves of a long number when it opens and saves a CSV file.
_ROUNDED_ID = re.compile(r"(?i)\d[.,]?\d*e\+\d+")
_SHEETS_OWN = (SUGGESTED, CONFIRMED, CORRECTION, WHY, "doubt")


def sheet_column(sheet: Table, name: str) -> int | None:
    """Where a review sheet has a column of the data."""
    names = [name + INPUT_SUFFIX] if name_key(name) in _SHEETS_OWN else [name + INPUT_SUFFIX, name]
    return next((position for position in locate(names, sheet.names) if position is not None), None)


class RowFinder:
    """Goes by id where both have one, and otherwise by content. A row's number alone is never trusted."""

    def __init__(self, table: Table, layout: Layout, options: DataOptions) -> None:
        self._table, self._layout, self._options = table, layout, options
        self._id_position = layout.id_position(table, options)
        self.id_name = None if self._id_position is None else table.names[self._id_position]
        # Rows are compared by their text or, if they have none, by all their features.
        names = layout.named("text") or layout.named(*FEATURE_KINDS)
        self._telling = {
            n: p for n, p in zip(names, locate(names, table.names), strict=True) if p is not None
        }
        self._has_text = bool(layout.named("text"))
        self._cells: dict[int, list[str]] = {}

    def id_column(self, sheet: Table) -> int | None:
        """Where a sheet has the data's ids."""
        if self.id_name is None:
            return None
        at_id, at_name = locate([ROW_ID, ID_COLUMN], sheet.names)
        if at_id is not None and at_name is not None and len(sheet):
            named = id_cells(sheet, at_name)[0].removesuffix(INPUT_SUFFIX)
            if name_key(named) == name_key(self.id_name):
                return at_id
        # Rows that were only numbered are no match for a column that happens to be called `row`.
        return None if self.id_name == ROW and ROW_KEY in sheet.names else sheet_column(sheet, self.id_name)

    def find(self, sheet: Table) -> list[list[int]]:
        """For each row of the sheet, the rows of the data that it is: several if an item has several."""
        shared = {at: p for name, p in self._telling.items() if (at := sheet_column(sheet, name)) is not None}
        theirs = _tuples([plain_cells(sheet, at) for at in shared], len(sheet))
        ours = _tuples([self._column(position) for position in shared.values()], len(self._table))
        by_content = _index(ours) if len(shared) == len(self._telling) else {}
        at_id = self.id_column(sheet)
        if at_id is not None:
            return self._by_id(id_cells(sheet, at_id), theirs, ours, by_content)
        if ROW_KEY not in sheet.names and not by_content:
            wanted = f"the column {self.id_name!r}" if self.id_name else f"a {ROW_KEY!r} column"
            raise UserError(
                f"The rows of {sheet.source} cannot be found in the data: it has neither {wanted} nor "
                f"{listing(self._telling)}. If another column names the rows, give it as --id."
            )
        return self._without_ids(sheet, theirs, by_content)

    def _by_id(self, ids: list[str], theirs: list[Any], ours: list[Any], by_content: Any) -> list[list[int]]:
        assert self._id_position is not None
        own_ids = id_cells(self._table, self._id_position)
        exact, loose = _index(own_ids), _index(map(_loose, own_ids))
        candidates = [exact.get(key, []) if key else [] for key in ids]
        alike = [[r for r in rows if ours[r] == text] for rows, text in zip(candidates, theirs, strict=True)]
        same_text = [bool(same) for rows, same in zip(candidates, alike, strict=True) if rows]
        is_reused = self._has_text and are_ids_reused(same_text, str(self.id_name), self._options)
        found = []
        for key, rows, same, text in zip(ids, candidates, alike, theirs, strict=True):
            if rows:
                rows = same if same or is_reused else rows
            elif not key or _ROUNDED_ID.fullmatch(key):
                rows = by_content.get(text, [])
                rows = rows if len(rows) == 1 else []
            else:
                rows = [row for row in loose.get(_loose(key), []) if not self._has_text or ours[row] == text]
                rows = rows if len({own_ids[row] for row in rows}) == 1 else []
            found.append(rows if self._are_one_item(rows) else [])
        return found

    def _without_ids(self, sheet: Table, theirs: list[Any], by_content: Any) -> list[list[int]]:
        at_key, at_number = locate([ROW_KEY, ROW], sheet.names)
        keys = [""] * len(sheet) if at_key is None else id_cells(sheet, at_key)
        numbers = [""] * len(sheet) if at_number is None else id_cells(sheet, at_number)
        copies = [self._by_key.get(key, []) if key else [] for key in keys]
        candidates = [rows or by_content.get(text, []) for rows, text in zip(copies, theirs, strict=True)]
        found = [
            [row for row in rows if str(row + 1) == n] for rows, n in zip(candidates, numbers, strict=True)
        ]
        taken = {row for rows in found for row in rows}
        for place, rows in enumerate(candidates):
            # Any copy of a row will do, but rows that share only their text cannot be told apart.
            if not found[place] and (copies[place] or len(rows) == 1 or not self._has_text):
                found[place] = [row for row in rows if row not in taken][:1]
                taken.update(found[place])
        return found

    def _are_one_item(self, rows: list[int]) -> bool:
        if len(rows) < 2:
            return True
        return all(len({self._column(p)[row] for row in rows}) == 1 for p in self._telling.values())

    def _column(self, position: int) -> list[str]:
        if position not in self._cells:
            self._cells[position] = plain_cells(self._table, position)
        return self._cells[position]

    @cached_property
    def _by_key(self) -> dict[Any, list[int]]:
        table, layout = self._table, self._layout
        conventions = Conventions(layout.request(self._options), lambda: [table], layout.named)
        return _index(row_keys(row_hashes(FeatureReader(layout, conventions).read(table))))


def _loose(key: str) -> str:
    """An id as a spreadsheet may have changed it."""
    return key.casefold().lstrip("0")


def _tuples(columns: list[list[str]], rows: int) -> list[tuple[str, ...]]:
    return list(zip(*columns, strict=True)) if columns else [()] * rows


def _index(keys: Iterable[Hashable]) -> dict[Any, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows
