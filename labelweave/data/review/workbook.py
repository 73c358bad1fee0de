"""Writes a review sheet as an Excel workbook."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil, isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.review.form import (
    CONFIRMED,
    CORRECTION,
    CUT_MARK,
    NO_LABEL,
    SUGGESTED,
    WHY,
    cell_text,
    known_labels,
)
from labelweave.data.schema.names import counted

# Excel's limits. The header takes one more row, and a cell is measured in UTF-16 units.
MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_575, 16_384, 32_767
_WIDTHS = {SUGGESTED: 28, CONFIRMED: 13, CORRECTION: 28, WHY: 45}
_NARROWEST, _WIDEST, _MOST_LINES, _LINE_POINTS = 10, 70, 12, 15
_HELP = {
    CONFIRMED: "Choose yes if the suggested labels are exactly right.",
    CORRECTION: f"Otherwise give all the right labels, with | between them, or {NO_LABEL}.",
}
_MORE_HELP = (
    "Leave both empty for a row that you did not check. It will not be learnt from.",
    "To add a label that is not listed here, write new: before its name once, as in new:outage.",
    "You may sort, filter and delete rows. Do not change the first column or the headings.",
)


def _check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > _MOST_COLUMNS:
        raise UserError(
            f"A workbook holds at most {MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
            "Hand over fewer, or write a .csv or .parquet file."
        )


@contextmanager
def workbook_writer(path: Path) -> Iterator["WorkbookWriter"]:
    from xlsxwriter import Workbook

    # Rows wait in files there until the workbook is packed.
    with TemporaryDirectory(dir=path.parent) as folder, path.open("wb") as stream:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with Workbook(stream, options) as book:
            yield WorkbookWriter(book)


class WorkbookWriter:
    """The rows go on the first sheet, which is the one that is saved as CSV, and the labels on a second."""

    def __init__(self, book: Any) -> None:
        self._sheet, self._label_sheet = book.add_worksheet("Review"), book.add_worksheet("Labels")
        # The format @ also keeps what the reviewer types from becoming a number, a date or a formula.
        text = {"num_format": "@", "valign": "top", "text_wrap": True}
        self._text = book.add_format(text)
        self._answer = book.add_format(
            {**text, "bg_color": "#FFF8DC", "border": 1, "border_color": "#CCCCCC"}
        )
        self._heading = book.add_format({**text, "bold": True, "bottom": 1})
        self._number = book.add_format({"num_format": "0.000", "valign": "top"})
        self._widths: list[int] = []
        self._rows = self._cut_cells = 0

    @property
    def notes(self) -> list[str]:
        cut = (
            f"{counted(self._cut_cells, 'cell')} had to be cut to a workbook's {_LONGEST_CELL:,} characters."
        )
        return [cut] if self._cut_cells else []

    def write(self, table: pa.Table) -> None:
        _check_size(self._rows + len(table), table.num_columns)
        if not self._widths:
            self._lay_out(table)
        for row in table.to_pylist():
            self._rows += 1
            self._write_row(row | {SUGGESTED: row[SUGGESTED] or NO_LABEL})
        self._sheet.autofilter(0, 0, self._rows, table.num_columns - 1)

    def _write_row(self, row: dict[str, Any]) -> None:
        lines = 1
        for column, (name, value) in enumerate(row.items()):
            if isinstance(value, float) and isfinite(value):
                self._sheet.write_number(self._rows, column, value, self._number)
                continue
            text = cell_text(value)
            style = self._answer if name in _HELP else self._text
            self._put(self._sheet, self._rows, column, text, style)
            lines = max(lines, text.count("\n") + ceil(1.1 * len(text) / self._widths[column]))
        if lines > _MOST_LINES:
            self._sheet.set_row(self._rows, _MOST_LINES * _LINE_POINTS)

    def _put(self, sheet: Any, row: int, column: int, text: str, style: Any) -> None:
        if len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
            text = units[: 2 * (_LONGEST_CELL - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK
            self._cut_cells += 1
        if not text:
            sheet.write_blank(row, column, None, style)
        elif text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy such a string into the file as markup. In pieces, it is escaped.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
        else:
            sheet.write_string(row, column, text, style)

    def _lay_out(self, table: pa.Table) -> None:
        for column, name in enumerate(table.column_names):
            longest = max(map(len, map(cell_text, [name, *table[name][:200].to_pylist()])))
            width = _NARROWEST if pa.types.is_floating(table[name].type) else longest + 3
            self._widths.append(_WIDTHS.get(name, min(max(width, _NARROWEST), _WIDEST)))
            self._sheet.set_column(column, column, self._widths[-1], self._text)
            self._put(self._sheet, 0, column, name, self._heading)
        self._sheet.freeze_panes(1, 1)
        self._sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        label_names = known_labels(table)
        self._list_labels(self._label_sheet, label_names)
        choices = {CONFIRMED: ["yes", "no"], CORRECTION: f"=Labels!$A$2:$A${len(label_names) + 2}"}
        for name, source in choices.items():
            column = table.column_names.index(name)
            # The list only offers: several labels, or a new one, may be typed.
            offer = {"validate": "list", "source": source, "show_error": False, "input_message": _HELP[name]}
            self._sheet.data_validation(1, column, MOST_ROWS, column, offer)

    def _list_labels(self, sheet: Any, label_names: Sequence[str]) -> None:
        sheet.set_column(0, 0, 40)
        sheet.set_column(2, 2, 100)
        advice = ["How to answer", *(f"{name}: {text}" for name, text in _HELP.items()), *_MORE_HELP]
        names = ["Known labels", NO_LABEL, *label_names]
        for row in range(max(len(names), len(advice))):
            for column, texts in ((0, names), (2, advice)):
                if row < len(texts):
                    self._put(sheet, row, column, texts[row], self._text if row else self._heading)
