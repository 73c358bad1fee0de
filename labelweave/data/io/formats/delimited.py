"""CSV and TSV.

Arrow parses each stretch of lines that are all plain rows, which is several times faster. Python's reader
takes the rest, because Arrow accepts broken quotes and cannot say on which line a row starts.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name
from labelweave.data.io.formats import plain_name
from labelweave.data.io.formats.grid import HEAD_ROWS, PlainRows, Row, are_plain, count_expected, read_grid
from labelweave.data.io.formulas import unguarded
from labelweave.data.io.streams import open_text, share_read
from labelweave.data.io.table import Request, Table
from labelweave.data.schema.cells import TEXT, matches

_SAMPLE_CHARACTERS = 200_000
_STRETCH_CHARACTERS = 200_000
# With fewer lines, setting up the columns costs Arrow more than it saves.
_FEWEST_FOR_ARROW = 32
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
        parser = _Parser(_find_quoting(sample, delimiter, reopen), source)
        for table in read_grid(parser.rows(sample, stream), source, "line", request, parser.expect):
            table.style |= {"encoding": stream.encoding, "delimiter": delimiter}
            table.share_read = share_read(stream)
            yield _without_guards(table)


class _Parser:
    """Cuts lines into rows. Once it is told what to `expect`, it hands plain stretches to Arrow."""

    def __init__(self, dialect: dict[str, Any], source: str) -> None:
        self.dialect, self.delimiter, self.source = dialect, dialect["delimiter"], source
        self.expect(None, 0)

    def expect(self, header: list[Any] | None, width: int) -> None:
        self.header, self.width = header, width

    def rows(self, lines: list[str], stream: IO[str]) -> Iterator[Row]:
        first = 1
        while lines:
            if plain := self._by_arrow(lines, first):
                first += len(lines)
                yield first - 1, plain
            else:
                first = yield from self._by_python(lines, stream, first)
            lines = stream.readlines(_STRETCH_CHARACTERS)

    def _by_arrow(self, lines: list[str], first: int) -> PlainRows | None:
        is_standard = self.dialect == {"delimiter": self.delimiter, "skipinitialspace": False}
        # Arrow would drop a byte-order mark at the start.
        if not (self.width and is_standard) or len(lines) < _FEWEST_FOR_ARROW or lines[0][0] == "\ufeff":
            return None
        # A quick way out for the commonest obstacle, a cell of several lines.
        if any(line.count('"') % 2 for line in lines):
            return None
        names, gap = list(map(str, range(self.width))), rf"\x{{{ord(self.delimiter):x}}}"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{gap}][^{gap}]*|)'
        try:
            quoted = pa.array([line for line in lines if '"' in line], TEXT)
            if not matches(quoted, rf"{cell}(?:{gap}{cell})*\r?\n?").all():
                return None
            content = "".join(lines).encode()
            table = arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self.delimiter),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
            )
        except ValueError:
            return None
        if len(table) != len(lines) or not are_plain(table, self.header):
            return None
        return PlainRows(table.append_column(str(self.width), [first + np.arange(len(lines))]))

    def _by_python(self, lines: list[str], stream: IO[str], first: int) -> Generator[Row, None, int]:
        """The rows that start in `lines`, and then the next line's number. The last may run into `stream`."""
        reader = csv.reader(chain(lines, stream), strict=True, **self.dialect)
        line, end = first, first + len(lines)
        try:
            for cells in reader:
                following = first + reader.line_num
                if following > line + 1 and _swallows_rows(cells, self.delimiter):
                    raise UserError(
                        f"{self.source}, line {line}: a quote opens a cell that runs to line "
                        f"{following - 1}, over what look like whole rows. "
                        'Remove the quote, or write it as "" in a quoted cell.'
                    )
                yield line, cells
                if (line := following) >= end:
                    break
        except csv.Error as error:
            raise UserError(
                f"{self.source}, line {line}: a quote is not closed where its cell ends ({error}). "
                'The file may be cut short. Inside quotes, a quote is written as "".'
            ) from error
        return line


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
    """In a file of our own predictions, removes the apostrophes that were added to disable formulas."""
    if not {"labels", "review"}.issubset(table.names):
        return table
    cells = {position: unguarded(column) for position, column in table.cells.items()}
    return replace(table, names=unguarded(pa.array(table.names)).to_pylist(), cells=cells)


def _find_delimiter(sample: str, request: Request, usual: str) -> str:
    """The delimiter that yields the expected column names, or else the most rows of equal width."""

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
    """The arguments for `csv.reader`: standard quoting if that parses, else backslash escapes or none."""
    padded = re.compile(rf'{re.escape(delimiter)} +"[^"]')
    standard = {
        "delimiter": delimiter,
        "skipinitialspace": delimiter == " " or any(map(padded.search, sample)),
    }
    for dialect in (standard, {**standard, "escapechar": "\\"}):
        # Many TSV files use no quoting at all, which shows only where a text starts with a quote.
        with reopen() if delimiter == "\t" else nullcontext(sample) as lines:
            if _parses_as(lines, dialect):
                return dialect
    return {**standard, "quoting": csv.QUOTE_NONE} if delimiter == "\t" else standard


def _parses_as(lines: Iterable[str], dialect: dict[str, Any]) -> bool:
    reader = csv.reader(lines, strict=True, **dialect)
    last_whole = 0
    try:
        for _ in reader:
            last_whole = reader.line_num
    except csv.Error as error:
        # A last line that ends inside quotes is cut short, which is no fault of the dialect.
        return "end of data" in str(error) and reader.line_num == last_whole + 1
    return True
