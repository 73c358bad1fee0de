"""Predictions as a table, and as a CSV, JSON Lines or Parquet file that appears whole or not at all."""

import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.base import Prediction
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import row_sums
from labelweave.data.io.blocks import Block
from labelweave.data.io.files import Location, atomic_path, display_name
from labelweave.data.io.formulas import guarded, needs_guard
from labelweave.data.schema.names import counted
from labelweave.data.score_columns import score_columns

_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl")


def prediction_table(
    block: Block,
    label_names: Sequence[str],
    prediction: Prediction,
    scores: bool = False,
    extra: Mapping[str, Sequence[Any]] | None = None,
) -> pa.Table:
    """The id, `labels`, `review`, any `extra` columns of text or lists of text, and the scores."""
    offsets = np.append(0, np.cumsum(row_sums(prediction.labels))).astype(np.int32)
    names = pa.array(label_names, pa.string()).take(prediction.labels.nonzero()[1])
    columns = {
        "labels": pa.ListArray.from_arrays(offsets, names),
        "review": pa.array(prediction.review, pa.bool_()),
    }
    for name, values in (extra or {}).items():
        is_list = len(values) > 0 and not isinstance(values[0], str)
        columns[name] = pa.array(values, pa.list_(pa.string()) if is_list else pa.string())
    if scores:
        columns |= score_columns(prediction.scores, label_names)
    id_name = "id" if block.id_name in columns else block.id_name
    ids = pa.array(block.ids, pa.string())
    if pa.types.is_integer(block.id_type):
        ids = pc.if_else(pc.equal(ids, ""), None, ids)
    return pa.table({id_name: ids.cast(block.id_type), **columns})


def check_prediction_path(location: Location) -> None:
    """Raises if the name's ending is not a format that predictions can be written in."""
    if not is_for_reviewers(location):
        _file_kind(location)


def is_for_reviewers(location: Location) -> bool:
    """Whether the name asks for a review sheet: a workbook, or Label Studio's tasks."""
    return display_name(location).lower().endswith((".xlsx", ".json"))


@contextmanager
def prediction_writer(location: Location) -> Iterator[Any]:
    """Something to `write` tables to. The file takes its name only when all of them are written."""
    if is_for_reviewers(location):
        from labelweave.data.review.writing import sheet_writer

        with sheet_writer(location) as sheet:
            yield sheet
        return
    suffix, is_compressed = _file_kind(location)
    with atomic_path(location) as temporary, temporary.open("wb") as stream:
        if suffix == ".parquet":
            writer = _ParquetWriter(stream)
            try:
                yield writer
            finally:
                writer.close()
        elif is_compressed:
            with gzip.GzipFile("", "wb", 4, stream, mtime=0) as packed:
                yield _TextWriter(packed, suffix)
        else:
            yield _TextWriter(stream, suffix)


def spreadsheet_safe(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return guarded(pa.array([text]))[0].as_py()


def _file_kind(location: Location) -> tuple[str, bool]:
    name = display_name(location).lower()
    suffix = PurePosixPath(name.removesuffix(".gz")).suffix
    if suffix not in _TEXT_SUFFIXES and not name.endswith(".parquet"):
        raise UserError(
            f"Cannot tell what to write to {display_name(location)}. "
            "End its name in .csv, .tsv, .jsonl (each also with .gz) or .parquet; "
            "or, for reviewers, in .xlsx, or in .json for Label Studio."
        )
    return suffix, name.endswith(".gz")


class _ParquetWriter:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._writer: Any = None
        self.notes: list[str] = []

    def write(self, table: pa.Table) -> None:
        from pyarrow import parquet

        self._writer = self._writer or parquet.ParquetWriter(self._stream, table.schema)
        if table.schema.types[0] != self._writer.schema.types[0]:
            raise UserError(
                "Some ids are whole numbers and others are not. Cast them all to text in a query."
            )
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class _TextWriter:
    def __init__(self, stream: Any, suffix: str) -> None:
        self._stream, self._suffix = stream, suffix
        self._delimiter = "\t" if suffix == ".tsv" else ","
        self._has_header = False
        self._guarded_ids = 0
        self.notes: list[str] = []

    def write(self, table: pa.Table) -> None:
        if self._suffix == ".jsonl":
            self._write_lines(list(map(json.JSONEncoder(ensure_ascii=False).encode, table.to_pylist())))
            return
        if not self._has_header:
            self._write_lines([self._delimiter.join(self._cells(pa.array(table.column_names)).to_pylist())])
            self._has_header = True
        self._count_guarded_ids(table.column(0).combine_chunks())
        cells = [self._cells(column.combine_chunks()) for column in table.columns]
        self._write_lines(pc.binary_join_element_wise(*cells, self._delimiter).to_pylist())

    def _count_guarded_ids(self, ids: pa.Array) -> None:
        if pa.types.is_string(ids.type) and (count := int(needs_guard(ids).sum())):
            self._guarded_ids += count
            self.notes[:] = [
                f"{counted(self._guarded_ids, 'id')} got an apostrophe in front, so that no spreadsheet "
                "takes an id for a formula. A .parquet or .jsonl output keeps ids exact for joins."
            ]

    def _write_lines(self, lines: list[str]) -> None:
        self._stream.write("\n".join([*lines, ""]).encode())

    def _cells(self, column: pa.Array) -> pa.Array:
        if pa.types.is_list(column.type):
            column = _joined(column.cast(pa.list_(pa.string())))
        if not pa.types.is_string(column.type):
            return column.cast(pa.string()).fill_null("")
        column = guarded(column.fill_null(""))
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
        # Also for the delimiters that this file does not use: a spreadsheet may split at any of them.
        return pc.if_else(pc.match_substring_regex(column, '[",;\t\r\n]'), quoted, column)


def _joined(lists: pa.Array) -> pa.Array:
    """Names joined by bars. A row with a bar in one of its names is a JSON list instead."""
    joined = pc.binary_join(lists, "|")
    if not pc.any(pc.match_substring(lists.flatten(), "|")).as_py():
        return joined
    rows = lists.to_pylist()
    return pa.array(
        json.dumps(row, ensure_ascii=False) if "|" in "".join(row) else "|".join(row) for row in rows
    )
