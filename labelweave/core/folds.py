"""Folds for cross-validation: stratified by label, by whole groups, or forward in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.validation import check_sparse_labels


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, ascending, to train and to test on. `repeat` and `fold` count from 0."""

    repeat: int
    fold: int
    train: Array
    test: Array


def split_rows(
    Y: Any,
    folds: int = 5,
    repeats: int = 1,
    seed: int = 0,
    groups: Any = None,
    times: Any = None,
    copies: Array | None = None,
) -> list[Split]:
    """The splits of a cross-validation, stratified by the labels `Y` (n × q).

    With `groups` (n values), no group is on both sides of a split. With `times` (n numbers or dates),
    each fold tests on rows later than all of its training rows; nothing is left to chance then, so there
    is only one repeat. With both, a fold does not train on the groups that it tests on.
    With `copies` (n numbers, equal for copies of a row), no fold tests on a copy of a training row.
    """
    if copies is not None:
        if groups is None and times is None and len(np.unique(copies)) >= folds:
            return split_rows(Y, folds, repeats, seed, copies)
        return [
            _without_copies(split, copies) for split in split_rows(Y, folds, repeats, seed, groups, times)
        ]
    if repeats < 1:
        raise UserError(f"There must be at least 1 repeat, not {repeats}.")
    if times is not None:
        return _forward_splits(np.shape(Y)[0], folds, times, groups)
    splits = []
    for repeat in range(repeats):
        if groups is None:
            fold_of = stratified_folds(Y, folds, seed, repeat)
        else:
            fold_of = group_folds(Y, groups, folds, seed, repeat)
        for fold in range(folds):
            tested = fold_of == fold
            splits.append(Split(repeat, fold, np.flatnonzero(~tested), np.flatnonzero(tested)))
    return splits


def stratified_folds(Y: Any, folds: int = 5, seed: int = 0, repeat: int = 0) -> Array:
    """The fold of each row, by iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011).

    The label with the fewest unplaced rows goes next, and each of its rows joins the fold that has least
    of it. An empty fold wins every such comparison, so none stays empty.
    """
    by_row = check_sparse_labels(Y, np.shape(Y)[0])
    n = by_row.shape[0]
    _require_enough(folds, folds, n, "rows")
    rng = stream(seed, "folds", repeat)
    order = rng.permutation(n)
    by_row = by_row[order]
    by_label = by_row.tocsc()
    fold_of = np.empty(n, dtype=np.int64)
    fold_of[order] = _stratify(
        by_row.indptr, by_row.indices, by_label.indptr, by_label.indices, rng.integers(folds, size=n), folds
    )
    return fold_of


def group_folds(Y: Any, groups: Any, folds: int = 5, seed: int = 0, repeat: int = 0) -> Array:
    """The fold of each row, with every group whole and both labels and sizes as even as groups allow.

    The largest groups are placed first, each in the fold where it least unbalances the label counts (by χ²).
    """
    by_row = check_sparse_labels(Y, np.shape(Y)[0])
    n = by_row.shape[0]
    group_of = group_numbers(groups, n)
    n_groups = int(group_of.max()) + 1
    _require_enough(folds, folds, n_groups, "groups")
    members = sparse.csr_array((np.ones(n), (group_of, np.arange(n))))
    # Size is one more label, which every row has, and which matters as much as a row's real labels.
    counts = sparse.csr_array(members @ sparse.hstack([by_row, np.ones((n, 1))], format="csr"))
    weights = 1 / np.maximum(counts.sum(axis=0), 1)
    weights[-1] *= max(1, by_row.nnz / n)
    jitter = stream(seed, "group folds", repeat).uniform(0.5, 1.5, n_groups)
    order = np.argsort(-(counts.power(2) @ weights) * jitter, kind="stable")
    return _place_groups(counts.indptr, counts.indices, counts.data, weights, order, folds)[group_of]


def time_periods(times: Any, periods: int) -> Array:
    """Numbers each row by its period. Periods are of about equal size, and equal times share one."""
    _, moment_of, sizes = np.unique(_as_times(times), return_inverse=True, return_counts=True)
    _require_enough(periods - 1, periods, len(sizes), "different times")
    rows_so_far = np.cumsum(sizes)
    starts = [0]
    for left in range(periods, 1, -1):
        used = rows_so_far[starts[-1] - 1] if starts[-1] else 0
        wanted = used + (rows_so_far[-1] - used) / left
        nearest = int(np.abs(rows_so_far - wanted).argmin()) + 1
        starts.append(min(max(nearest, starts[-1] + 1), len(sizes) - left + 1))
    return np.searchsorted(starts, moment_of, side="right") - 1


class MultiLabelKFold(BaseCrossValidator):
    """`split_rows` as `cv=` for scikit-learn. Groups given to `split` are kept together.

    Parameters
    ----------
    n_splits : int, default=5
    n_repeats : int, default=1
    random_state : int, RandomState or None, default=0
    """

    __metadata_request__split = {"groups": True}

    def __init__(self, n_splits: int = 5, *, n_repeats: int = 1, random_state: Any = 0) -> None:
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        Y = check_sparse_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
        for split in split_rows(Y, self.n_splits, self.n_repeats, resolve_seed(self.random_state), groups):
            yield split.train, split.test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits * self.n_repeats


def _without_copies(split: Split, copies: Array) -> Split:
    """Drops from the training rows every copy of a test row, for splits made by group or time."""
    train = split.train[~np.isin(copies[split.train], copies[split.test])]
    if not len(train):
        raise UserError(
            f"Fold {split.fold + 1} has no rows to train on but copies of those that it tests on."
        )
    return Split(split.repeat, split.fold, train, split.test)


def _forward_splits(n: int, folds: int, times: Any, groups: Any) -> list[Split]:
    period_of = time_periods(_one_for_each_row(times, n, "time"), folds + 1)
    group_of = np.arange(n) if groups is None else group_numbers(groups, n)
    splits = []
    for fold in range(folds):
        test = np.flatnonzero(period_of == fold + 1)
        train = np.flatnonzero((period_of <= fold) & ~np.isin(group_of, group_of[test]))
        if not len(train):
            raise UserError(
                f"Fold {fold + 1} has no rows to train on: every earlier row shares a group with a row "
                "that it tests on. Split by group or by time alone."
            )
        splits.append(Split(0, fold, train, test))
    return splits


def _require_enough(folds: int, needed: int, found: int, things: str) -> None:
    if needed < 2:
        raise UserError(f"Cross-validation needs at least {2 - needed + folds} folds, not {folds}.")
    if found < needed:
        raise UserError(
            f"{folds} folds need at least {needed} {things}, but there are {found}. Use fewer folds."
        )


def _one_for_each_row(values: Any, n: int, what: str) -> Any:
    import pandas as pd

    values = pd.Series(values)
    if len(values) != n:
        raise UserError(f"There are {n} rows, but {len(values)} {what} values.")
    if values.isna().any():
        raise UserError(f"Row {values.isna().argmax() + 1} has no {what}. Fill it in, or leave that row out.")
    return values


def group_numbers(groups: Any, n: int) -> Array:
    return _one_for_each_row(groups, n, "group").factorize()[0]


def _as_times(times: Any) -> Array:
    """Ranks the times. Text is parsed as numbers or dates first, since as text 10 sorts before 9."""
    import pandas as pd

    times = pd.Series(times)
    if times.dtype.kind not in "Mmiuf":
        times = times.astype(object)
        try:
            times = pd.to_numeric(times)
        except (ValueError, TypeError):
            dates = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce")
            if dates.isna().any():
                row = dates.isna().argmax()
                raise UserError(
                    f"The time of row {row + 1}, {quote_cell(str(times.iloc[row]))}, is neither a number "
                    "nor a date such as 2024-03-31."
                ) from None
            times = dates
    return times.factorize(sort=True)[0]


@kernel
def _stratify(
    row_starts: Array, labels: Array, label_starts: Array, rows: Array, first_choice: Array, folds: int
) -> Array:
    n, q = len(row_starts) - 1, len(label_starts) - 1
    fold_of = np.full(n, -1, np.int64)
    # The last line stands for the rows with no label, and stays 0: they only even out the sizes.
    held = np.zeros((q + 1, folds), np.int64)
    sizes = np.zeros(folds, np.int64)
    unplaced = np.zeros(q + 1, np.int64)
    # A tournament: each place holds the rarer of the two below it, so place 1 holds the rarest of all.
    rarer = np.full(2 * q, q, np.int64)
    for label in range(q):
        unplaced[label] = label_starts[label + 1] - label_starts[label]
        _replay(rarer, unplaced, label)
    rarest = 0
    while rarest < q:
        rarest = rarer[1]
        first, last = (label_starts[rarest], label_starts[rarest + 1]) if rarest < q else (0, n)
        for place in range(first, last):
            row = rows[place] if rarest < q else place
            if fold_of[row] >= 0:
                continue
            best = first_choice[row]
            for step in range(1, folds):
                fold = (first_choice[row] + step) % folds
                if (held[rarest, fold], sizes[fold]) < (held[rarest, best], sizes[best]):
                    best = fold
            fold_of[row] = best
            sizes[best] += 1
            for at in range(row_starts[row], row_starts[row + 1]):
                held[labels[at], best] += 1
                unplaced[labels[at]] -= 1
                _replay(rarer, unplaced, np.int64(labels[at]))
    return fold_of


@kernel(inline="always")
def _replay(rarer: Array, unplaced: Array, label: int) -> None:
    """Mends the tournament after a label's count has changed. Label q stands for one with no rows left."""
    q = len(unplaced) - 1
    place = q + label
    rarer[place] = label if unplaced[label] else q
    while place > 1:
        place //= 2
        a, b = rarer[2 * place], rarer[2 * place + 1]
        rarer[place] = a if b == q or (a < q and (unplaced[a], a) < (unplaced[b], b)) else b
        if rarer[place] != label and unplaced[label]:
            break


@kernel
def _place_groups(
    starts: Array, labels: Array, counts: Array, weights: Array, order: Array, folds: int
) -> Array:
    fold_of = np.empty(len(order), np.int64)
    held = np.zeros((folds, len(weights)))
    for group in order:
        least = np.inf
        for fold in range(folds):
            cost = 0.0
            for at in range(starts[group], starts[group + 1]):
                cost += counts[at] * held[fold, labels[at]] * weights[labels[at]]
            if cost < least:
                least, fold_of[group] = cost, fold
        for at in range(starts[group], starts[group + 1]):
            held[fold_of[group], labels[at]] += counts[at]
    return fold_of
