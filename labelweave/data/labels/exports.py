"""Recognises the exports of annotation tools, and the columns that the tool itself added."""

import re

from labelweave.data.io.table import Table
from labelweave.data.schema.cells import as_text, distinct

_LABEL_STUDIO = r"annotator|annotation_id|lead_time|created_at|updated_at|agreement"
_ARGILLA = r"status|_server_id|inserted_at|updated_at|.*\.(responses|suggestion)(\..*)?"
_PRODIGY = r"answer|_(input_hash|task_hash|view_id|timestamp|annotator_id|session_id)|options|config\..*"
_PRODIGY_SUGGESTION = r"score|priority|spans|meta\.(score|pattern)"


def is_flat_label_studio(table: Table) -> bool:
    """Label Studio's CSV and JSON-MIN, which have a row for each annotation."""
    return "annotation_id" in table.names and not {"annotator", "lead_time"}.isdisjoint(table.names)


def prodigy_answers(table: Table) -> int | None:
    """The position of Prodigy's column of accept, reject and ignore."""
    if "answer" not in table.names:
        return None
    position = table.names.index("answer")
    answers = set(distinct(as_text(table.column(position)))[0]) - {""}
    return position if answers and answers <= {"accept", "reject", "ignore"} else None


def bookkeeping_columns(table: Table, labels: list[int]) -> list[int]:
    """The columns that record the work of labelling. New rows lack them, and they may give labels away."""
    label_names = [table.names[position] for position in labels]
    if label_names == ["annotations"] and any(name.startswith("data.") for name in table.names):
        pattern = r"(?!data\.|meta\.|id$).*"
    elif is_flat_label_studio(table):
        pattern = _LABEL_STUDIO
    elif any(name.endswith(".responses") for name in label_names):
        pattern = _ARGILLA
    elif prodigy_answers(table) not in (None, *labels):
        pattern = f"{_PRODIGY}|{_PRODIGY_SUGGESTION}" if "_task_hash" in table.names else _PRODIGY
    else:
        return []
    return [p for p, name in enumerate(table.names) if p not in labels and re.fullmatch(pattern, name)]
