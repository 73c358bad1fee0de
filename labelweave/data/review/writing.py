"""Writes a review sheet in the format that its file's name asks for, but never over a person's answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location, atomic_path, display_name, exists
from labelweave.data.io.formats import plain_name, read_tables
from labelweave.data.io.table import Request
from labelweave.data.options import DataOptions
from labelweave.data.output import check_prediction_path, is_for_reviewers, prediction_writer
from labelweave.data.review.form import CONFIRMED, CORRECTION, SUGGESTED, with_known_labels
from labelweave.data.review.label_studio import task_writer
from labelweave.data.review.workbook import workbook_writer
from labelweave.data.schema.cells import trimmed
from labelweave.data.schema.names import locate


def check_review_path(location: Location) -> None:
    """Raises if the name's ending is no format for a review sheet, or if the file there holds answers."""
    check_prediction_path(location)
    if exists(location) and _holds_answers(location):
        raise UserError(
            f"{display_name(location)} holds a reviewer's answers, which would be lost. "
            "Move it to where your corrections are kept, or write to another name."
        )


def write_review_sheet(location: Location, table: pa.Table, label_names: Sequence[str]) -> list[str]:
    """Writes a table from `review_table`, and returns what the user should be told about the file."""
    check_review_path(location)
    with prediction_writer(location) as writer:
        writer.write(with_known_labels(table, label_names) if is_for_reviewers(location) else table)
    return writer.notes


@contextmanager
def sheet_writer(location: Location) -> Iterator[Any]:
    """A writer of a workbook or of Label Studio's tasks, for tables from `with_known_labels`."""
    open_writer: Any = workbook_writer if plain_name(location).suffix.lower() == ".xlsx" else task_writer
    with atomic_path(location) as temporary:
        with open_writer(temporary) as writer:
            yield writer
        # Last of all, since someone may have saved answers there while the rows were predicted.
        check_review_path(location)


def _holds_answers(location: Location) -> bool:
    request = Request(DataOptions(), rows=1000, expected=[SUGGESTED, CONFIRMED, CORRECTION])
    # A file that cannot be read as a table is not a review sheet.
    with suppress(UserError):
        for table in read_tables(location, request):
            found = locate([CONFIRMED, CORRECTION, "annotations", "annotation_id"], table.names)
            columns = [trimmed(table.column(p), ("", "[]")) for p in found if p is not None]
            if not columns:
                break
            if any(column.null_count < len(column) for column in columns):
                return True
    return False
