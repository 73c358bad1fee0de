"""Matches the rules that the user wrote to a data set's labels, and completes the labels by them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError, quote_cell
from labelweave.core.rules import Rules
from labelweave.data.labels.matrix import ParsedLabels, as_flags, row_counts
from labelweave.data.labels.rules_file import LEVELS, order_hint
from labelweave.data.schema.names import counted, fold, listing


def resolve_rules(written: Mapping[str, Any], names: Sequence[str]) -> Rules:
    """The result of `read_rules`, for these labels. Raises for a mistyped label or a contradiction."""
    find, q = _Finder(names), len(names)
    implied = [*find.pairs(written, "implies"), *_hierarchy_pairs(written.get("hierarchy"), find)]
    excluded = list(find.pairs(written, "excludes"))
    for alone in (find(name, "alone") for name in written.get("alone", ())):
        excluded += [(alone, other) for other in range(q) if other != alone]
    brings = _closure(_pair_matrix([*implied, *((c, c) for c in range(q))], q))
    excludes = _pair_matrix([*excluded, *((b, a) for a, b in excluded)], q)
    levels = np.zeros((len(LEVELS), q))
    for row, kind in enumerate(LEVELS):
        for name, level in written.get(kind, {}).items():
            if levels[:, label := find(name, f"[{kind}]")].any():
                raise UserError(
                    f"The rules give {quote_cell(names[label])} more than one of a threshold, a recall and a "
                    "precision. Each sets its threshold, so keep one."
                )
            levels[row, label] = level
    rules = Rules(list(names), brings, _product(_product(brings, excludes), brings.T), *map(np.copy, levels))
    _refuse_impossible_labels(rules, excludes)
    _refuse_unattainable_recalls(rules)
    return rules


def completed(labels: ParsedLabels, written: Mapping[str, Any]) -> ParsedLabels:
    """The labels with all that they imply. The parents in a hierarchy become labels if they are not yet."""
    if separator := written.get("hierarchy"):
        labels = _with_parents(labels, separator)
    rules = resolve_rules(written, labels.names)
    on, unknown = _product(labels.matrix, rules.brings), labels.unknown
    if unknown is not None:
        # A label that the file itself never gives is known only through those that imply it.
        derived = _product(unknown, rules.brings).multiply(labels.counts() == 0)
        unknown = as_flags(as_flags(unknown + derived) > on)
    found = replace(labels, matrix=on, unknown=unknown if unknown is not None and unknown.nnz else None)
    if added := np.count_nonzero(row_counts(on) > row_counts(labels.matrix)):
        found = found.noted(f"Added the labels that the rules imply to {counted(int(added), 'row')}.")
    # A label that must stand alone clashes with all others, but occurs with few.
    clashes = rules.clashes.multiply(_product(on.T, on)) if rules.clashes.nnz else rules.clashes
    if broken := np.count_nonzero(_product(on, clashes).multiply(on).sum(axis=1)):
        found = found.noted(
            f"The rules forbid the labels of {counted(int(broken), 'row')}. They stay as they are, but no "
            "prediction will have such labels together."
        )
    return found


class _Finder:
    """Finds a label by its name, whatever the case and spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.positions = {fold(name): position for position, name in enumerate(names)}

    def __call__(self, name: str, kind: str) -> int:
        if (position := self.positions.get(fold(name))) is not None:
            return position
        nearest = get_close_matches(fold(name), list(self.positions), n=1)
        advice = "".join(f" Did you mean {quote_cell(self.names[self.positions[n]])}?" for n in nearest)
        raise UserError(
            f"The rules name {quote_cell(name)} under {kind}, and the data has no such label."
            + (order_hint(name) or advice)
        )

    def pairs(self, written: Mapping[str, Any], kind: str) -> Iterator[tuple[int, int]]:
        for name, others in written.get(kind, {}).items():
            label = self(name, f"[{kind}]")
            yield from ((label, self(other, f"[{kind}]")) for other in others)


def _ancestors(name: str, separator: str) -> list[str]:
    parts = name.split(separator)
    return [above for end in range(1, len(parts)) if (above := separator.join(parts[:end]).strip())]


def _hierarchy_pairs(separator: str | None, find: _Finder) -> list[tuple[int, int]]:
    if separator is None:
        return []
    pairs = [
        (label, find(above, "hierarchy"))
        for label, name in enumerate(find.names)
        for above in _ancestors(name, separator)
    ]
    if not pairs:
        raise UserError(f"The rules have a hierarchy by {separator!r}, but no label has that separator.")
    return pairs


def _with_parents(labels: ParsedLabels, separator: str) -> ParsedLabels:
    present = set(map(fold, labels.names))
    parents = {fold(above): above for name in labels.names for above in _ancestors(name, separator)}
    if not (new := [name for key, name in parents.items() if key not in present]):
        return labels
    widen = sparse.eye_array(len(labels.names), len(labels.names) + len(new))
    unknown = None if labels.unknown is None else as_flags(labels.unknown @ widen)
    wider = replace(labels, matrix=as_flags(labels.matrix @ widen), names=labels.names + new, unknown=unknown)
    return wider.noted(f"The hierarchy adds {counted(len(new), 'label')}: {listing(new)}.")


def _pair_matrix(pairs: list[tuple[int, int]], q: int) -> Matrix:
    rows, columns = np.array(pairs, dtype=int).reshape(-1, 2).T
    return as_flags(sparse.csr_array((np.ones(len(pairs)), (rows, columns)), shape=(q, q)))


def _product(a: Matrix, b: Matrix) -> Matrix:
    # Sums of bytes would wrap round to 0.
    return as_flags(a.astype(np.int32) @ b)


def _closure(brings: Matrix) -> Matrix:
    while (further := _product(brings, brings)).nnz > brings.nnz:
        brings = further
    return brings


def _refuse_impossible_labels(rules: Rules, excludes: Matrix) -> None:
    for label in np.flatnonzero(rules.clashes.diagonal())[:1]:
        brought: Array = rules.brings[[label]].indices
        first, second = (brought[at[0]] for at in excludes[brought][:, brought].nonzero())
        name, one, other = (quote_cell(rules.names[c]) for c in (label, first, second))
        if first == second:
            cause = f"{one} excludes itself"
        elif label in (first, second):
            cause = f"it implies {one if label == second else other}, and may not go with it"
        else:
            cause = f"it implies {one} and {other}, which may not go together"
        raise UserError(f"The rules contradict each other. No row could have {name}: {cause}.")


def _refuse_unattainable_recalls(rules: Rules) -> None:
    recalled, limited = rules.recalls > 0, (rules.thresholds > 0) | (rules.precisions > 0)
    for matrix, among, cause in (
        (rules.clashes, recalled, "it may not go with {}, which has a recall too"),
        (rules.brings, limited, "it implies {}, which has a threshold or precision of its own"),
    ):
        for label, other in np.transpose(as_flags(matrix[recalled].multiply(among)).nonzero())[:1]:
            name = quote_cell(rules.names[np.flatnonzero(recalled)[label]])
            reason = cause.format(quote_cell(rules.names[other]))
            raise UserError(f"The rules cannot hold the recall of {name}: {reason}. Drop one of these rules.")
