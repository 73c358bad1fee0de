"""What each column of the training file is for. A model keeps this, and reads later files by it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labelweave.core.arrays import dense
from labelweave.core.errors import UserError
from labelweave.core.stored import stored
from labelweave.data.io.table import BLOCK_ROWS, Request, Table
from labelweave.data.options import DataOptions
from labelweave.data.schema.dates import DATE_RULES
from labelweave.data.schema.kinds import FEATURE_KINDS, id_rank, infer_kind, is_id_name, unit_of
from labelweave.data.schema.names import counted, glob, listing, locate, repeated_name, select, select_one

_DESCRIPTIONS = {
    "nominal": "category",
    "id": "id, not a feature",
    "group": "group, not a feature",
    "weight": "weight, not a feature",
    "empty": "empty, not a feature",
}
# The options that say what columns mean. The others say how one file was saved.
_KEPT_OPTIONS = (
    "labels", "id", "ignore", "group", "time", "types", "tag_separator", "blank_labels", "label_cutoff",
    "weight", "rules",
)  # fmt: skip
_FEWEST_NOMINAL_IDS = 20


@stored("Layout")
@dataclass(eq=False)
class Layout:
    names: list[str]
    # For each column: one of `FEATURE_KINDS`, "label", "id", "group", "weight", "ignored" or "empty".
    kinds: list[str]
    id_name: str | None
    # The `DataOptions` that say what columns mean, and how the file was saved.
    options: dict[str, Any]
    style: dict[str, Any]
    # The names that tags 0, 1, 2... stand for.
    numbered_tags: list[str] = field(default_factory=list)
    # What is typed after the numbers of a column, such as "kg".
    units: dict[str, str] = field(default_factory=dict)

    def named(self, *kinds: str) -> list[str]:
        return [name for name, kind in zip(self.names, self.kinds, strict=True) if kind in kinds]

    def features(self) -> tuple[list[str], list[str], list[str]]:
        """The names and kinds of the feature columns that are not text, and the names of those that are."""
        measured = set(FEATURE_KINDS) - {"text"}
        return self.named(*measured), [kind for kind in self.kinds if kind in measured], self.named("text")

    def request(self, options: DataOptions, rows: int = BLOCK_ROWS) -> Request:
        """The request for a later file, with the names and style of the training file as hints."""
        features = self.named(*FEATURE_KINDS)
        unlabelled = self.named(*set(self.kinds) - {"label"})
        unweighted = self.named(*set(self.kinds) - {"label", "weight"})
        by_width = {len(names): names for names in (unweighted, features, unlabelled, self.names)}
        return Request(options, rows, features, self.style, by_width)

    def id_position(self, table: Table, options: DataOptions) -> int | None:
        """Where the ids are in this or a later file, if it has any."""
        if options.id is not None:
            return select_one(options.id, table.names, "--id", table.source)
        (position,) = locate([self.id_name], table.names) if self.id_name else [None]
        if position is None:
            named_id = (p for p in table.cells if id_rank(table.names[p]) == 0)
            return next((p for p in named_id if table.names[p] not in self.names), None)
        return position

    def weight_position(self, table: Table, options: DataOptions) -> int | None:
        """Where the weights are in a later file, if it has any. A file that is only tested on needs none."""
        if options.weight is None:
            return next(iter(locate(self.named("weight"), table.names)), None)
        if options.weight != self.options.get("weight") and options.weight not in self.named("weight"):
            raise UserError("--weight differs from how the model was trained. Use train to change it.")
        return self.weight_position(table, DataOptions())

    def may_be_absent(self, names: list[str], table: Table) -> bool:
        """Whether these feature columns, which a later file lacks, are only blank there.

        An export repeats a column as often as its fullest row needs, and JSON leaves out empty members.
        """
        optional = set(self.style.get("optional_keys", ()) if table.style["format"] == "jsonl" else ())
        firsts = [repeated_name(name) or name for name in names if name not in optional]
        return all(first in self.names and locate([first], table.names) != [None] for first in firsts)

    def new_label_columns(self, table: Table) -> list[int]:
        """The columns of a later file that are new, and that a glob of the label columns covers."""
        old = set(locate(self.names, table.names))
        covered = {
            p for pattern in self.options["labels"] if "*" in pattern for p in glob(pattern, table.names)
        }
        return sorted(covered - old)

    def describe(self) -> list[str]:
        """A line for each kind of column."""
        groups: dict[str, list[str]] = {}
        for name, kind in zip(self.names, self.kinds, strict=True):
            groups.setdefault(_DESCRIPTIONS.get(kind, kind), []).append(name)
        most = 8 if len(self.names) > 60 else 60
        return [
            f"{kind} ({counted(len(names), 'column')}): {listing(names, most)}"
            for kind, names in groups.items()
        ]


def infer_layout(table: Table, options: DataOptions, label_positions: list[int]) -> Layout:
    kinds = _declared_kinds(table)
    chosen = _chosen_kinds(table, options, label_positions)
    for position, cells in table.cells.items():
        if position not in chosen:
            kinds[position] = infer_kind(table.names[position], cells)
    for position, kind in chosen.items():
        kinds[position] = kind

    if options.id is None:
        ids = [name for name, kind in zip(table.names, kinds, strict=True) if kind == "id"]
        id_name = min(ids, key=id_rank, default=None)
    else:
        id_name = table.names[select_one(options.id, table.names, "--id", table.source)]
    kept = {name: value for name, value in options.to_dict().items() if name in _KEPT_OPTIONS}
    kept["labels"] = [pattern for pattern in options.labels if not pattern.lower().endswith(".xml")]
    if not set(kinds).intersection(FEATURE_KINDS):
        columns = "; ".join(Layout(table.names, kinds, id_name, kept, {}).describe())
        raise UserError(
            f"{table.source} has no column to learn from: {columns}. --type COLUMN=text adds one."
        )
    units = {table.names[p]: unit_of(cells) for p, cells in table.cells.items() if kinds[p] == "number"}
    found = {name: unit for name, unit in units.items() if unit}
    style = {**table.style, "date_rules": DATE_RULES}
    if style["format"] == "jsonl":
        style["optional_keys"] = [table.names[p] for p, cells in table.cells.items() if cells.null_count]
    return Layout(table.names, kinds, id_name, kept, style, units=found)


def _declared_kinds(table: Table) -> list[str]:
    kinds = ["number"] * len(table.names)
    for position, levels in table.levels.items():
        names_rows = len(levels) >= max(0.9 * len(table), _FEWEST_NOMINAL_IDS)
        kinds[position] = "id" if names_rows and _all_different(table, position) else "nominal"
    if table.matrix is not None and len(table) > 1:
        # Only at the edges: in a bag of words, "id" and "key" are words like any other.
        for position in {0, len(kinds) - 1}.difference(table.cells):
            if is_id_name(table.names[position]) and _all_different(table, position):
                kinds[position] = "id"
    return kinds


def _all_different(table: Table, position: int) -> bool:
    values = dense(table.numbers([position]))
    return len(np.unique(values)) > 0.9 * len(table) and not (values % 1).any()


def _chosen_kinds(table: Table, options: DataOptions, label_positions: list[int]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    for pattern, kind in options.types.items():
        chosen |= dict.fromkeys(select([pattern], table.names, "--type", table.source), kind)
    chosen |= dict.fromkeys(label_positions, "label")
    chosen |= dict.fromkeys(select(options.ignore, table.names, "--ignore", table.source), "ignored")
    for role, name in (("weight", options.weight), ("group", options.group), ("id", options.id)):
        if name is not None:
            position = select_one(name, table.names, f"--{role}", table.source)
            if chosen.get(position) == "label":
                raise UserError(f"Column {table.names[position]!r} cannot be both a label and the --{role}.")
            if chosen.get(position) == "weight":
                raise UserError(f"Column {table.names[position]!r} cannot be both --weight and --{role}.")
            chosen[position] = role
    return chosen
