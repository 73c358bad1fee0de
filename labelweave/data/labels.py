"""The label matrix, from columns of tags or from one column for each label."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array, dense
from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.data import limits
from labelweave.data.cells import MISSING, NO, YES, as_text, distinct
from labelweave.data.formats.arff_header import mulan_labels
from labelweave.data.names import counted, fold, listing, locate, natural_order, select
from labelweave.data.options import DataOptions
from labelweave.data.table import Table
from labelweave.data.tags import split_tags

_BLANK, _OTHER = 2, 3
_MARKS = ("x", "✓", "✔", "✔️", "✅", "☑", "√", "*", "+", "•", "×", "checked", "on")
_STATES = {
    **dict.fromkeys(MISSING, _BLANK),
    **dict.fromkeys((*YES, *_MARKS, "1", "+1", "1.0", "1,0", "1.00", "1,00"), 1),
    **dict.fromkeys((*NO, "0", "-1", "0.0", "0,0", "0.00", "0,00", "-1.0", "☐", "unchecked", "off"), 0),
}
_LABEL_WORDS = ("tag", "label", "topic", "categor", "class", "genre", "keyword", "theme", "target")


@dataclass
class Labels:
    Y: Array
    names: list[str]
    notes: list[str] = field(default_factory=list)
    # The rows to keep, if some are left out for their blanks.
    kept: Array | None = None
    # The rows whose labels were left blank, if the form allows that.
    blank: Array | None = None


def find_label_columns(table: Table, options: DataOptions) -> list[int]:
    """The columns that the user or the file names as labels, less any that are ignored."""
    patterns = [pattern for pattern in options.labels if not pattern.lower().endswith(".xml")]
    names = [name for xml in options.labels if xml not in patterns for name in mulan_labels(xml)]
    positions = select(patterns, table.names, "--labels", table.source)
    positions += require_columns(table, names if options.labels else table.label_columns)
    return sorted(set(positions) - set(select(options.ignore, table.names, "--ignore", table.source)))


def require_columns(table: Table, names: Sequence[str]) -> list[int]:
    positions = locate(names, table.names)
    if missing := [name for name, position in zip(names, positions, strict=True) if position is None]:
        raise UserError(f"{table.source} lacks the labels: it has no column {listing(missing)}.")
    return [position for position in positions if position is not None]


def ask_for_labels(table: Table) -> str:
    """A message that lists the columns that could be labels."""
    tags, binary = [], []
    for position in sorted({*table.cells, *table.levels})[-2000:]:
        name = table.names[position]
        cells, codes = distinct(as_text(table.column(position)[:2000]))
        if {_STATES.get(fold(cell), _OTHER) for cell in cells} in ({0, 1}, {1, _BLANK}, {0, 1, _BLANK}):
            binary.append(name)
            continue
        rows = split_tags(cells, None)
        uses = Counter(tag for code in codes for tag in rows[code])
        repeats = uses.total() >= 3 * len(uses) and any(len(row) > 1 for row in rows)
        if repeats or any(word in name.lower() for word in _LABEL_WORDS):
            tags.append(name)
    likely = [f"{listing(found)} ({what})" for found, what in ((tags, "tags"), (binary, "0/1")) if found]
    columns = f"Likely: {'; '.join(likely)}." if likely else f"Its columns are {listing(table.names, 20)}."
    return f"Say where the labels of {table.source} are, with --labels. {columns}"


def read_labels(
    table: Table, positions: list[int], options: DataOptions, known: Sequence[str], numbered: Sequence[str]
) -> Labels:
    """The labels in these columns. `known` are those of the training file, and `numbered` name 0, 1, 2..."""
    states = _states(table, positions)
    names = [table.names[position] for position in positions]
    if known and not table.declared_tags:
        is_binary = any(position is not None for position in locate(names, known)) and (
            len(names) > 1 or len(known) == 1
        )
    else:
        is_binary = not (numbered or table.declared_tags or options.tag_separator) and _is_binary(states)
    if is_binary:
        labels = _from_states(table, positions, states, options.blank_labels)
    else:
        labels = _from_tags(table, positions, options.tag_separator, known, numbered)
    if labels.kept is not None or table.style.get("format") == "libsvm" or not (states == _BLANK).any():
        return labels
    blank = (states == _BLANK).all(axis=1) & ~labels.Y.any(axis=1)
    rows = counted(int(blank.sum()), "row")
    if options.blank_labels == "skip":
        notes = [*labels.notes, f"Left out {rows} whose labels are blank."]
        return Labels(labels.Y[~blank], labels.names, notes, np.flatnonzero(~blank), blank[~blank])
    notes = [f"The labels of {rows} are blank, which counts as no label."] if blank.any() else []
    return replace(labels, blank=blank, notes=labels.notes + notes)


def align(labels: Labels, known: Sequence[str]) -> Labels:
    """The `known` labels in their order, and then those that only this file has."""
    positions = locate(known, labels.names)
    new = [p for p in sorted(set(range(len(labels.names))).difference(positions)) if labels.Y[:, p].any()]
    padded = np.pad(labels.Y, ((0, 0), (0, 1)))
    Y = np.ascontiguousarray(
        padded[:, [-1 if position is None else position for position in positions + new]]
    )
    unseen = [labels.names[position] for position in new]
    notes = list(labels.notes)
    if unseen:
        rows = counted(int(Y[:, len(known) :].any(axis=1).sum()), "row")
        notes.append(f"Labels unseen in training, on {rows}, count as misses: {listing(unseen)}.")
    return replace(labels, Y=Y, names=[*known, *unseen], notes=notes)


def _states(table: Table, positions: list[int]) -> Array:
    """For each cell: 0, 1, `_BLANK` or `_OTHER`."""
    declared = [table.levels.get(position) for position in positions]
    if declared.count(["0", "1"]) == len(declared):
        codes = table.numbers(positions).copy()
        values = codes if isinstance(codes, np.ndarray) else codes.data
        values[np.isnan(values)] = _BLANK
        return dense(codes.astype(np.uint8))
    states = np.empty((len(table), len(positions)), np.uint8)
    for column, position in enumerate(positions):
        cells, codes = distinct(as_text(table.column(position)))
        # A column may be marked with its own name.
        meanings = {fold(table.names[position]): 1, **_STATES} if len(positions) > 1 else _STATES
        states[:, column] = np.array([meanings.get(fold(cell), _OTHER) for cell in cells], np.uint8)[codes]
    return states


def _is_binary(states: Array) -> bool:
    """A few odd cells among 0s and 1s are mistakes. In one column, they may be the rarer tags."""
    filled = np.count_nonzero(states != _BLANK)
    odd = np.count_nonzero(states == _OTHER)
    return bool(odd < 0.5 * filled if states.shape[1] > 1 else filled and not odd)


def _from_states(table: Table, positions: list[int], states: Array, blank_labels: str | None) -> Labels:
    names = [table.names[position] for position in positions]
    if states.max(initial=0) <= 1:
        return Labels(np.ascontiguousarray(states), names)
    for row, column in np.argwhere(states == _OTHER)[:1]:
        raise table.error(row, positions[column], "is not 0 or 1, true or false, yes or no, or a mark.")
    labels = Labels((states == 1).view(np.uint8), names)
    blank = states == _BLANK
    if blank_labels == "no" or not (states == 0).any():
        return labels
    if blank_labels is None:
        row, column = np.argwhere(blank)[0]
        raise table.error(
            row,
            positions[column],
            "is a blank among explicit 0s and 1s, so it may mean 'no' or 'not labelled yet'. Give "
            "--blank-labels no to read blanks as 0, or --blank-labels skip to leave their rows out.",
        )
    kept = np.flatnonzero(~blank.any(axis=1))
    note = f"Left out {counted(len(table) - len(kept), 'row')} with a blank label."
    return Labels(labels.Y[kept], names, [note], kept)


def _from_tags(
    table: Table, positions: list[int], separator: str | None, known: Sequence[str], numbered: Sequence[str]
) -> Labels:
    cells, codes = distinct(pa.concat_arrays([as_text(table.column(position)) for position in positions]))
    rows = split_tags(cells, separator, set(map(fold, known)))
    if numbered:
        name_of = {**{name: name for name in numbered}, **{str(i): name for i, name in enumerate(numbered)}}
        for code in (code for code, tags in enumerate(rows) if not all(tag in name_of for tag in tags)):
            column, row = divmod(int(np.argmax(codes == code)), len(table))
            raise table.error(
                row, positions[column], f"is not among the label numbers 0 to {len(numbered) - 1}."
            )
        rows = [[name_of[tag] for tag in tags] for tags in rows]

    spellings = _spellings(rows, np.bincount(codes), numbered or table.declared_tags)
    if not numbered:
        spellings = dict(sorted(spellings.items(), key=lambda item: natural_order(item[0])))
    if len(spellings) > limits.LABELS:
        raise UserError(f"{table.source} has {len(spellings):,} labels, and the limit is {limits.LABELS:,}.")
    require_memory(3.0 * len(table) * len(spellings), f"The labels of {table.source}", "Use fewer labels.")

    column_of = {tag: column for column, forms in enumerate(spellings.values()) for tag in forms}
    on = np.zeros((len(cells), len(spellings)), np.uint8)
    on[
        np.repeat(range(len(rows)), list(map(len, rows))), [column_of[tag] for tags in rows for tag in tags]
    ] = 1
    first, *others = codes.reshape(len(positions), -1)
    Y = on[first]
    for more in others:
        Y |= on[more]
    # The commonest spelling names the label.
    names = [min(forms, key=lambda tag: (-forms[tag], tag.swapcase())) for forms in spellings.values()]
    merged = [" = ".join(sorted(forms)) for forms in spellings.values() if len(forms) > 1]
    notes = [f"Tags that differ only in case are one tag: {listing(merged)}."] if merged else []
    return Labels(Y, [unicodedata.normalize("NFC", name) for name in names], notes)


def _spellings(rows: list[list[str]], repeats: Array, declared: Sequence[str]) -> dict[str, Counter[str]]:
    """For each tag, how often it is written in each way."""
    uses = Counter(dict.fromkeys(declared, 0))
    for tags, count in zip(rows, repeats.tolist(), strict=True):
        for tag in tags:
            uses[tag] += count
    spellings: dict[str, Counter[str]] = {}
    for tag, count in uses.items():
        spellings.setdefault(fold(tag), Counter())[tag] = count
    return spellings
