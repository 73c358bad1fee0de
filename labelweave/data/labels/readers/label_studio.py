"""Label Studio's exports: `annotations` in JSON, and {"choices": [...]} or one choice in CSV and JSON-MIN."""

from collections import Counter
from dataclasses import replace
from typing import Any

from labelweave.data.labels.exports import is_flat_label_studio
from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.tags import from_tags, from_votes
from labelweave.data.schema.names import fold

_KINDS = ("choices", "taxonomy", "labels")


def read(source: LabelSource) -> ParsedLabels | None:
    items = [item for value in source.literals for item in _as_list(value) if isinstance(item, dict)]
    is_empty = all(is_blank(cell) or cell == "[]" for cell in source.cells)
    if any("result" in item for item in items) or (is_empty and source.usual_form == "annotations"):
        return replace(_from_annotations(source), style={"label_form": "annotations"})
    is_nested = any(source.table.names[p].endswith((".choices", ".taxonomy")) for p in source.positions)
    has_choices = any(isinstance(item.get(kind), list) for item in items for kind in _KINDS)
    has_no_lists = is_flat_label_studio(source.table) and not any(source.literals)
    if not (is_nested or has_choices or (has_no_lists and not source.options.tag_separator)):
        return None
    tags: list[list[str] | None] = []
    for code, (cell, value) in enumerate(zip(source.cells, source.literals, strict=True)):
        if value is None and cell.startswith(('{"', '[{"')):
            raise source.error(code, "is not a whole list or object, as the others are. Is it cut short?")
        tags.append(None if is_blank(cell) else _choices(cell if value is None else value))
    return from_tags(source, tags, "Label Studio's choices")


def _from_annotations(source: LabelSource) -> ParsedLabels:
    tasks = []
    for code, (cell, value) in enumerate(zip(source.cells, source.literals, strict=True)):
        annotations = _as_list(value)
        if (value is None and not is_blank(cell)) or not all(isinstance(a, dict) for a in annotations):
            raise source.error(code, "is not a list of annotations, as the others are.")
        done = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
        tasks.append([_answers(a) for a in [a for a in done if a.get("ground_truth")] or done])
    # Two questions may offer the same choice, such as "yes". It then takes its question's name.
    answers = {answer for task in tasks for annotation in task for answer in annotation}
    questions = Counter(choice for _, choice in answers)
    name_of = {answer: answer[1] for answer in answers}
    for question, choice in answers:
        full = f"{question}/{choice}"
        if fold(full) in source.known_keys or (
            questions[choice] > 1 and fold(choice) not in source.known_keys
        ):
            name_of[question, choice] = full
    votes = [[[name_of[answer] for answer in annotation] for annotation in task] for task in tasks]
    return from_votes(source, votes, "Label Studio's annotations")


def _answers(annotation: dict[str, Any]) -> list[tuple[str, str]]:
    """Each choice in an annotation, after the name of its question."""
    results = [result for result in _as_list(annotation.get("result")) if isinstance(result, dict)]
    return [(str(r.get("from_name")), choice) for r in results for choice in _choices(r.get("value") or {})]


def _choices(value: Any) -> list[str]:
    """The choices in a result. A path through a taxonomy is one label, such as billing/refund."""
    if isinstance(value, dict):
        return [choice for kind in _KINDS for choice in _choices(_as_list(value.get(kind)))]
    choices = []
    for item in _as_list(value):
        choices += _choices(item) if isinstance(item, dict) else ["/".join(map(str, _as_list(item)))]
    return choices


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
