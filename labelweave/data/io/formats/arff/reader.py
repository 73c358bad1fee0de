"""ARFF, dense or sparse, with labels named by a Mulan XML file beside it or by MEKA's `-C`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name, exists
from labelweave.data.io.formats import plain_name
from labelweave.data.io.formats.arff.digits import DigitRows
from labelweave.data.io.formats.arff.header import Header, meka_labels, mulan_labels, read_header
from labelweave.data.io.formats.arff.values import Values, split_lines, split_plain
from labelweave.data.io.streams import open_text, share_read
from labelweave.data.io.table import Request, Table
from labelweave.data.schema.cells import TEXT, distinct, matches, to_numpy
from labelweave.data.schema.names import listing

# Small enough for the passes over a block to stay in the processor's cache.
_BLOCK_CHARACTERS = 500_000
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan"
_JAVA_DATE_PARTS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "'": "",
}  # fmt: skip


def read(location: Location, request: Request) -> Iterator[Table]:
    source = display_name(location)
    with open_text(location, request.options.encoding, request.usual.get("encoding")) as stream:
        header = read_header(stream, source)
        labels = [] if request.options.labels or request.usual else _declared_labels(location, header)
        converter = _Converter(header, source)
        line = header.lines + 1
        block = stream.read(_BLOCK_CHARACTERS) + stream.readline()
        while True:
            table, line = converter.read(block, line)
            table.label_columns = labels
            table.style["encoding"] = stream.encoding
            table.share_read = share_read(stream)
            yield table
            if not (block := stream.read(_BLOCK_CHARACTERS) + stream.readline()):
                return


def _declared_labels(location: Location, header: Header) -> list[str]:
    path, name = os.fspath(location), plain_name(location)
    folder = path[: path.rfind(name.name)]
    # Mulan's NAME-train.arff and NAME-test.arff share NAME.xml.
    for stem in (name.stem, re.sub(r"[-_](train|test)$", "", name.stem)):
        if exists(f"{folder}{stem}.xml"):
            return mulan_labels(f"{folder}{stem}.xml")
    return meka_labels(header, display_name(location))


class _Converter:
    """Turns the text of values into numbers, as the header declares them."""

    def __init__(self, header: Header, source: str) -> None:
        self.header, self.source = header, source
        self.width = len(header.names)
        self.digits = DigitRows(header)
        self.written = [*header.strings, *header.dates]
        self.is_number = np.ones(self.width, dtype=bool)
        self.is_number[[*header.levels, *self.written]] = False
        # Attributes with the same values share a row of the table that codes are looked up in.
        lists = {id(levels): levels for levels in header.levels.values()}
        rows = {key: row for row, key in enumerate(lists)}
        self.codes = [{level: code for code, level in enumerate(levels)} for levels in lists.values()]
        self.code_row = np.full(self.width, -1)
        self.code_row[list(header.levels)] = [rows[id(levels)] for levels in header.levels.values()]

    def read(self, block: str, line: int) -> tuple[Table, int]:
        """The rows of a block that starts at this line, and the line that follows it."""
        rows = block.strip("\n")
        first = line + block.index(rows[:1])
        cells = {}
        if (matrix := self.digits.read(rows)) is not None:
            lines, last = np.arange(first, first + len(matrix)), first + len(matrix) - 1
        else:
            values = split_plain(rows, first, self.width) or split_lines(rows, first, self.width, self.source)
            matrix = self._dense(values) if values.columns is None else self._sparse(values)
            cells = {position: self._written_column(values, position) for position in self.written}
            lines, last = values.lines, first + rows.count("\n")
        table = Table(self.source, self.header.names, lines, cells, matrix=matrix, levels=self.header.levels)
        return table, last + len(block) - len(rows) - (first - line)

    def _dense(self, values: Values) -> Array:
        columns = np.tile(np.arange(self.width, dtype=np.int32), len(values.lines))
        return self._numbers(values, columns).reshape(-1, self.width)

    def _sparse(self, values: Values) -> sparse.csr_array:
        assert values.columns is not None and values.row_starts is not None
        self._check_indices(values)
        parts = self._numbers(values, values.columns), values.columns, values.row_starts.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=(len(values.lines), self.width), copy=True)
        if not matrix.has_canonical_format:
            matrix.sum_duplicates()
            for row in np.flatnonzero(np.diff(matrix.indptr) != np.diff(values.row_starts)):
                raise UserError(f"{self.source}, line {values.lines[row]}: the row gives an index twice.")
        matrix.eliminate_zeros()
        return matrix

    def _numbers(self, values: Values, columns: Array) -> Array:
        numbers = np.zeros(len(columns))
        is_number = self.is_number.take(columns)
        if is_number.any():
            numbers[is_number] = self._parse(values, is_number)
        code_rows = self.code_row.take(columns)
        is_nominal = code_rows >= 0
        if is_nominal.any():
            numbers[is_nominal] = self._look_up(values, is_nominal, code_rows[is_nominal])
        return numbers

    def _parse(self, values: Values, chosen: Array) -> Array:
        text = values.text.filter(chosen)
        try:
            numbers = to_numpy(text.cast(pa.float64()))
        except pa.ArrowInvalid:
            wrong = ~matches(text.fill_null("0"), _NUMBER)
            raise self._error(values, np.flatnonzero(chosen)[wrong.argmax()], "is not a number") from None
        if (huge := np.abs(numbers) > limits.MAGNITUDE).any():
            raise self._error(values, np.flatnonzero(chosen)[huge.argmax()], "is infinite or too large")
        return numbers

    def _look_up(self, values: Values, chosen: Array, code_rows: Array) -> Array:
        text = values.text.filter(chosen)
        words, word_numbers = distinct(text)
        pair_numbers, pairs = pd.factorize(code_rows * len(words) + word_numbers)
        known = [self.codes[pair // len(words)].get(words[pair % len(words)], -1) for pair in pairs.tolist()]
        codes = np.array(known, dtype=float).take(pair_numbers)
        if text.null_count:
            codes[to_numpy(text.is_null())] = np.nan
        if (unknown := codes < 0).any():
            first = unknown.argmax()
            cause = f"is not among its values, {listing(self.codes[code_rows[first]])}"
            raise self._error(values, np.flatnonzero(chosen)[first], cause)
        return codes

    def _written_column(self, values: Values, position: int) -> pa.Array:
        places = np.arange(position, len(values.lines) * self.width, self.width)
        if values.columns is not None:
            given = np.flatnonzero(values.columns == position)
            places[:] = -1
            places[self._rows(values, given)] = given
        text = values.text.take(pa.array(places, mask=places < 0))
        if position not in self.header.dates:
            return text
        java = self.header.dates[position]
        pattern = re.sub("|".join(_JAVA_DATE_PARTS), lambda part: _JAVA_DATE_PARTS[part[0]], java)
        dates = pd.Series(pd.NaT, index=range(len(text)), dtype="datetime64[us, UTC]")
        with suppress(ValueError, re.error):
            dates = pd.to_datetime(text.to_pandas(), format=pattern or "ISO8601", errors="coerce", utc=True)
        for row in np.flatnonzero(dates.isna().to_numpy() & to_numpy(text.is_valid())):
            raise self._error(values, places[row], f"is not a date of the form {java or 'yyyy-MM-dd'}")
        if matches(text, r".*\d:\d\d.*[-+]\d\d:?\d\d").any():
            # As text, each time keeps its own zone.
            moments = (
                cell and pd.to_datetime(cell, format=pattern or "ISO8601") for cell in text.to_pylist()
            )
            return pa.array([moment.isoformat() if moment else None for moment in moments], TEXT)
        return pa.array(dates)

    def _check_indices(self, values: Values) -> None:
        assert values.columns is not None
        for place in np.flatnonzero(values.columns >= self.width):
            raise UserError(
                f"{self.source}, line {values.lines[self._rows(values, place)]}: index "
                f"{values.columns[place]} is past the last attribute, which has index {self.width - 1}."
            )

    def _rows(self, values: Values, places: Array | np.integer) -> Any:
        if values.row_starts is None:
            return places // self.width
        return np.searchsorted(values.row_starts, places, side="right") - 1

    def _error(self, values: Values, place: np.integer, cause: str) -> UserError:
        column = place % self.width if values.columns is None else values.columns[place]
        return UserError(
            f"{self.source}, line {values.lines[self._rows(values, place)]}, attribute "
            f"{self.header.names[column]!r}: {quote_cell(values.text[int(place)].as_py())} {cause}."
        )
