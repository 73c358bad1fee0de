"""A labelled file in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import require_room_for_array
from labelweave.core.parallel.fingerprint import AsArray, Fingerprints
from labelweave.core.supervision import Supervision
from labelweave.data.assembly import LabelReader, assemble, label_columns
from labelweave.data.features.hashes import row_hashes
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.typed import FeatureReader, Features, read_measure
from labelweave.data.io.formats import is_location, plain_name, read_tables
from labelweave.data.io.patterns import expand
from labelweave.data.io.streams import open_text
from labelweave.data.io.table import Request, Table
from labelweave.data.labels import (
    Labels,
    LabelSource,
    ParsedLabels,
    ask_for_labels,
    bookkeeping_columns,
    find_label_columns,
)
from labelweave.data.labels.matrix import as_flags
from labelweave.data.labels.rules import completed, resolve_rules
from labelweave.data.labels.rules_file import read_rules
from labelweave.data.labels.weights import read_weights
from labelweave.data.options import DataOptions, flag
from labelweave.data.schema.cells import as_text, to_numpy, trimmed
from labelweave.data.schema.conventions import Conventions
from labelweave.data.schema.kinds import FEATURE_KINDS, measure_kind
from labelweave.data.schema.layout import Layout, infer_layout
from labelweave.data.schema.names import listing, locate, select, select_one

# Past this many cells, a fingerprint hashes only those that are stored, and says so in front.
_MOST_CELLS_TO_HASH, _SPARSE = 2**31, "sparse-"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """n rows with their features and q labels.

    Attributes
    ----------
    labels : Labels
        The sparse label matrix and the names. `Y`, `truth`, `label_names` and `blank_rows` come from it.
    unseen_labels : list of str
        After `read_dataset(..., like=...)`, the last labels: those that the first file did not have.
    features : Features
        The typed columns, from which each fold learns its own `FeatureSteps`.
    ids : array of n str, or None
    row_numbers : array of shape (n,)
        The line or row of the file that each row came from.
    groups, times : array of shape (n,), or None
        What the `group` and `time` options named, as numbers.
    notes : list of str
        What the user should know about how the file was read.
    """

    name: str
    layout: Layout
    features: Features
    labels: Labels
    row_numbers: Array
    ids: Array | None = None
    id_name: str | None = None
    groups: Array | None = None
    times: Array | None = None
    other_columns: dict[str, Array] = field(default_factory=dict)
    unseen_labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} rows, {len(self.label_names):,} labels>"

    @cached_property
    def Y(self) -> Array:
        """A dense copy of the labels: n × q, uint8, or floats with NaN if some cells are unknown."""
        advice = "Use `truth`, which is sparse."
        require_room_for_array(self.labels.matrix.shape, advice, bytes_per_cell=3)
        return self.truth.toarray()

    @cached_property
    def truth(self) -> Matrix:
        """`Y` as a CSR matrix."""
        return self.labels.with_gaps()

    def supervision(self) -> Supervision:
        """The labels, row weights and rules to train with."""
        if self.labels.weights is None and (column := self.layout.named("weight")):
            raise UserError(
                f"The model weights its rows by {column[0]!r}, and {self.name} has no such column. Add it, "
                "or use train to make a model without weights."
            )
        written = self.layout.options.get("rules")
        rules = resolve_rules(written, self.label_names) if written else None
        return Supervision(self.truth, self.labels.weights, rules)

    @property
    def label_names(self) -> list[str]:
        return self.labels.names

    @property
    def blank_rows(self) -> Array | None:
        """The rows whose labels were left blank, and so may not be tagged yet."""
        return self.labels.blank

    @property
    def X(self) -> Matrix:
        """The features as numbers, n × d: categories one-hot, gaps NaN, nothing scaled but text.

        Its categories and words come from all rows. The flows learn them inside each fold instead.
        """
        return self._encoded[1]

    @property
    def feature_names(self) -> list[str]:
        return self._encoded[0].feature_names

    @cached_property
    def _encoded(self) -> tuple[FeatureSteps, Matrix]:
        steps = FeatureSteps("plain")
        return steps, steps.fit_transform(self.features)

    def take(self, rows: Any) -> "Dataset":
        """The rows at these positions, or under this mask or slice."""
        by_row = {name: getattr(self, name) for name in ("row_numbers", "ids", "groups", "times")}
        return replace(
            self,
            features=self.features.take(rows),
            labels=self.labels.take(rows),
            other_columns={name: column[rows] for name, column in self.other_columns.items()},
            **{name: column[rows] for name, column in by_row.items() if column is not None},
        )

    def relabelled(self, Y: Matrix, names: list[str] | None = None) -> "Dataset":
        """The same rows with other labels, in which NaN is unknown."""
        unknown = as_flags(Y != Y)
        labels = replace(self.labels, matrix=as_flags(Y > 0), unknown=unknown if unknown.nnz else None)
        return replace(self, labels=replace(labels, names=names or self.label_names))

    def column(self, name: str) -> Array:
        """Any column but one of tags. Numbers and dates are floats, and the rest is text."""
        names = [*self.features.names, *self.features.texts, *self.other_columns, *self.label_names]
        name = names[select_one(name, names, "this job", self.name)]
        if name in self.other_columns:
            return self.other_columns[name]
        if name in self.features.names or name in self.features.texts:
            return self.features.column(name)
        return self.labels.matrix[:, [self.label_names.index(name)]].toarray().ravel()

    def row_hashes(self) -> Array:
        """A uint64 for each row, from its features alone: it stays the same when tags are corrected."""
        return row_hashes(self.features)

    def fingerprint(self) -> str:
        """A hash of the features and labels. Model files and `retrain` store it, so it must not change."""
        return self._fingerprint(len(self) * len(self.label_names) > _MOST_CELLS_TO_HASH)

    def has_fingerprint(self, stored: str | None) -> bool:
        """Whether a model's fingerprint is that of these rows. In format 1 it hashed every cell."""
        return stored is not None and self._fingerprint(stored.startswith(_SPARSE)) == stored

    def _fingerprint(self, is_sparse: bool) -> str:
        weights = [] if self.labels.weights is None else [self.labels.weights]
        labels = (
            [as_flags(self.truth > 0), as_flags(self.truth != self.truth)]
            if is_sparse
            else AsArray(self.truth)
        )
        return _SPARSE * is_sparse + Fingerprints()([self.row_hashes(), labels, self.label_names, *weights])

    def describe_columns(self) -> list[str]:
        return self.layout.describe()


def read_dataset(
    source: Any,
    labels: str | Sequence[str] | None = None,
    id: str | None = None,
    ignore: str | Sequence[str] = (),
    *,
    options: DataOptions | Mapping[str, Any] | None = None,
    like: Any = None,
    require_labels: bool = True,
    add_checked_rows: bool = True,
    **more_options: Any,
) -> Dataset:
    """Read a labelled file or data frame.

    Parameters
    ----------
    source : path, URL or data frame, or a glob or list of them
        Of rows with one id in several files, the last file's is used.
    labels, id, ignore, options, **more_options
        See `DataOptions`. ARFF and LIBSVM files name their own labels.
    like : Dataset or Model, optional
        Read this file as that one's was read, with its labels first and in its order.
    require_labels : bool, default True
        If False, a file whose labels are not named is read with none.
    add_checked_rows : bool, default True
        Whether a row that is only in the `corrections` is taken from there.

    Examples
    --------
    >>> tickets = read_dataset("tickets.csv", labels="tags")  # doctest: +SKIP
    >>> later = read_dataset("march.xlsx", like=tickets)  # doctest: +SKIP
    """
    given = DataOptions.of(options, labels=labels, id=id, ignore=ignore, **more_options)
    given = replace(given, rules=_rules_for(given, like))
    request = first_request(given) if like is None else like.layout.request(given)
    table, read_labels = assemble(source, request, like, add_checked_rows, keeps_untagged=not require_labels)
    weights, weight_notes = None, list[str]()
    if (position := _weight_position(table, given, like)) is not None:
        table, weights, weight_notes = read_weights(table, position, request)
    if like is None:
        layout, found = _interpret(table, given, require_labels, read_labels)
    else:
        layout, found = like.layout, _labels_like(table, given, like, read_labels)
    if isinstance(given.rules, dict) and found.names:
        found = completed(found, given.rules)
    if found.rows is not None:
        table, weights = table.take(found.rows), None if weights is None else weights[found.rows]

    conventions = Conventions(request, lambda: [table], layout.named)
    features = FeatureReader(layout, conventions).read(table)
    if like is None:
        layout.style |= conventions.observed(table)
    id_position, first = layout.id_position(table, given), expand(source)[0]
    return Dataset(
        name=plain_name(first).stem if is_location(first) else "data",
        layout=layout,
        features=features,
        labels=Labels(
            as_flags(found.matrix), found.names, found.blank, found.unknown, weights, found.rechecked
        ),
        row_numbers=table.places,
        ids=None if id_position is None else to_numpy(as_text(table.column(id_position))),
        id_name=None if id_position is None else table.names[id_position],
        groups=_groups(table, given.group) if given.group else None,
        times=_times(table, given.time, conventions) if given.time else None,
        other_columns=_other_columns(table, layout),
        unseen_labels=[] if like is None else found.names[len(like.label_names) :],
        notes=[*table.notes, *weight_notes, *conventions.notes, *found.notes],
    )


def check_source(source: Any, options: DataOptions | Mapping[str, Any] | None = None) -> None:
    """Raises at once for a file that cannot be read, or that lacks the columns which the options name."""
    given = DataOptions.of(options)
    _rules_for(given, None)
    table = next(read_tables(source, replace(first_request(given), rows=1000)))
    # In these formats, later rows may bring more columns.
    if table.style["format"] == "libsvm" or (table.style["format"] == "jsonl" and given.labels):
        return
    if not find_label_columns(table, given):
        raise UserError(ask_for_labels(table))
    for option in ("id", "group", "time", "weight"):
        if (name := getattr(given, option)) is not None:
            select_one(name, table.names, flag(option), table.source)


def _rules_for(given: DataOptions, like: Any) -> dict[str, Any] | None:
    """The content of the rules. A later file has those of the training file."""
    rules = None if given.rules is None else read_rules(given.rules)
    if like is None:
        return rules
    kept: dict[str, Any] | None = like.layout.options.get("rules")
    if rules not in (None, kept):
        raise UserError("--rules differs from the rules that the model keeps. Use train to change them.")
    return kept


def _weight_position(table: Table, given: DataOptions, like: Any) -> int | None:
    if like is not None:
        layout: Layout = like.layout
        return layout.weight_position(table, given)
    return None if given.weight is None else select_one(given.weight, table.names, "--weight", table.source)


def first_request(options: DataOptions) -> Request:
    names = [*options.labels, *filter(None, [options.id])]
    return Request(options, expected=[part for name in names for part in (name, *name.split(","))])


def _interpret(
    table: Table, options: DataOptions, require_labels: bool, read_labels: LabelReader
) -> tuple[Layout, ParsedLabels]:
    """Finds the labels of a training file, and what each of its other columns is for."""
    positions = find_label_columns(table, options)
    if not positions:
        advice = ask_for_labels(table)
        if require_labels:
            raise UserError(advice)
        no_labels = ParsedLabels(as_flags(np.zeros((len(table), 0))), [], notes=[advice])
        return infer_layout(table, options, []), no_labels
    numbered = _numbered_tags(options)
    found = read_labels(LabelSource(table, positions, options, numbered))
    if not found.names:
        raise UserError(f"{table.source} has no tags in {listing(table.names[p] for p in positions)}.")
    layout = infer_layout(table if found.rows is None else table.take(found.rows), options, positions)
    layout.numbered_tags = numbered
    layout.style |= found.style
    asked_for = select([*options.types, *filter(None, [options.time])], table.names, "--type", table.source)
    own = [p for p in bookkeeping_columns(table, positions) if layout.kinds[p] in FEATURE_KINDS]
    if left_out := [position for position in own if position not in asked_for]:
        for position in left_out:
            layout.kinds[position] = "ignored"
        names = listing(table.names[position] for position in left_out)
        found = found.noted(f"The annotation tool's own columns are not features: {names}. --type adds one.")
    return layout, found


def _labels_like(table: Table, given: DataOptions, like: Any, read_labels: LabelReader) -> ParsedLabels:
    """Reads the labels of a later file as those of the training file were read."""
    layout: Layout = like.layout
    options = DataOptions.of(layout.options, **given.to_dict())
    positions = label_columns(table, given, like)
    numbered = _numbered_tags(given) or layout.numbered_tags
    return read_labels(LabelSource(table, positions, options, numbered, like.label_names, layout.style))


def _numbered_tags(options: DataOptions) -> list[str]:
    if options.label_names is None:
        return []
    with open_text(options.label_names) as stream:
        return [line.strip() for line in stream if line.strip()]


def _groups(table: Table, name: str) -> Array:
    """A number for each group. A row with no group is a group of its own."""
    cells = trimmed(table.column(select_one(name, table.names, "--group", table.source)), [""])
    groups = pd.factorize(cells.to_pandas().str.casefold())[0]
    return np.where(groups < 0, len(groups) + np.arange(len(groups)), groups)


def _times(table: Table, name: str, conventions: Conventions) -> Array:
    position = select_one(name, table.names, "--time", table.source)
    times = read_measure(table, position, measure_kind(table.column(position)), conventions)
    if np.isnan(times).any():
        raise table.error(int(np.isnan(times).argmax()), position, "is empty, and --time needs every row's.")
    return times


def _other_columns(table: Table, layout: Layout) -> dict[str, Array]:
    names = layout.named(*set(layout.kinds) - {"label", *FEATURE_KINDS})
    found = zip(names, locate(names, table.names), strict=True)
    return {name: to_numpy(as_text(table.column(p))) for name, p in found if p is not None}
