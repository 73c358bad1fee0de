"""Files in which an item has several rows: one for each tag, each question or each annotator."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.data.labels.exports import bookkeeping_columns, is_flat_label_studio, prodigy_answers
from labelweave.data.labels.matrix import ParsedLabels, as_flags, row_counts
from labelweave.data.labels.source import LabelSource
from labelweave.data.schema.cells import as_text, distinct, to_numpy
from labelweave.data.schema.kinds import id_rank, infer_kind
from labelweave.data.schema.names import listing, select

# Without --id, fewer items than this with several tags are taken for repeats that were tagged differently.
_LEAST_SHARE_WITH_SEVERAL = 0.1


def merge_rows(source: LabelSource, labels: ParsedLabels) -> ParsedLabels:
    """Merges the rows of each item into one. A file that has one row for each item is unchanged."""
    if source.table.matrix is not None:
        return labels
    forms = (_row_for_each_annotator, _row_for_each_question, _row_for_each_tag)
    return next((merged for merge in forms if (merged := merge(source, labels)) is not None), labels)


def _row_for_each_annotator(source: LabelSource, labels: ParsedLabels) -> ParsedLabels | None:
    table = source.table
    if not is_flat_label_studio(table) or "id" not in table.names:
        return None
    items = _items(source, [table.names.index("id"), *_content_columns(source)])
    if items.max() + 1 == len(items):
        return None
    shares = _totals(items, labels.matrix).tocoo()
    shares.data = shares.data / np.bincount(items)[shares.row] >= source.cutoff
    form = f"{labels.form}, by the share of annotators, {source.cutoff_rule}"
    return _merged(labels, items, as_flags(shares.tocsr()), form)


def _row_for_each_question(source: LabelSource, labels: ParsedLabels) -> ParsedLabels | None:
    """Prodigy's rows, each of which accepts or rejects what it shows."""
    table, position = source.table, prodigy_answers(source.table)
    if position is None or position in source.positions:
        return None
    answers = to_numpy(as_text(table.column(position)))
    if source.known:
        # A label that this file never mentions was not asked about either.
        labels = replace(labels.aligned(source.known), notes=labels.notes)
    accepted, rejected = (labels.matrix.multiply((answers == word)[:, None]) for word in ("accept", "reject"))
    if any(source.literals):
        blank = (answers != "accept") | (False if labels.blank is None else labels.blank)
        return replace(labels, matrix=as_flags(accepted), blank=blank, form=f"{labels.form}, where accepted")
    items = _items(source, _content_columns(source))
    require_memory(
        24.0 * len(items) * len(labels.names), f"The labels of {table.source}", "Use fewer labels."
    )
    yes, no = _totals(items, accepted).toarray(), _totals(items, rejected).toarray()
    on = as_flags(yes / np.maximum(yes + no, 1) >= source.cutoff)
    merged = _merged(labels, items, on, "one accepted or rejected label a row")
    unasked = as_flags(yes + no == 0)
    return replace(merged, unknown=unasked) if unasked.nnz else merged


def _row_for_each_tag(source: LabelSource, labels: ParsedLabels) -> ParsedLabels | None:
    table = source.table
    if len(source.positions) > 1 or len(labels.names) < 2 or row_counts(labels.matrix).max() > 1:
        return None
    content = _content_columns(source)
    if not content:
        return None
    widest = max(content, key=lambda position: table.cells[position].nbytes)
    keys = [[position] for position in content if id_rank(table.names[position]) < 2]
    was_long = source.usual.get("label_rows") == "one for each tag"
    if given := _present(source, [source.options.id] if source.options.id else []):
        keys = [given]
    elif not keys and (was_long or infer_kind(table.names[widest], table.cells[widest]) == "text"):
        keys = [[widest], content]
    for key in keys:
        items = _items(source, key)
        # Rows of one id that differ in their main column are different items, such as a customer's messages.
        if items.max() + 1 == len(items) or _items(source, [*key, widest]).max() > items.max():
            continue
        on = as_flags(_totals(items, labels.matrix))
        share = np.mean(row_counts(on) > 1)
        if not was_long and share <= (0 if given else _LEAST_SHARE_WITH_SEVERAL):
            continue
        differing = [table.names[p] for p in content if _items(source, [*key, p]).max() > items.max()]
        if not differing:
            form = f"one row for each tag ({len(items):,} rows, {on.shape[0]:,} items)"
            merged = _merged(labels, items, on, form)
            return replace(merged, style={**labels.style, "label_rows": "one for each tag"})
        if key != [widest] or (share > 0.5 and _differ_by_tag(source, labels, on, content)):
            raise UserError(
                f"{table.source} seems to have one row for each tag, but rows with the same "
                f"{table.names[key[0]]!r} differ in {listing(differing)}. If every row gives its item a tag, "
                "leave those columns out with --ignore. Otherwise, keep only the rows that do."
            )
    return None


def _differ_by_tag(
    source: LabelSource, labels: ParsedLabels, by_text: sparse.csr_array, content: list[int]
) -> bool:
    """Whether rows with one text differ because of their tags, and not because items share a text.

    Items that share a standard text would repeat a tag too, and chance matches would be few.
    """
    return bool(
        by_text.nnz == labels.matrix.nnz and _items(source, content).max() + 1 > 1.2 * by_text.shape[0]
    )


def _content_columns(source: LabelSource) -> list[int]:
    """The columns that describe an item."""
    table = source.table
    others = {*source.positions, *bookkeeping_columns(table, source.positions)}
    others.update(_present(source, source.options.ignore))
    return [position for position in table.cells if position not in others]


def _present(source: LabelSource, patterns: Sequence[str]) -> list[int]:
    """The columns that these patterns name. A later file need not have the id or the ignored columns."""
    positions = []
    for pattern in patterns:
        with suppress(UserError):
            positions += select([pattern], source.table.names, "", source.table.source)
    return positions


def _items(source: LabelSource, positions: list[int]) -> Array:
    """A number for each row, in order of appearance. Rows share it if they agree in these columns."""
    items = np.zeros(len(source.table), np.int64)
    is_empty = np.ones(len(items), bool)
    for position in positions:
        cells, codes = distinct(as_text(source.table.column(position)))
        items = pd.factorize(items * len(cells) + codes)[0]
        is_empty &= np.array([not cell.strip() for cell in cells])[codes]
    return pd.factorize(np.where(is_empty, -1 - np.arange(len(items)), items))[0]


def _totals(items: Array, flags: sparse.sparray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(items)), (items, np.arange(len(items))))) @ sparse.csr_array(flags)


def _merged(labels: ParsedLabels, items: Array, on: sparse.csr_array, form: str) -> ParsedLabels:
    blank = None if labels.blank is None else np.bincount(items, ~labels.blank) == 0
    unknown = None if labels.unknown is None else as_flags(as_flags(_totals(items, labels.unknown)) > on)
    first_rows = np.unique(items, return_index=True)[1]
    return replace(labels, matrix=on, form=form, blank=blank, unknown=unknown, rows=first_rows)
