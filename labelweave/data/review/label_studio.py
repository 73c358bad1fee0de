"""Writes a review sheet as Label Studio tasks with predictions. docs/review.md has the labeling interface."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from labelweave.data.review.form import (
    CONFIRMED,
    CORRECTION,
    SUGGESTED,
    cell_text,
    known_labels,
    renamed_around,
)

# Label Studio's CSV and JSON-MIN exports put its own task number in `id`, so the row's id goes here too.
ROW_ID, ID_COLUMN = "row_id", "id_column"
QUESTION, _CONTENT, _CHOICES = "chosen_labels", "row_content", "label_choices"
_MOST_CHOICES = 300


@contextmanager
def task_writer(path: Path) -> Iterator["TaskWriter"]:
    with path.open("w", encoding="utf-8") as stream:
        stream.write("[")
        yield TaskWriter(stream)
        stream.write("\n]\n")


class TaskWriter:
    """Writes the items of a JSON array, one task a line."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._separator = stream, "\n"
        self._choices: dict[str, Any] = {}
        self.notes: list[str] = []

    def write(self, table: pa.Table) -> None:
        if len(labels := known_labels(table)) <= _MOST_CHOICES:
            self._choices = {_CHOICES: [{"value": name} for name in labels]}
        else:
            self.notes = ["There are too many labels to repeat in each task. List them in the interface."]
        names = table.column_names
        shown = names[1 : names.index(SUGGESTED)]
        for row in table.drop_columns([CONFIRMED, CORRECTION]).to_pylist():
            task = self._task(row, names[0], shown)
            self._stream.write(self._separator + json.dumps(task, ensure_ascii=False))
            self._separator = ",\n"

    def _task(self, row: dict[str, Any], id_name: str, shown: list[str]) -> dict[str, Any]:
        cells = {name: cell_text(row[name]) for name in shown or [id_name]}
        lines = cells.values() if len(shown) == 1 else [f"{name}: {cell}" for name, cell in cells.items()]
        own = {ROW_ID: cell_text(row[id_name]), ID_COLUMN: id_name, _CONTENT: "\n".join(lines)}
        data = {name: value if isinstance(value, float) else cell_text(value) for name, value in row.items()}
        choice = {"from_name": QUESTION, "to_name": _CONTENT, "type": "choices"}
        result = [{**choice, "value": {"choices": row[SUGGESTED]}}] if row[SUGGESTED] else []
        prediction: dict[str, Any] = {"model_version": "labelweave", "result": result}
        if isinstance(row.get("doubt"), float):
            # Label Studio takes the lowest score for the least certain task.
            prediction["score"] = 1 / (1 + row["doubt"])
        members = renamed_around(data, [*own, _CHOICES, QUESTION]) | own | self._choices
        return {"data": members, "predictions": [prediction]}
