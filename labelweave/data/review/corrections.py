"""Merges reviewers' answers into the data: first the rows that it lacks, and then the labels."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io.files import display_name
from labelweave.data.io.patterns import expand
from labelweave.data.io.table import Table
from labelweave.data.labels import LabelSource, ParsedLabels, read_labels
from labelweave.data.labels.matrix import as_flags, indicator
from labelweave.data.labels.source import is_blank
from labelweave.data.options import DataOptions
from labelweave.data.review.answers import Answers, read_answers, split_answer
from labelweave.data.review.exports import JoinedTable, id_cells, stack, with_columns
from labelweave.data.review.form import CUT_MARK
from labelweave.data.review.matching import RowFinder, sheet_column
from labelweave.data.review.spelling import checked_labels
from labelweave.data.schema.cells import TEXT, as_text
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import counted, fold, listing, natural_order, select_one

_MOST_NAMED = 8


class Corrections:
    """The answers in the `corrections` of the options. Call `place` on the table, and then `read_labels`."""

    def __init__(self, options: DataOptions) -> None:
        self._options = options
        self._files = [read_answers(path, options) for path in expand(options.corrections, True)]
        self._second_answers: list[int] = []
        self.notes = [note for answers in self._files for note in answers.notes]
        self.notes += [
            f"There are no corrections like {display_name(pattern)} yet."
            for pattern in options.corrections
            if not expand(pattern, True)
        ]

    def with_label_columns(self, table: Table, names: list[str]) -> JoinedTable:
        """Data that has no labels at all, with these empty columns for them."""
        answered = {fold(tag) for a in self._files for row in _roughly(a) for tag in row}
        for position, name in enumerate(table.names):
            cells = [
                cell for cell in as_text(table.column(position)[:1000]).to_pylist() if not is_blank(cell)
            ]
            tags = [fold(tag) for cell in cells for tag in split_answer(cell[:200], ())[:1]]
            is_tags = 2 * sum(tag in answered for tag in tags) > len(tags)
            if is_tags or get_close_matches(name, names, cutoff=0.75) or table.matrix is not None:
                raise UserError(f"{table.source} has no column {listing(names)}. Did you mean {name!r}?")
        self.notes.append(f"{table.source} has no column {listing(names)}, so only checked rows are used.")
        joined = with_columns(JoinedTable.of(table), [*table.names, *names])
        return replace(joined, unlabelled=np.ones(len(table), bool))

    def place(self, data: Table, layout: Layout, may_add: bool) -> JoinedTable:
        """Finds each checked row in the data. If it `may_add`, those that are missing come from the sheet."""
        table = JoinedTable.of(data)
        finder = RowFinder(table, layout, self._options)
        earlier = 0
        for answers in self._files:
            if not len(sheet := answers.table):
                continue
            found = finder.find(sheet)
            missing = np.flatnonzero([not rows for rows in found])
            if len(missing):
                added, rows = self._new_rows(sheet, missing, table, layout, finder, may_add)
                for place, row in enumerate(rows):
                    found[row] = [len(table) + place]
                if len(rows):
                    table = stack([table, added])
                    finder = RowFinder(table, layout, self._options)
            for number, targets in enumerate(found, earlier):
                if (table.answers[targets] >= 0).any():
                    self._second_answers.append(number)
                table.answers[targets] = number
            earlier += len(found)
        return table

    def read_labels(self, source: LabelSource, keeps_untagged: bool = False) -> ParsedLabels:
        """The data's own labels, with those of each checked row replaced by its last answer.

        The rows of a file that has no labels at all are left out, unless it `keeps_untagged`.
        """
        numbers = JoinedTable.of(source.table).answers
        own = _own_labels(source, bool(self._files), keeps_untagged)
        tags = [row for rows in checked_labels(self._files, own.names) for row in rows]
        checked = np.flatnonzero(numbers >= 0)
        # An item that has several rows is represented by its first.
        firsts = checked[np.unique(numbers[checked], return_index=True)[1]]
        answers = {row: tags[numbers[row]] for row in firsts.tolist()}
        new = sorted(
            {tag for row in answers.values() for tag in row}.difference(own.names), key=natural_order
        )
        if not answers and not len(own):
            raise UserError(" ".join([f"No row of {source.table.source} has labels yet.", *self.notes]))
        merged = _merged(own, checked, answers, new, source)
        notes = [*own.notes, *self.notes]
        if self._files:
            notes.append(_summary(own, answers, new))
            last = numbers[merged.table_rows()]
            had_tags = np.isin(
                merged.table_rows(), own.table_rows()[slice(None) if own.blank is None else ~own.blank]
            )
            merged = replace(merged, rechecked=(last >= 0) & (had_tags | np.isin(last, self._second_answers)))
        return replace(merged, notes=notes)

    def _new_rows(
        self,
        sheet: Table,
        missing: Array,
        table: JoinedTable,
        layout: Layout,
        finder: RowFinder,
        may_add: bool,
    ) -> tuple[JoinedTable, Array]:
        """Those of the sheet's `missing` rows that it holds whole, as rows of the data, and their places."""
        named = filter(None, (self._options.group, self._options.time))
        needed = layout.named(*FEATURE_KINDS)
        needed += [table.names[select_one(name, table.names, "this job", table.source)] for name in named]
        columns = {name: p for name in table.names if (p := sheet_column(sheet, name)) is not None}
        columns = {name: p for name, p in columns.items() if name not in layout.named("label")}
        at_id = finder.id_column(sheet)
        if finder.id_name and at_id is not None:
            columns[finder.id_name] = at_id
        lacking = [name for name in needed if name not in columns]
        is_whole = np.full(len(missing), may_add and not lacking and table.matrix is None)
        for position in columns.values():
            is_whole &= [
                not c.endswith(CUT_MARK) for c in as_text(sheet.cells[position].take(missing)).to_pylist()
            ]
        cause = f"lacks {listing(lacking)}" if lacking else "does not hold the whole row"
        left_out = f"Not used, as the sheet {cause}." if may_add else "Not used here."
        for rows, outcome in ((missing[is_whole], "Taken from the sheet."), (missing[~is_whole], left_out)):
            if len(rows):
                self.notes.append(f"{_missing_note(sheet.take(rows), at_id, table.source)} {outcome}")
        cells = dict.fromkeys(layout.named("weight"), pa.array(["1"] * len(sheet), TEXT))
        cells |= {name: sheet.cells[position] for name, position in columns.items()}
        content = replace(sheet, names=list(cells), cells=dict(enumerate(cells.values())), notes=[])
        content = content.take(missing[is_whole])
        return JoinedTable.of(content, unlabelled=True), missing[is_whole]


def _roughly(answers: Answers) -> list[list[str]]:
    return answers.chosen or [split_answer(cell, ()) for cell in answers.cells]


def _missing_note(rows: Table, at_id: int | None, data: str) -> str:
    if at_id is None:
        names = [f"{rows.unit} {place}" for place in rows.places[:_MOST_NAMED]]
    else:
        names = list(map(quote_cell, id_cells(rows, at_id)[:_MOST_NAMED]))
    which = ", ".join(names) + (f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else "")
    return f"{rows.source} has {counted(len(rows), 'checked row')} not found in {data}: {which}."


def _own_labels(source: LabelSource, has_answers: bool, keeps_untagged: bool) -> ParsedLabels:
    """The labels that the data has by itself, which may be none."""
    table = JoinedTable.of(source.table)
    rows = np.flatnonzero(~table.unlabelled)
    own = replace(source, table=table.take(rows))
    is_untagged = not len(rows) or all(map(is_blank, own.cells))
    if is_untagged and (has_answers or not len(rows)):
        is_kept = source.options.blank_labels == "no"
        rows = np.arange(len(table)) if keeps_untagged else rows if is_kept else rows[:0]
        nothing = as_flags(sparse.csr_array((len(rows), len(source.known))))
        return ParsedLabels(nothing, list(source.known), np.ones(len(rows), bool), rows=rows)
    labels = read_labels(own)
    return replace(labels, rows=rows[labels.table_rows()])


def _merged(
    own: ParsedLabels, replaced: Array, answers: dict[int, list[str]], new: list[str], source: LabelSource
) -> ParsedLabels:
    """`own` without the `replaced` rows of the table, and with the `answers`, in the table's order."""
    rest, names = own.take(np.flatnonzero(~np.isin(own.table_rows(), replaced))), [*own.names, *new]
    column_of = {name: column for column, name in enumerate(names)}
    answered = indicator([[column_of[tag] for tag in row] for row in answers.values()], len(names))
    n, k = len(rest), len(answers)
    matrix = sparse.vstack([sparse.hstack([rest.matrix, sparse.csr_array((n, len(new)))]), answered], "csr")
    # Nobody was asked about a new label when the other rows were tagged.
    unasked = np.full((n, len(new)), source.options.blank_labels == "unknown")
    unknown = sparse.csr_array(rest.matrix.shape) if rest.unknown is None else rest.unknown
    unknown = sparse.hstack([unknown, sparse.csr_array(unasked)])
    unknown = sparse.vstack([unknown, sparse.csr_array(answered.shape)], "csr")
    # A label goes if all its rows were corrected, as a misspelt one's are.
    is_used = (matrix.sum(axis=0) > 0) | (np.pad(own.counts(), (0, len(new))) == 0)
    used = np.flatnonzero(is_used | (np.arange(len(names)) < len(source.known)))
    rows = np.concatenate([rest.table_rows(), np.array(list(answers), int)])
    merged = replace(
        own,
        matrix=as_flags(matrix[:, used]),
        names=[names[column] for column in used],
        blank=None if rest.blank is None else np.pad(rest.blank, (0, k)),
        unknown=as_flags(unknown[:, used]) if unknown.count_nonzero() else None,
        rows=rows,
    )
    return merged.take(np.argsort(rows))


def _summary(own: ParsedLabels, answers: dict[int, list[str]], new: list[str]) -> str:
    is_tagged = np.isin(own.table_rows(), list(answers)) & (True if own.blank is None else ~own.blank)
    tagged = own.take(np.flatnonzero(is_tagged))
    before = zip(tagged.table_rows().tolist(), tagged.matrix.tolil().rows, strict=True)
    changed = sum({own.names[j] for j in columns} != set(answers[row]) for row, columns in before)
    summary = (
        f"Used {counted(len(answers), 'checked row')}: {len(answers) - len(tagged):,} newly tagged, "
        f"{changed:,} changed and {len(tagged) - changed:,} as before."
    )
    return f"{summary} New labels: {listing(new, 20)}." if new else summary
