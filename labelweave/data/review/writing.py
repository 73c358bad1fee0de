"""Writes a review sheet in the format that its file's name asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location, atomic_path, display_name
from labelweave.data.output import check_prediction_path, prediction_writer
from labelweave.data.review.label_studio import task_writer
from labelweave.data.review.workbook import workbook_writer

_WRITERS: dict[str, Any] = {".xlsx": workbook_writer, ".json": task_writer}


def is_for_reviewers(location: Location) -> bool:
    """Whether the name asks for a workbook or for Label Studio's tasks."""
    return _suffix(location) in _WRITERS


def check_review_path(location: Location) -> None:
    """Raises if the name's ending is not a format that a review sheet can be written in."""
    if not is_for_reviewers(location):
        try:
            check_prediction_path(location)
        except UserError as error:
            raise UserError(f"{error} For reviewers, use .xlsx, or .json for Label Studio.") from None


@contextmanager
def review_writer(location: Location, label_names: Sequence[str]) -> Iterator[Any]:
    """Something to `write` tables from `review_table` to, with `notes` for the user afterwards.

    The file takes its name only when all of them are written.
    """
    if is_for_reviewers(location):
        with (
            atomic_path(location) as temporary,
            _WRITERS[_suffix(location)](temporary, label_names) as writer,
        ):
            yield writer
    else:
        with prediction_writer(location) as plain:
            yield plain


def write_review_sheet(location: Location, table: pa.Table, label_names: Sequence[str]) -> list[str]:
    """Writes a table from `review_table`, and returns what the user should be told about the file."""
    with review_writer(location, label_names) as writer:
        writer.write(table)
    return writer.notes


def _suffix(location: Location) -> str:
    return PurePosixPath(display_name(location).lower()).suffix
