"""Argilla's responses: a list with the answer of each annotator, such as [["bug", "login"], ["bug"]]."""

from typing import Any

import numpy as np

from labelweave.data.labels.literals import parse_literal
from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.readers.objects import is_scored_name
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.tags import from_votes
from labelweave.data.schema.cells import as_text, value_text


def read(source: LabelSource) -> ParsedLabels | None:
    table = source.table
    names = [table.names[position] for position in source.positions]
    responses = [item for value in source.literals if isinstance(value, list) for item in value]
    is_named = all(name.endswith(".responses") for name in names)
    if not (is_named or any(map(_is_response, responses))):
        return None
    for code, (cell, value) in enumerate(zip(source.cells, source.literals, strict=True)):
        if not (isinstance(value, list) or is_blank(cell)):
            raise source.error(code, "is not a list of responses, as the others are.")
    votes = []
    for name, codes in zip(names, source.codes, strict=True):
        statuses = [""] * len(table)
        if f"{name}.status" in table.names:
            statuses = as_text(table.column(table.names.index(f"{name}.status"))).to_pylist()
        votes += [_submitted(source.literals[c] or [], s) for c, s in zip(codes, statuses, strict=True)]
    return from_votes(source, votes, "lists of responses", np.arange(len(votes)).reshape(len(names), -1))


def _is_response(item: Any) -> bool:
    if isinstance(item, dict):
        return "value" in item and "user_id" in item
    return isinstance(item, list) and not is_scored_name(item) and not any(isinstance(x, dict) for x in item)


def _submitted(responses: list[Any], statuses: str) -> list[list[str]]:
    """The tags of each response that is neither a draft nor discarded."""
    status_of = dict(enumerate(parse_literal(statuses) or ()))
    answers = []
    for number, response in enumerate(responses):
        is_object = isinstance(response, dict)
        status = response.get("status") if is_object else status_of.get(number)
        value = response.get("value") if is_object else response
        if status in (None, "submitted") and value is not None:
            answers.append([value_text(tag) or "" for tag in (value if isinstance(value, list) else [value])])
    return answers
