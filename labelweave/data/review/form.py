"""The columns of a review sheet, which are the same in every format."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.data.schema.names import name_key

SUGGESTED, CONFIRMED, CORRECTION, WHY = "suggested", "confirmed", "correction", "why"
# In data without ids, rows are numbered. The key, a hash of the features, finds them in a changed export.
ROW, ROW_KEY = "row", "row_key"
NO_LABEL = "(no label)"
# Follows the name of a column of the data when the output has a column of that name too.
INPUT_SUFFIX = " (input)"
# Ends a cell that was too long for a workbook.
CUT_MARK = " […cut]"

_NAMES = pa.list_(pa.string())


def review_table(
    id_name: str | None,
    ids: Any,
    content: Mapping[str, Any],
    suggested: Sequence[Sequence[str]] | pa.Array,
    why: Sequence[str],
    extra: Mapping[str, Any] | None = None,
    row_hashes: Array | None = None,
) -> pa.Table:
    """A review sheet's rows: the id, `content`, `suggested`, `confirmed`, `correction`, `why` and `extra`.

    Parameters
    ----------
    id_name, ids
        The data's id column. If it has none, give None, the rows' numbers from 1, and `row_hashes`.
    content : dict
        The cells that show the reviewer what each row is, by column name.
    suggested : list of lists of str
        Each row's labels, best first. Confirming a row gives it exactly these.
    why : list of str
    extra : dict, optional
        More columns of text, numbers or lists of text, such as `doubt` or `current`.
    row_hashes : array of uint64, optional
        From `Dataset.row_hashes`. They are written only if `id_name` is None.
    """
    unanswered = pa.nulls(len(why), pa.string())
    own = {
        SUGGESTED: pa.array(suggested, _NAMES),
        CONFIRMED: unanswered,
        CORRECTION: unanswered,
        WHY: pa.array(why, pa.string()),
        **{name: _column(values) for name, values in (extra or {}).items()},
    }
    if id_name is None and row_hashes is not None:
        own[ROW_KEY] = pa.array(row_keys(row_hashes), pa.string())
    given = {id_name or ROW: ids} | {name: cells for name, cells in content.items() if name != id_name}
    columns = {name: _column(cells) for name, cells in given.items()}
    return pa.table(renamed_around(columns, [*own, ROW_KEY]) | own)


def with_known_labels(table: pa.Table, label_names: Sequence[str]) -> pa.Table:
    """The table, carrying the labels that a reviewer is offered."""
    return table.replace_schema_metadata({"labels": json.dumps(sorted(label_names, key=str.casefold))})


def known_labels(table: pa.Table) -> list[str]:
    return list(json.loads(table.schema.metadata[b"labels"]))


def row_keys(row_hashes: Array) -> list[str]:
    """The hashes as text. The letter in front keeps a spreadsheet from taking one for a number."""
    return [f"k{value:016x}" for value in row_hashes.tolist()]


def renamed_around(columns: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The data's columns, with a suffix on each name that is `taken`."""
    keys = set(map(name_key, taken))
    return {name + INPUT_SUFFIX if name_key(name) in keys else name: c for name, c in columns.items()}


def cell_text(value: Any) -> str:
    """A value as a person reads it. Names are parted by bars, or are a JSON list if one holds a bar."""
    if not isinstance(value, list):
        return "" if value is None else str(value)
    items = list(map(str, value))
    return json.dumps(items, ensure_ascii=False) if "|" in "".join(items) else " | ".join(items)


def _column(values: Any) -> pa.Array:
    column = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    if pa.types.is_null(column.type) or pa.types.is_large_string(column.type):
        return column.cast(pa.string())
    return column.cast(_NAMES) if column.type == pa.list_(pa.null()) else column
