"""Cutting the rows of an ARFF file into values.

Blocks that are plainly written are cut with a few array operations over their bytes. All others,
and so all that have a mistake to report, are cut line by line.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io.formats.arff.header import QUOTED, split_values, unquote, without_comment
from labelweave.data.schema.cells import TEXT, slices_of

_PAIR = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({QUOTED}|[^,'"][^,]*+)\s*+(?:,|$)""")
_WEIGHT = re.compile(r",\s*\{\s*[-+.\deE]+\s*\}$")
_NEWLINE, _COMMA, _SPACE, _OPEN, _CLOSE, _QUESTION = b"\n, {}?"


@dataclass(frozen=True)
class Values:
    """The values of a block in file order, null for `?`. Dense rows have no `columns` or `row_starts`."""

    text: pa.Array
    lines: Array
    columns: Array | None = None
    row_starts: Array | None = None


def split_plain(block: str, first_line: int, width: int) -> Values | None:
    """The values of a block whose rows are all dense or all sparse, with no quote or comment; or None."""
    if any(mark in block for mark in "'\"%"):
        return None
    raw = np.frombuffer(f"\n{block}\n".encode(), np.uint8)
    is_sparse = "{" in block or "}" in block
    is_gap = (raw == _COMMA) | (raw <= _SPACE)
    if is_sparse:
        is_gap |= (raw == _OPEN) | (raw == _CLOSE)
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    edges += 1
    starts, ends = edges[::2], edges[1::2]
    newlines = np.flatnonzero(raw == _NEWLINE)
    counts = np.diff(np.searchsorted(edges, newlines, side="right")) // 2
    commas = np.count_nonzero(raw == _COMMA)
    if not is_sparse:
        filled = np.flatnonzero(counts)
        if (counts[filled] != width).any() or commas != len(filled) * (width - 1):
            return None
        return Values(_strings(raw, edges), first_line + filled)

    rows = _braced_lines(raw, newlines, edges, counts)
    if rows is None or (counts % 2).any() or commas != len(starts) // 2 - np.count_nonzero(counts):
        return None
    columns = _integers(raw, starts[::2], ends[::2])
    if columns is None or (raw[ends[::2]] == _COMMA).any():
        return None
    row_starts = np.concatenate([[0], np.cumsum(counts[rows] // 2)])
    return Values(_strings(raw, edges.reshape(-1, 4)[:, 2:].ravel()), first_line + rows, columns, row_starts)


def split_lines(block: str, first_line: int, width: int, source: str) -> Values:
    values: list[str] = []
    row_columns: list[list[int] | None] = []
    lines = []
    for number, line in enumerate(block.split("\n"), first_line):
        if not (line := without_comment(line).strip()):
            continue
        try:
            columns, row = _cut_line(line, width)
        except ValueError as error:
            raise UserError(f"{source}, line {number}: {error}.") from None
        values += row
        row_columns.append(columns)
        lines.append(number)
    text = pa.array([None if value == "?" else unquote(value) for value in values], TEXT)
    if all(columns is None for columns in row_columns):
        return Values(text, np.array(lines, dtype=np.int64))
    parts = [np.arange(width) if c is None else np.array(c, dtype=np.int64) for c in row_columns]
    return Values(text, np.array(lines), np.concatenate(parts), np.cumsum([0, *map(len, parts)]))


def _cut_line(line: str, width: int) -> tuple[list[int] | None, list[str]]:
    if line.endswith("}") and _WEIGHT.search(line):
        raise ValueError("this row has a weight, and rows with weights are not supported")
    if not line.startswith("{"):
        values = split_values(line.removesuffix(","))
        if len(values) < width and "," not in re.sub(QUOTED, "", line):
            values = re.findall(rf"{QUOTED}|\S+", line)
        if len(values) != width:
            raise ValueError(f"the row has {len(values)} values, and the header has {width} attributes")
        return None, values
    if not line.endswith("}"):
        raise ValueError("the sparse row has no closing }. The file may be cut short")
    body, start = line[1:-1].strip(), 0
    columns, values = [], []
    while start < len(body):
        if not (pair := _PAIR.match(body, start)):
            raise ValueError(f"expected an index and a value at {quote_cell(body[start:])}")
        columns.append(int(pair[1]))
        values.append(pair[2].rstrip())
        start = pair.end()
    return columns, values


def _braced_lines(raw: Array, newlines: Array, edges: Array, counts: Array) -> Array | None:
    """The lines that hold a row, if each has one pair of braces and no value lies outside them."""
    opens, closes = np.flatnonzero(raw == _OPEN), np.flatnonzero(raw == _CLOSE)
    rows = np.searchsorted(newlines, opens) - 1
    if not np.array_equal(rows, np.searchsorted(newlines, closes) - 1) or (np.diff(rows) == 0).any():
        return None
    inside = np.searchsorted(edges, closes, side="right") - np.searchsorted(edges, opens, side="right")
    return rows if (opens < closes).all() and inside.sum() == 2 * counts.sum() else None


def _integers(raw: Array, starts: Array, ends: Array) -> Array | None:
    lengths = ends - starts
    longest = lengths.max(initial=0)
    if longest > 9:
        return None
    numbers = np.zeros(len(starts), np.int32)
    for place in range(longest):
        digits = (raw.take(ends - (place + 1), mode="clip") - ord("0")) * (lengths > place)
        if digits.max() > 9:
            return None
        numbers += digits * np.int32(10**place)
    return numbers


def _strings(raw: Array, edges: Array) -> pa.Array:
    """The text between each pair of edges."""
    starts = edges[::2]
    lengths = edges[1::2] - starts
    firsts = raw.take(starts)
    if lengths.max(initial=1) == 1:
        text = slices_of(firsts, np.arange(len(starts) + 1))
    else:
        text = slices_of(raw, edges).take(np.arange(0, len(edges), 2))
    missing = (firsts == _QUESTION) & (lengths == 1)
    if not missing.any():
        return text
    valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(TEXT, len(text), [valid, *text.buffers()[1:]])
