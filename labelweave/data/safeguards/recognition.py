"""Finds a model's training rows in a later export, although features, ids and tags may have changed."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import entr

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.label_matrices import replace_rows, row_sums, take_labels
from labelweave.data.dataset import Dataset
from labelweave.data.features.hashes import row_hashes
from labelweave.data.labels import Labels
from labelweave.data.model import Model
from labelweave.data.safeguards.row_filter import copy_keys
from labelweave.data.safeguards.training_record import (
    TrainingRecord,
    columns_of,
    id_hashes,
    labelset_hashes,
    part_hashes,
)

_POSSIBLE_ROWS_PER_ROW = 10
_MOST_PARTS_TO_LEAVE_OUT_TWO = 8
_MOST_COUNTERS, _LONGEST_SHIFT, _ROWS_TO_SHIFT = 30, 400, 200


@dataclass(frozen=True)
class KnownRows:
    """What a model knows of each of the n rows of a data set.

    Attributes
    ----------
    source : array of n int
        The training row that it is, or is a copy of; -1 for a row that the model never saw.
    former_labels : CSR matrix of shape (n, q)
        The labels that the model was taught for it; today's, for a row that it never saw. NaN is unknown.
    corrected : array of n bool
        Whether its labels have changed since.
    independent : array of n bool
        Whether it is a training row whose labels were not taken from an earlier model.
    """

    source: Array
    former_labels: Matrix
    corrected: Array
    independent: Array

    @property
    def seen(self) -> Array:
        return self.source >= 0


@dataclass(frozen=True)
class RowsToFind:
    """The hashes of a model's training rows, or of a data set's rows, to look for in another data set."""

    hashes: Array
    record: TrainingRecord | None
    has_text: bool

    @classmethod
    def of(cls, rows: Model | Dataset) -> "RowsToFind":
        has_text = bool(rows.layout.named("text"))
        if isinstance(rows, Model):
            return cls(rows.row_hashes, rows.record, has_text)
        return cls(rows.row_hashes(), TrainingRecord.of(rows), has_text)

    @property
    def repeat_by_chance(self) -> bool:
        """Whether the columns have so few values that equal rows are separate cases, and not copies."""
        n = len(self.hashes)
        if self.has_text or 2 * len(np.unique(self.hashes)) > n:
            return False
        columns = [self.hashes] if self.record is None else self.record.part_hashes.T
        # The log of the number of rows that the columns could make, were they independent.
        variety = sum(entr(np.unique(column, return_counts=True)[1] / n).sum() for column in columns)
        return bool(variety < np.log(_POSSIBLE_ROWS_PER_ROW * n))


def recognise(model: Model, dataset: Dataset) -> KnownRows:
    """`dataset` must have been read with `like=model`."""
    source = find_training_rows(model, dataset)
    seen = source >= 0
    today, independent = dataset.truth, seen.copy()
    former = today
    if (record := model.record) is not None:
        taught = (
            Labels(record.labels, model.label_names, unknown=record.unknown).take(source[seen]).with_gaps()
        )
        columns = np.arange(today.shape[1])
        taught = take_labels(taught, np.where(columns < taught.shape[1], columns, -1))
        former = replace_rows(today, np.flatnonzero(seen), taught)
        independent[seen] = record.independent[source[seen]]
    elif _labels_have_changed(model, dataset.take(seen), source[seen]):
        # The file does not hold the old labels. The model's answers are the nearest thing to them.
        former = replace_rows(today, np.flatnonzero(seen), model.predict_all(dataset.take(seen)).labels)
    changed = (former != today) > (today != today)
    return KnownRows(source, former, row_sums(changed) > 0, independent)


def find_training_rows(model: Model, dataset: Dataset) -> Array:
    """For each row, the position of the training row that it is or repeats, or -1."""
    return find_rows(RowsToFind.of(model), dataset)


def were_seen(old: RowsToFind, dataset: Dataset) -> Array:
    """For each row of `dataset`, whether it is or repeats an `old` row, even one outside a model's sample."""
    seen = find_rows(old, dataset) >= 0
    if old.record is None or old.record.all_rows is None or old.repeat_by_chance:
        return seen
    return np.asarray(seen | old.record.all_rows.holds(copy_keys(dataset.features)))


def find_rows(old: RowsToFind, dataset: Dataset) -> Array:
    """For each row of `dataset`, the position of the `old` row that it is or repeats, or -1.

    Both were read in the same way, so the labels of one begin with those of the other.
    """
    hashes, old_hashes, record = dataset.row_hashes(), old.hashes, old.record
    if record is None:
        return _first_found(_look_up(hashes, old_hashes), _by_shifted_counter(old_hashes, dataset))

    labels, old_labels = labelset_hashes(dataset.labels.matrix), labelset_hashes(record.labels)
    # The labels are compared like one more column, the last.
    cells = np.column_stack([part_hashes(dataset.features), labels])
    old_cells = np.column_stack([record.part_hashes, old_labels])

    ids, by_id = id_hashes(dataset), np.full(len(dataset), -1)
    if ids is not None and record.id_hashes is not None:
        unchanged = _look_up(ids + hashes, record.id_hashes + old_hashes)
        pairs = np.where(ids == 0, -1, _first_found(unchanged, _look_up(ids, record.id_hashes)))
        by_id = _confirmed(pairs, cells, old_cells)

    if old.repeat_by_chance:
        return by_id if (by_id >= 0).any() else _whole_export(hashes, labels, old_hashes, old_labels)
    source = _first_found(
        np.where(old_hashes[by_id] == hashes, by_id, -1),
        _look_up(hashes + labels, old_hashes + old_labels),
        _look_up(hashes, old_hashes),
        by_id,
    )
    # A training row that has turned up already cannot also be a changed one.
    absent = np.flatnonzero(~np.isin(old_hashes, old_hashes[source[source >= 0]]))
    if len(absent) and (source < 0).any():
        source[source < 0] = _by_unchanged_columns(cells[source < 0], old_cells, absent)
    return source


def _look_up(keys: Array, old_keys: Array) -> Array:
    """The first position of each key among the old ones, or -1."""
    distinct, first = np.unique(old_keys, return_index=True)
    at = np.minimum(np.searchsorted(distinct, keys), len(distinct) - 1)
    return np.where(distinct[at] == keys, first[at], -1)


def _first_found(*attempts: Array) -> Array:
    return np.select([found >= 0 for found in attempts], attempts, -1)


def _agreement(cells: Array, old_cells: Array, partners: Array) -> tuple[Array, Array, Array]:
    """For each column: how often partners agree, how often by chance, and whether the gap is real.

    Chance is measured on each partner's neighbour. In a sorted file, rows that merely have the same
    position agree as often as neighbours do.
    """
    observed = (cells == old_cells[partners]).mean(axis=0)
    chance = (cells == old_cells[partners - 1]).mean(axis=0)
    return observed, chance, observed - chance > min(0.9, 0.1 + len(cells) ** -0.5)


def _confirmed(pairs: Array, cells: Array, old_cells: Array) -> Array:
    """Keeps the pairs that are likelier to be one row than two (Fellegi and Sunter, 1969).

    Ids that only count rows, or were reused, make pairs that agree no more than chance would have it.
    """
    rows = np.flatnonzero(pairs >= 0)
    confirmed = np.full(len(pairs), -1)
    if len(rows):
        observed, chance, telling = _agreement(cells[rows], old_cells, pairs[rows])
        same, other = 0.9 * observed[telling] + 0.1 * chance[telling], np.maximum(chance[telling], 1e-3)
        agrees = (cells[rows] == old_cells[pairs[rows]])[:, telling]
        rows = rows[np.log(np.where(agrees, same / other, (1 - same) / (1 - other))).sum(axis=1) > 0]
        confirmed[rows] = pairs[rows]
    return confirmed


def _by_unchanged_columns(cells: Array, old_cells: Array, absent: Array) -> Array:
    """Pairs rows with the `absent` training rows by one column, or by all but one or two.

    The choice that pairs most rows beyond chance is taken, if the remaining columns bear it out.
    """
    width = cells.shape[1] - 1
    sizes = {1, width - 1, width - 2 if width <= _MOST_PARTS_TO_LEAVE_OUT_TWO else 1} & set(range(1, width))
    distinct = ~pd.Index(old_cells[absent, :width].sum(axis=1)).duplicated()
    best, most = np.full(len(cells), -1), 0.0
    for key in (list(key) for size in sorted(sizes) for key in combinations(range(width), size)):
        keys, old_keys = cells[:, key].sum(axis=1), old_cells[:, key].sum(axis=1)[absent]
        found = _first_found(
            _look_up(keys + cells[:, -1], old_keys + old_cells[absent, -1]), _look_up(keys, old_keys)
        )
        rows = np.flatnonzero(found >= 0)
        # A new row finds a partner by chance as often as one training row finds another.
        collisions = pd.Index(old_keys[distinct]).duplicated(keep=False).mean()
        by_chance = collisions * len(cells)
        gain = min(len(rows), len(absent)) - 1.25 * by_chance - 3 * np.sqrt(by_chance)
        if gain > most:
            # Partners that were chosen for their labels would seem to agree on them.
            _, _, telling = _agreement(cells[rows], old_cells, absent[_look_up(keys[rows], old_keys)])
            if np.delete(telling, key).any():
                best, most = np.where(found >= 0, absent[found], -1), gain
    return best


def _whole_export(hashes: Array, labels: Array, old_hashes: Array, old_labels: Array) -> Array:
    """Matches rows that repeat by chance, if the export holds all training rows: first, last or shuffled."""
    n = len(old_hashes)
    source = np.full(len(hashes), -1)
    for rows in (slice(None, n), slice(-n, None)):
        if np.array_equal(hashes[rows], old_hashes):
            source[rows] = np.arange(n)
            return source
    # In another order, every training row must have a twin of its own, labels and all.
    twins = _look_up(_with_occurrence(hashes + labels), _with_occurrence(old_hashes + old_labels))
    return twins if (twins >= 0).sum() == n else source


def _with_occurrence(keys: Array) -> Array:
    """Adds to each key how often it came before, so that repeats pair up one to one."""
    return keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)


def _by_shifted_counter(old_hashes: Array, dataset: Dataset) -> Array:
    """For a model with no record: finds the rows in which one count, such as an age in days, has moved on.

    A row's hash is a sum over its cells, so one cell's share can be exchanged for another value's.
    """
    features, hashes = dataset.features, dataset.row_hashes()
    source = np.full(len(dataset), -1)
    unknown = np.flatnonzero(~np.isin(hashes, old_hashes))
    absent = old_hashes[~np.isin(old_hashes, hashes)]
    numbers = [column for column, kind in enumerate(features.kinds) if kind == "number"]
    if not len(unknown) or not len(absent) or len(numbers) > _MOST_COUNTERS:
        return source

    def shifted(column: int, rows: Array, shifts: Array | int) -> Array:
        now = columns_of(features, np.array([column])).take(rows)
        then = replace(now, values=dense(now.values) - np.reshape(shifts, (-1, 1)))
        return hashes[rows] - row_hashes(now) + row_hashes(then)

    sample = unknown[:: -(-len(unknown) // _ROWS_TO_SHIFT)]
    shifts = np.arange(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1)
    for column in numbers:
        tried = shifted(column, np.tile(sample, len(shifts)), np.repeat(shifts, len(sample)))
        found = np.isin(tried, absent).reshape(len(shifts), -1).sum(axis=1)
        if found.max() > 2 * np.sort(found)[-2] + 2:
            source[unknown] = _look_up(shifted(column, unknown, shifts[found.argmax()]), old_hashes)
            break
    return source


def _labels_have_changed(model: Model, seen: Dataset, source: Array) -> bool:
    """For a model with no record: whether its summary proves that its rows had other labels."""
    known, n, today = len(model.label_names), len(model.row_hashes), seen.labels.counts()
    if np.array_equal(model.row_hashes[source], model.row_hashes) and "data_fingerprint" in model.summary:
        then = replace(seen, labels=Labels(seen.labels.matrix[:, :known], model.label_names))
        if np.array_equal(seen.row_hashes(), model.row_hashes):
            return bool(today[known:].any()) or not then.has_fingerprint(model.summary["data_fingerprint"])
    counts = np.pad(model.summary["label_counts"], (0, len(today) - known))
    missing = (~np.isin(model.row_hashes, model.row_hashes[source])).sum()
    return bool(np.abs(today - counts).max() > abs(len(seen) - n + missing) + missing)
