"""The input of every label reader: the label columns, their distinct cells, and the options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.data.io.table import Table
from labelweave.data.labels.literals import parse_literal
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import MISSING, SPACES, SPREADSHEET_ERRORS, as_text, distinct
from labelweave.data.schema.names import fold, locate, name_key

DEFAULT_CUTOFF = 0.5
BLANKS = frozenset((*MISSING, *SPREADSHEET_ERRORS))


@dataclass(eq=False)
class LabelSource:
    """The columns of `table` at `positions`. Readers parse each distinct cell once, and expand by `codes`."""

    table: Table
    positions: list[int]
    options: DataOptions
    # The names of the labels 0, 1, 2...
    numbered: Sequence[str] = ()
    # For a later file: the labels and the `style` of the training file.
    known: Sequence[str] = ()
    usual: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cutoff(self) -> float:
        return self.options.label_cutoff or DEFAULT_CUTOFF

    @property
    def cutoff_rule(self) -> str:
        return f"on from {self.cutoff:g} (--label-cutoff)"

    @property
    def usual_form(self) -> str | None:
        return self.usual.get("label_form")

    @cached_property
    def known_keys(self) -> set[str]:
        return set(map(fold, self.known))

    @cached_property
    def are_members(self) -> bool:
        """Whether the columns are the members of one object or list that --labels names."""
        parents = {name_key(self.table.names[p].rpartition(".")[0]) for p in self.positions}
        return len(parents) == 1 and parents <= set(map(name_key, self.options.labels))

    @cached_property
    def column_labels(self) -> list[str]:
        """The labels' names, if each column is one label."""
        names = [self.table.names[position] for position in self.positions]
        if not self.are_members:
            return names
        names = [name.rpartition(".")[2] for name in names]
        return self.place_names(len(names)) if names == list(map(str, range(len(names)))) else names

    @property
    def may_be_label_columns(self) -> bool:
        """False where the file, the options or the training file say that the cells hold tags."""
        if self.table.declared_tags:
            return False
        if self.known:
            is_named = any(position is not None for position in locate(self.column_labels, self.known))
            return is_named and (len(self.positions) > 1 or len(self.known) == 1 or self.are_members)
        return self.are_members or not (self.numbered or self.options.tag_separator)

    def place_names(self, width: int) -> list[str]:
        """The labels' names, if each place of a list is one label."""
        names = list(self.numbered) or list(map(str, range(width)))
        if len(names) != width or (self.known and self.known_keys.isdisjoint(map(fold, names))):
            raise UserError(
                f"The labels of {self.table.source} are lists with {width:,} places, and "
                f"{len(self.numbered):,} are named. Give --label-names a file with one line for each place."
            )
        return names

    @cached_property
    def _distinct(self) -> tuple[list[str], Array]:
        cells, codes = distinct(pa.concat_arrays([as_text(self.table.column(p)) for p in self.positions]))
        cells = ["" if cell.strip().lower() in SPREADSHEET_ERRORS else cell.strip(SPACES) for cell in cells]
        return cells, codes.reshape(len(self.positions), -1)

    @property
    def cells(self) -> list[str]:
        """The distinct cells of all the label columns."""
        return self._distinct[0]

    @property
    def codes(self) -> Array:
        """An array of columns × rows, with each cell's index in `cells`."""
        return self._distinct[1]

    @cached_property
    def literals(self) -> list[Any]:
        """For each of `cells`, the list or object that it spells, or None."""
        return [
            None if self.known and fold(cell) in self.known_keys else parse_literal(cell)
            for cell in self.cells
        ]

    def error(self, code: int, cause: str) -> UserError:
        """An error about the first cell with this index in `cells`."""
        row, column = np.argwhere(code == self.codes.T)[0]
        return self.table.error(row, self.positions[column], cause)


def is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS
