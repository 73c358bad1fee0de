"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name, open_binary
from labelweave.data.io.formats.grid import Row, count_expected, read_grid
from labelweave.data.io.table import Request, Table
from labelweave.data.schema.names import listing, locate


def read(location: Location, request: Request) -> Iterator[Table]:
    source = display_name(location)
    with open_binary(location) as stream:
        try:
            _check_size(stream, source)
            sheet, notes = _choose_sheet(CalamineWorkbook.from_filelike(stream), source, request)
        except (CalamineError, zipfile.BadZipFile, OSError) as error:
            raise UserError(
                f"{source} cannot be read as a workbook ({error}). Is it damaged, locked, or too large?"
            ) from error
    for table in read_grid(_rows(sheet), source, "row", request):
        table.notes, notes = notes + table.notes, []
        if len(table):
            table.share_read = min(1.0, table.places[-1] / (sheet.total_height + 1))
        yield table


def _check_size(stream: IO[bytes], source: str) -> None:
    size = packed = stream.seek(0, 2)
    if zipfile.is_zipfile(stream):
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
    if size > limits.WORKBOOK_BYTES or limits.unpacks_too_far(packed, size):
        raise UserError(
            f"{source} unpacks to {size / limits.GIGABYTE:,.1f} GB. The limits for a workbook are "
            f"{limits.WORKBOOK_BYTES // limits.GIGABYTE} GB and {limits.UNPACKED_RATIO} times its size. "
            "Save it as CSV."
        )
    stream.seek(0)


def _choose_sheet(book: CalamineWorkbook, source: str, request: Request) -> tuple[CalamineSheet, list[str]]:
    """The sheet that the user names, or the one with the expected columns, or else the largest."""
    if request.options.sheet is not None:
        (position,) = locate([request.options.sheet], book.sheet_names)
        if position is None:
            raise UserError(
                f"{source} has no sheet {request.options.sheet!r}, only {listing(book.sheet_names)}."
            )
        return _load(book, book.sheet_names[position]), []
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [_load(book, s.name) for s in book.sheets_metadata if (s.typ, s.visible) == shown]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise UserError(f"{source} is empty.")
    named = [max(count_expected(cells, request) for _, cells in islice(_rows(s), 20)) for s in sheets]
    likely = [sheet for sheet, count in zip(sheets, named, strict=True) if count == max(named)]
    if len(likely) > 1 and max(named):
        names = listing(sheet.name for sheet in likely)
        raise UserError(f"Several sheets of {source} have the columns: {names}. Choose one with --sheet.")
    sheet = max(likely, key=lambda sheet: sheet.height * sheet.width)
    return sheet, [f"Read the sheet {sheet.name!r}. --sheet chooses another."] if len(sheets) > 1 else []


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _with_errors_as_text(values: list[Any]) -> list[Any]:
    """Every failed formula as #N/A: a gap in a feature, and unknown in a label. A row of them is empty."""
    if CellError not in map(type, values):
        return list(values)
    has_data = any(value not in (None, "") and not isinstance(value, CellError) for value in values)
    return [("#N/A" if has_data else None) if isinstance(value, CellError) else value for value in values]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """The rows, with the value of a cell that is merged downwards repeated in each."""
    if not sheet.start:
        return
    merges: dict[int, list[tuple[int, int]]] = {}
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            merges.setdefault(top, []).append((left - sheet.start[1], bottom))
    carried: dict[int, tuple[int, Any]] = {}
    for row, values in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        cells = _with_errors_as_text(values)
        is_filled = any(cells)
        for column, (bottom, value) in carried.items():
            if row <= bottom and is_filled:
                cells[column] = value
        for column, bottom in merges.get(row, ()):
            if 0 <= column < len(cells):
                carried[column] = bottom, cells[column]
        yield row + 1, cells
