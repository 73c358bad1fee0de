"""What CSV files and spreadsheets share: finding the header, and skipping rows that hold no data."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io import limits
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.cells import NOT_A_VALUE, SPACES, TEXT, from_values, matches, trimmed, value_text
from labelweave.data.schema.dates import looks_like_date
from labelweave.data.schema.names import counted, name_key, numbered_name, unique_names
from labelweave.data.schema.numbers import looks_like_number

# A row's number in the file, and its cells.
Row: TypeAlias = tuple[int, list[Any]]

HEAD_ROWS = 100
_BETWEEN_TAGS = re.compile(r" *[,;|] *")
_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum|summe|gesamt|totaal)\s*:?\s*")
_FOOTER = re.compile(
    r"(?i)\W*(total|generated|exported|printed|source:|end of|\d+ (rows?|records?)\b).*|# .*|```"
)


class PlainRows(list[Any]):
    """Consecutive rows that are all data, as an Arrow table whose last column is the row number.

    As a list, it is the cells of the last of them, so the whole passes the checks below as one row.
    """

    def __init__(self, table: pa.Table) -> None:
        super().__init__(column[-1].as_py() for column in table.columns[:-1])
        self.table = table


def are_plain(rows: pa.Table, header: list[Any] | None) -> bool:
    """Whether it is certain that none of these rows is blank, a repeated header or a closing line."""
    first = rows.column(0).combine_chunks()
    ends = ([column[row].as_py() for column in rows.columns] for row in (0, -1))
    return not (
        trimmed(first, [""]).null_count
        or (header and pc.any(pc.equal(first, header[0])).as_py())
        or matches(first, _TOTAL.pattern.replace(r"\s", r"[\pZ\pC]")).any()
        or any(_is_footer(cells, stands_apart=True) for cells in ends)
    )


def read_grid(
    rows: Iterator[Row],
    source: str,
    unit: str,
    request: Request,
    on_header: Callable[[list[Any] | None, int], None] = lambda header, width: None,
) -> Iterator[Table]:
    """The data rows in blocks. `on_header` is told the header, if there is one, and the table's width."""
    blanks: deque[tuple[int, int]] = deque()
    rows = _filled_rows(rows, blanks if request.keeps_blank_rows else deque(maxlen=0))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise UserError(f"{source} is empty.")
    written = [list(map(_text, cells)) for _, cells in head]
    start, is_named = _find_first_row(written, request)
    has_header = request.options.header
    if has_header is None:
        has_header = is_named or not _looks_like_data(written[start:], request)
    width = len(written[start])
    if width > limits.TABLE_COLUMNS:
        raise UserError(f"{source} has {width:,} columns, and the limit is {limits.TABLE_COLUMNS:,}.")
    names = _column_names(written[start], has_header, is_named, request)

    notes = [f"Skipped {counted(start, unit)} of title above {unit} {head[start][0]}."] if start else []
    if not has_header and request.options.header is None and request.usual.get("header", True):
        notes.append(
            f"{source} seems to have no header, so its columns are numbered. --header overrules this."
        )
    header = head[start][1] if has_header else None
    on_header(header, width)
    body = _data_rows(chain(head[start + has_header :], rows), header, width, f"{source}, {unit}", notes)
    if request.keeps_blank_rows:
        body = _with_blank_rows(body, blanks, head[start][0] if has_header or start else 0, width)
    characters = sum(len(cell) + 8 for row in written for cell in row) / len(written)
    size = max(1, min(request.rows, int(BLOCK_CHARACTERS / characters)))
    for block in _blocks(body, width, size):
        *columns, numbers = (column.combine_chunks() for column in block.columns)
        cells, style = dict(enumerate(columns)), {"header": has_header}
        yield Table(source, names, numbers.to_numpy().copy(), cells, unit, style=style, notes=notes.copy())
        notes.clear()


def _blocks(rows: Iterator[Row], width: int, size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows, and then a shorter one. Their last column is the row number."""
    pending = _as_table([], width)
    for is_plain, group in groupby(rows, lambda row: isinstance(row[1], PlainRows)):
        while part := list(islice(group, 1 if is_plain else size - len(pending))):
            more = _as_table(part, width)
            pending = pa.concat_tables([pending, more]) if len(pending) else more
            while len(pending) >= size:
                yield pending[:size]
                pending = pending[size:]
    yield pending


def _as_table(rows: list[Row], width: int) -> pa.Table:
    if rows and isinstance(plain := rows[0][1], PlainRows):
        return plain.table
    columns = zip(*(cells for _, cells in rows), strict=True) if rows else [()] * width
    numbers = pa.array([number for number, _ in rows], pa.int64())
    return pa.table([*map(from_values, columns), numbers], names=list(map(str, range(width + 1))))


def count_expected(row: Sequence[Any], request: Request) -> int:
    """How many cells of a row are names that the header should hold. A number proves nothing."""
    words = (cell for cell in row if isinstance(cell, str) and cell.strip("-+.,0123456789"))
    return len(request.expected_keys.intersection(map(name_key, words)))


def _filled_rows(rows: Iterator[Row], blanks: deque[tuple[int, int]]) -> Iterator[Row]:
    """The rows that hold something. The number and width of each of the others go to `blanks`."""
    for row in rows:
        if any(map(_is_filled, row[1])):
            yield row
        else:
            blanks.append((row[0], len(row[1])))


def _with_blank_rows(
    rows: Iterator[Row], blanks: deque[tuple[int, int]], top: int, width: int
) -> Iterator[Row]:
    """The rows, with the blank ones between `top` and the last of them back in their places."""
    for row in rows:
        while blanks and blanks[0][0] < row[0]:
            number, cells = blanks.popleft()
            # Where rows have delimiters, an empty line is only spacing.
            if number > top and (cells > 1 or width == 1):
                yield number, [None] * width
        yield row


def _find_first_row(rows: list[list[str]], request: Request) -> tuple[int, bool]:
    """The first row below any titles, and whether it holds names that are expected."""
    extents = Counter(max(p for p, cell in enumerate(row) if cell.strip(SPACES)) + 1 for row in rows)
    usual_extent = max(extents, key=lambda extent: (extents[extent] * min(extent, 4), extent))
    filled = [sum(map(_is_filled, row)) for row in rows]
    is_full = [
        len(row) >= usual_extent and 2 * count > max(filled) for row, count in zip(rows, filled, strict=True)
    ]
    named = [count_expected(row, request) for row in rows[:20]]
    if any(named):
        return max(range(len(named)), key=lambda row: (named[row], is_full[row])), True
    return (is_full.index(True) if any(is_full) else 0), False


def _looks_like_data(rows: list[list[str]], request: Request) -> bool:
    """Whether the first row is like the others: numbers above numbers, or values that come again."""
    first, below = rows[0], [row for row in rows[1:] if len(row) == len(rows[0]) and row != rows[0]]
    counting = [str(number) for number in range(len(first) + 1)]
    if len(first) > 1 and first in (counting[:-1], counting[1:]):
        return False
    is_like_others = not request.usual.get("header", True)
    for top, column in islice(zip(first, zip(*below, strict=True), strict=False), 200):
        values = trimmed(pa.array([top, *column], TEXT), NOT_A_VALUE)
        if not values[0].is_valid or values.null_count == len(column):
            continue
        values = values.drop_null()
        typed = looks_like_number(values) | looks_like_date(values) | matches(values, r"\d+([,;|] ?\d+)+")
        is_binary = len(column) > 20 and set(column) == {"0", "1"}
        if (typed[1:].mean() > 0.9 and not typed[0]) or (is_binary and top not in column):
            return False
        tags_below = set(_BETWEEN_TAGS.split(",".join(column))) - {""}
        is_like_others |= bool(typed.mean() > 0.9) or not tags_below.isdisjoint(_BETWEEN_TAGS.split(top))
    return is_like_others


def _column_names(first: list[str], has_header: bool, is_named: bool, request: Request) -> list[str]:
    # A file is matched to the training file by position only if one of the two has no header.
    by_position = request.options.header is False or not (is_named or request.usual.get("header", True))
    if by_position and len(first) in request.names_by_width:
        return request.names_by_width[len(first)]
    return unique_names(first) if has_header else list(map(numbered_name, range(len(first))))


def _data_rows(
    rows: Iterator[Row], header: list[Any] | None, width: int, place: str, notes: list[str]
) -> Iterator[Row]:
    """Rows of the right width, without repeats of the header or closing lines such as a total."""
    held: list[Row] = []
    last = 0
    for row in rows:
        cells, stands_apart, last = row[1], row[0] > last + 1 > 1, row[0]
        if cells == header and width > 1:
            continue
        # A row that may be a closing line is held back until it is known whether data follows it.
        if len(held) < 5 and width > 1 and _is_footer(cells, stands_apart or bool(held)):
            held.append(row)
            continue
        while held:
            yield _to_width(held.pop(0), header, width, place)
        yield row if len(cells) == width else _to_width(row, header, width, place)
    notes += [f"Skipped the closing line {quote_cell(_text(cells[0]))} ({place} {n})." for n, cells in held]


def _is_footer(cells: list[Any], stands_apart: bool) -> bool:
    first = cells[0]
    if not isinstance(first, str):
        return False
    if len(first) < 16 and _TOTAL.fullmatch(first):
        sums = [_text(cell) for cell in cells[1:] if _is_filled(cell)]
        return bool(sums and looks_like_number(pa.array(sums, TEXT)).all())
    is_alone = len(cells) == 1 or (stands_apart and not any(map(_is_filled, cells[1:])))
    return is_alone and bool(_FOOTER.fullmatch(first))


def _to_width(row: Row, header: list[Any] | None, width: int, place: str) -> Row:
    """Pads or trims a row if only empty cells or unnamed columns are affected, and raises otherwise."""
    number, cells = row
    surplus, lacking = cells[width:], header[len(cells) :] if header else [True] * (width - len(cells))
    if not any(map(_is_filled, surplus + lacking)):
        return number, (cells + [""] * width)[:width]
    cause = "A cell that holds the delimiter needs quotes" if surplus else "The row may be cut short"
    raise UserError(
        f"{place} {number}: the row has {counted(len(cells), 'cell')}, and "
        f"{'the header' if header else 'the first row'} has {width}. {cause}."
    )


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip(SPACES)) if isinstance(cell, str) else cell is not None


def _text(cell: Any) -> str:
    return value_text(cell) or ""
