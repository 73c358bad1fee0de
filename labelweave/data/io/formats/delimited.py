"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name
from labelweave.data.io.formats import plain_name
from labelweave.data.io.formats.grid import HEAD_ROWS, Row, count_expected, read_grid
from labelweave.data.io.formulas import unguarded
from labelweave.data.io.streams import open_text
from labelweave.data.io.table import Request, Table

_SAMPLE_CHARACTERS = 200_000
_DELIMITERS = "\t;,|"
# Fewer commas or semicolons than this may fall into the pattern of rows by chance.
_FEWEST_SWALLOWED = 6
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)


def read(location: Location, request: Request) -> Iterator[Table]:
    source, options = display_name(location), request.options
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    with open_text(location, options.encoding, request.usual.get("encoding"), newline="") as stream:
        reopen = partial(open_text, location, stream.encoding, newline="")
        sample = stream.readlines(_SAMPLE_CHARACTERS)
        if any("\0" in line for line in sample[:1]):
            raise UserError(f"{source} is a binary file, not a table. If it is text, give its --encoding.")
        delimiter = options.delimiter
        if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
            delimiter, sample[0] = delimiter or hint[1], "\n"
        is_tsv = options.format == "tsv" or plain_name(location).suffix.lower() in (".tsv", ".tab")
        delimiter = delimiter or _find_delimiter("".join(sample), request, "\t" if is_tsv else ",")
        rows = _rows(chain(sample, stream), _find_quoting(sample, delimiter, reopen), source)
        for table in read_grid(rows, source, "line", request):
            table.style |= {"encoding": stream.encoding, "delimiter": delimiter}
            yield _without_guards(table)


def _rows(lines: Iterable[str], dialect: dict[str, Any], source: str) -> Iterator[Row]:
    reader = csv.reader(lines, strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, dialect["delimiter"]):
                raise UserError(
                    f"{source}, line {line}: a quote opens a cell that runs to line {reader.line_num}, over "
                    'what look like whole rows. Remove the quote, or write it as "" in a quoted cell.'
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{source}, line {line}: a quote is not closed where its cell ends ({error}). "
            'The file may be cut short. Inside quotes, a quote is written as "".'
        ) from error


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether nearly every line of a row has a whole row's delimiters, as between two stray quotes."""
    between = len(cells) - 1
    text = delimiter.join(cells)
    # Prose seldom has a tab. It has commas, but with a space after them.
    if not between or text.count(delimiter) - between < (1 if delimiter == "\t" else _FEWEST_SWALLOWED):
        return False
    lines = (text if delimiter == "\t" else text.replace(f"{delimiter} ", " ")).splitlines()
    return sum(line.count(delimiter) == between for line in lines) >= max(2, 0.9 * len(lines))


def _without_guards(table: Table) -> Table:
    """Our own predictions, without the apostrophes that keep a spreadsheet from running their cells."""
    if not {"labels", "review"}.issubset(table.names):
        return table
    cells = {position: unguarded(column) for position, column in table.cells.items()}
    return replace(table, names=unguarded(pa.array(table.names)).to_pylist(), cells=cells)


def _find_delimiter(sample: str, request: Request, usual: str) -> str:
    """The one that shows the expected names, or else cuts the most rows into the same number of cells."""

    def merit(delimiter: str) -> tuple[int, float, int]:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = list(islice(filter(None, reader), HEAD_ROWS))
        named = max((count_expected(row, request) for row in rows[:20]), default=0)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return named, round(count / max(1, len(rows)), 1), width

    merits = {delimiter: merit(delimiter) for delimiter in usual + _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    named, share, _ = merits[best]
    is_one_column = named == merits["\t"][0] and (named or not request.usual.get("header", True))
    if 1 in request.names_by_width and share < 1 and is_one_column:
        return "\t"  # The commas belong to the text.
    return best if share >= 0.5 or named > merits[usual][0] else usual


def _find_quoting(sample: list[str], delimiter: str, reopen: Callable[[], Any]) -> dict[str, Any]:
    """Standard quoting, unless the file breaks it and keeps to another."""
    padded = re.compile(rf'{re.escape(delimiter)} +"[^"]')
    standard = {
        "delimiter": delimiter,
        "skipinitialspace": delimiter == " " or any(map(padded.search, sample)),
    }
    for dialect in (standard, {**standard, "escapechar": "\\"}):
        # Many TSV files use no quoting at all, which shows only where a text starts with a quote.
        with reopen() if delimiter == "\t" else nullcontext(sample) as lines:
            if _keeps_to(lines, dialect):
                return dialect
    return {**standard, "quoting": csv.QUOTE_NONE} if delimiter == "\t" else standard


def _keeps_to(lines: Iterable[str], dialect: dict[str, Any]) -> bool:
    reader = csv.reader(lines, strict=True, **dialect)
    last_whole = 0
    try:
        for _ in reader:
            last_whole = reader.line_num
    except csv.Error as error:
        # A last line that ends inside quotes is cut short, which is no fault of the dialect.
        return "end of data" in str(error) and reader.line_num == last_whole + 1
    return True
