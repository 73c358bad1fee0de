"""Settling cells that can be read in two ways, such as 1.234 and 01/02/2024.

A cell that can be read in only one way is read that way. For the others, the answer comes from the
user's option, the rest of the column, the other columns, or the training file, in that order. It is
given once for the whole file, so it cannot depend on where a block ends.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from labelweave.core.errors import quote_cell
from labelweave.data.io.table import Request, Table
from labelweave.data.options import CHOICES, flag
from labelweave.data.schema.cells import as_text, is_text, trimmed
from labelweave.data.schema.dates import date_orders
from labelweave.data.schema.names import locate
from labelweave.data.schema.numbers import decimal_marks

_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class _Ambiguity:
    option: str
    evidence: Callable[[pa.Array], set[str]]
    doubt: str


_AMBIGUITIES = {
    "number": _Ambiguity("decimal", decimal_marks, "may have a decimal mark or a thousands mark"),
    "date": _Ambiguity("date_order", date_orders, "may have the day, the month or the year first"),
}


class Conventions:
    """Decides the decimal mark and the date order of each column of one file.

    `tables` reads the file from the start, and `named` lists the columns of a kind.
    """

    def __init__(
        self, request: Request, tables: Callable[[], Iterable[Table]], named: Callable[[str], list[str]]
    ) -> None:
        self._request, self._tables = request, tables
        # A model reads dates by the rules that it was trained with.
        self.has_first_date_rules = bool(request.usual) and "date_rules" not in request.usual
        self.year_may_lead = not self.has_first_date_rules or request.options.date_order == "ymd"
        orders = partial(date_orders, year_may_lead=self.year_may_lead)
        self._ambiguities = _AMBIGUITIES | {"date": replace(_AMBIGUITIES["date"], evidence=orders)}
        self._columns = {kind: named(kind) for kind in _AMBIGUITIES}
        self._answers: dict[str, str] = {}
        self._file_evidence: dict[str, set[str]] = {}
        self.notes: list[str] = []

    def settle(self, kind: str, table: Table, position: int, row: int) -> str:
        """The decimal mark or date order for a column whose cell in `row` is ambiguous."""
        ambiguity, name = self._ambiguities[kind], table.names[position]
        if given := getattr(self._request.options, ambiguity.option):
            return given
        if name not in self._answers:
            found = ambiguity.evidence(trimmed(table.cells[position][:_SAMPLE_ROWS]))
            found = found or self._evidence(ambiguity, [name], self._tables()) or self._in_file(kind)
            answer = next(iter(found)) if len(found) == 1 else None
            if not found:
                answer = self._assume(ambiguity, table, position, row)
            if answer is None:
                choices = " or ".join(CHOICES[ambiguity.option])
                raise table.error(
                    row, position, f"{ambiguity.doubt}. Give {flag(ambiguity.option)} {choices}."
                )
            self._answers[name] = answer
        return self._answers[name]

    def observed(self, table: Table) -> dict[str, str]:
        """This file's decimal mark and date order, which a model keeps for later files that are ambiguous."""
        habits = {}
        for kind, ambiguity in self._ambiguities.items():
            names = self._columns[kind]
            found = {self._answers[name] for name in names if name in self._answers}
            found = found or self._evidence(ambiguity, names[:50], [table])
            if given := getattr(self._request.options, ambiguity.option):
                habits[ambiguity.option] = given
            elif len(found) == 1:
                habits[ambiguity.option] = found.pop()
        return habits

    def _in_file(self, kind: str) -> set[str]:
        if kind not in self._file_evidence:
            ambiguity = self._ambiguities[kind]
            self._file_evidence[kind] = self._evidence(ambiguity, self._columns[kind], self._tables())
        return self._file_evidence[kind]

    def _evidence(self, ambiguity: _Ambiguity, names: list[str], tables: Iterable[Table]) -> set[str]:
        for table in tables:
            if not table.cells:
                break
            columns = [table.cells[p] for p in locate(names, table.names) if p in table.cells]
            found = {a for cells in columns if is_text(cells) for a in ambiguity.evidence(trimmed(cells))}
            if found:
                return found
        return set()

    def _assume(self, ambiguity: _Ambiguity, table: Table, position: int, row: int) -> str | None:
        usual, delimiter = self._request.usual, table.style.get("delimiter")
        if ambiguity.option in usual and delimiter in (None, usual.get("delimiter")):
            return usual[ambiguity.option]
        if ambiguity.option != "decimal" or delimiter == ";":
            return None
        value = as_text(table.cells[position][row : row + 1])[0].as_py()
        if "," not in value:
            return "point"
        # Where the comma is the decimal mark, programs put semicolons between columns.
        if delimiter == ",":
            self.notes.append(
                f"The comma in {quote_cell(value)}, in {table.names[position]!r}, is a thousands mark here."
            )
            return "point"
        return None
