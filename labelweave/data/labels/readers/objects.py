"""Objects: {"bug": 0.9}, [{"uri": "ex:bug"}], [{"label": "bug", "score": 0.9}] and [["bug", 0.9]]."""

from typing import Any

from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.states import score_of
from labelweave.data.labels.tags import from_scores
from labelweave.data.schema.cells import SCORE_MEMBERS, value_text

_NAME_MEMBERS = ("name", "label", "tag", "title", "term", "display_name", "text", "value", "uri", "id")


def read(source: LabelSource) -> ParsedLabels | None:
    if not any(map(_has_objects, source.literals)):
        return None
    scores: list[dict[str, float] | None] = []
    for code, (cell, value) in enumerate(zip(source.cells, source.literals, strict=True)):
        if value is None and cell.startswith(("[", "{")):
            raise source.error(code, "is not a whole list or object, as the others are. Is it cut short?")
        items = value if isinstance(value, list) else [cell if value is None else value]
        found = [_scores(item, isinstance(value, list)) for item in items]
        if None in found:
            raise source.error(code, "has an object in which no member is clearly the label. Call it 'name'.")
        scores.append(None if is_blank(cell) else {k: v for item in found for k, v in (item or {}).items()})
    return from_scores(source, scores, "objects that name or score the labels")


def is_scored_name(item: Any) -> bool:
    """Whether this is a pair such as ["bug", 0.9]."""
    if not isinstance(item, list) or len(item) != 2 or score_of(item[0]) is not None:
        return False
    return str(item[1])[:1].isdigit() and (score := score_of(item[1])) is not None and score <= 1


def _has_objects(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) or is_scored_name(item) for item in value)
    return bool(value)


def _scores(item: Any, is_listed: bool) -> dict[str, float] | None:
    if is_scored_name(item):
        return {str(item[0]): score_of(item[1]) or 0.0}
    if not isinstance(item, dict):
        return dict.fromkeys(
            (value_text(tag) or "" for tag in (item if isinstance(item, list) else [item])), 1.0
        )
    scores = {str(name): score for name, value in item.items() if (score := score_of(value)) is not None}
    named = [member for member in _NAME_MEMBERS if item.get(member) is not None]
    if len(scores) == len(item) and not (is_listed and named):
        return scores
    if len(item) == 1:
        return _scores(next(iter(item.values())), True)
    if not named:
        return None
    score = next((scores[m] for m in SCORE_MEMBERS if m in scores and m != named[0]), 1.0)
    return {value_text(item[named[0]]) or "": score}
