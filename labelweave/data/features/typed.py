"""Reads the feature columns of a table as numbers, dates, categories and text, before any encoding."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.table import Table, widen
from labelweave.data.schema.cells import (
    NO,
    NOT_A_VALUE,
    TEXT,
    YES,
    distinct,
    is_dated,
    is_numeric,
    to_numpy,
    trimmed,
    trimmed_texts,
    without_point_zero,
)
from labelweave.data.schema.conventions import Conventions
from labelweave.data.schema.dates import parse_dates, typed_seconds
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import fold, listing, locate
from labelweave.data.schema.numbers import parse_numbers, without_unit

_YES_OR_NO = {**dict.fromkeys((*YES, "1"), "yes"), **dict.fromkeys((*NO, "0"), "no")}


@dataclass(frozen=True, eq=False)
class Features:
    """The typed feature columns of some rows, which are the input of the feature steps.

    `names` and `kinds` describe the columns of `values`. There, a date is seconds since 1970 in local time,
    a gap is NaN, and a category is a position in its column's `levels`. Free text is apart, in `texts`.
    """

    names: list[str]
    kinds: list[str]
    values: Matrix
    levels: dict[int, list[str]]
    texts: dict[str, Array]

    def __len__(self) -> int:
        return self.values.shape[0]

    def take(self, rows: Any) -> "Features":
        return replace(self, values=self.values[rows], texts={k: v[rows] for k, v in self.texts.items()})

    def without(self, names: Iterable[str]) -> "Features":
        """The same rows without these columns."""
        names = set(names)
        kept = [column for column, name in enumerate(self.names) if name not in names]
        return Features(
            names=[self.names[column] for column in kept],
            kinds=[self.kinds[column] for column in kept],
            values=join_columns([self.values[:, kept]], kept),
            levels={new: self.levels[old] for new, old in enumerate(kept) if old in self.levels},
            texts={name: texts for name, texts in self.texts.items() if name not in names},
        )

    def column(self, name: str) -> Array:
        """One column: text or category names as strings, numbers and dates as floats."""
        if name in self.texts:
            return self.texts[name]
        position = self.names.index(name)
        values = dense(self.values[:, [position]]).ravel()
        if position not in self.levels:
            return values
        return np.array([*self.levels[position], ""], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]


class FeatureReader:
    """Makes `Features` of the tables of one file, finding the columns of a `Layout` by name."""

    def __init__(self, layout: Layout, conventions: Conventions) -> None:
        self.layout, self.conventions, self.units = layout, conventions, layout.units
        self.names, self.kinds, self.text_names = layout.features()

    def read(self, table: Table) -> Features:
        table, positions = self._locate(table)
        texts = {
            name: trimmed_texts(table.column(position))
            for name, position in zip(self.text_names, positions[len(self.names) :], strict=True)
        }
        levels, ready, converted = {}, {}, {}
        for column, (kind, position) in enumerate(zip(self.kinds, positions, strict=False)):
            if kind == "nominal" and position in table.levels:
                ready[column], levels[column] = position, table.levels[position]
            elif kind == "number" and position not in table.cells and position not in table.levels:
                ready[column] = position
            elif kind in ("number", "date"):
                unit = self.units.get(self.names[column])
                local = not self.conventions.has_first_date_rules
                converted[column] = read_measure(table, position, kind, self.conventions, unit, local)
            else:
                levels[column], converted[column] = _read_category(table.column(position), kind)
        parts = [np.column_stack(list(converted.values())) if converted else np.empty((len(table), 0))]
        if ready:
            parts.append(table.numbers(list(ready.values())))
        return Features(self.names, self.kinds, join_columns(parts, [*converted, *ready]), levels, texts)

    def _locate(self, table: Table) -> tuple[Table, list[Any]]:
        wanted = self.names + self.text_names
        positions = locate(wanted, table.names)
        missing = [name for name, position in zip(wanted, positions, strict=True) if position is None]
        if not missing:
            return table, positions
        if table.style["format"] == "libsvm" and all(name.startswith("feature") for name in missing):
            # Such a file does not say how wide it is: a feature that it never mentions is 0.
            names = table.names + missing
            return self._locate(replace(table, names=names, matrix=widen(table.matrix, len(names))))
        if table.matrix is None and len(missing) < len(wanted) and self.layout.may_be_absent(missing, table):
            blanks = dict(enumerate([pa.nulls(len(table), TEXT)] * len(missing), len(table.names)))
            return self._locate(replace(table, names=table.names + missing, cells=table.cells | blanks))
        needed = [name for name in missing if not self.layout.may_be_absent([name], table)]
        missing = needed or missing
        raise UserError(
            f"{table.source} lacks {'a column' if len(missing) == 1 else 'columns'} that the model needs: "
            f"{listing(missing)}. It has {listing(table.names, 20)}."
        )


def join_columns(parts: list[Matrix], order: Any) -> Matrix:
    """The parts side by side, with their columns sorted by `order`. Sparse if any part is."""
    parts = [part for part in parts if part.shape[1]] or parts[:1]
    if len(parts) == 1:
        joined = parts[0]
    elif any(map(sparse.issparse, parts)):
        joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        joined = np.hstack(parts)
    if len(order) > 1 and (np.diff(order) < 0).any():
        joined = joined[:, np.argsort(order, kind="stable")]
    if not sparse.issparse(joined):
        return np.ascontiguousarray(joined)
    return joined if joined.has_sorted_indices else joined.sorted_indices()


def read_measure(
    table: Table,
    position: int,
    kind: str,
    conventions: Conventions,
    unit: str | None = None,
    local: bool = False,
) -> Array:
    """A column of numbers or dates as floats. A zoned time is its instant, or its `local` clock time."""
    cells = table.column(position)
    if kind == "date" and is_dated(cells):
        return typed_seconds(cells, local)
    if kind == "number" and (is_numeric(cells) or pa.types.is_boolean(cells.type)):
        values = to_numpy(cells.cast(pa.float64(), safe=False))
    else:
        text = without_unit(trimmed(cells, NOT_A_VALUE), unit)
        settle = partial(conventions.settle, kind, table, position)
        if kind == "date":
            values = parse_dates(text, settle, local, conventions.year_may_lead)
        else:
            values = parse_numbers(text, settle)
        unread = np.flatnonzero(np.isnan(values) & to_numpy(text.is_valid()))
        if len(unread):
            remedy = (
                f"or train with --type '{table.names[position]}=category' if it is not a column of {kind}s"
            )
            raise table.error(unread[0], position, f"is not a {kind}. Correct or empty the cell, {remedy}.")
    if (huge := np.abs(values) > limits.MAGNITUDE).any():
        raise table.error(
            int(huge.argmax()), position, "is infinite or too large. Correct or empty the cell."
        )
    return values


def _read_category(cells: pa.Array, kind: str) -> tuple[list[str], Array]:
    """A blank is a category like any other, but in a nominal column it is a gap."""
    if kind == "nominal":
        levels, codes = distinct(trimmed(cells, ("", "?")))
        return levels, np.where(np.array(levels, dtype=object)[codes] == "", np.nan, codes)
    written, codes = distinct(trimmed(cells))
    folded = [without_point_zero(fold(level).removesuffix(".")) for level in written]
    if kind == "yes/no":
        folded = [_YES_OR_NO.get(level, level) for level in folded]
    levels = sorted(set(folded))
    code_of = {level: code for code, level in enumerate(levels)}
    return levels, np.array([code_of[level] for level in folded], dtype=float)[codes]
