"""Turns the labels that reviewers typed into known ones, and tells a new label from a typing mistake."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.labels.source import is_blank
from labelweave.data.review.answers import Answers, split_answer
from labelweave.data.schema.names import fold

_NEW = re.compile(r"(?i)^new\s*:\s*(?=\S)")
_MOST_NAMED = 10
# With no labels to go by, a mistake is a rare tag that is much like one several times as common.
_MOST_USES_OF_MISTAKE, _TIMES_AS_COMMON, _LIKENESS = 2, 3, 0.8


def checked_labels(files: Sequence[Answers], known: Sequence[str]) -> list[list[list[str]]]:
    """For each file, the labels of each checked row, spelt as in `known`. Raises for mistyped ones."""
    spelling = {fold(name): name for name in known}
    typed = [[split_answer(cell, spelling) for cell in answers.cells] for answers in files]
    for answers, rows in zip(files, typed, strict=True):
        for name in _vouched_for(answers, rows, spelling):
            spelling.setdefault(fold(name), name)
    typed = [[[t if fold(t) in spelling else _NEW.sub("", t) for t in row] for row in rows] for rows in typed]
    uses = Counter(tag for rows in typed for row in rows for tag in row)
    if not known:
        _accept_all_but_mistakes(uses, spelling)
    problems = [
        (answers, row, tag)
        for answers, rows in zip(files, typed, strict=True)
        for row, tags in enumerate(rows)
        for tag in tags
        if fold(tag) not in spelling
    ]
    if problems:
        more = [f"And {len(problems) - _MOST_NAMED:,} more."] if len(problems) > _MOST_NAMED else []
        remedy = "Correct the spelling. To add a label, write new: before its name once, as in new:outage."
        named = [_problem(*problem, spelling) for problem in problems[:_MOST_NAMED]]
        raise UserError("\n".join([*named, *more, remedy]))
    return [
        [[spelling[fold(tag)] for tag in row] for row in (rows if answers.chosen is None else answers.chosen)]
        for answers, rows in zip(files, typed, strict=True)
    ]


def _vouched_for(answers: Answers, typed: list[list[str]], known: dict[str, str]) -> list[str]:
    """The labels that were chosen in a tool, declared as new, or suggested by a model."""
    chosen = [name for row in answers.chosen or () for name in row]
    declared = [
        _NEW.sub("", tag) for row in typed for tag in row if _NEW.match(tag) and fold(tag) not in known
    ]
    # One that is suggested only once may have been typed over the suggestion.
    suggested = Counter(tag for cell in answers.suggestions for tag in split_answer(cell, known))
    return [
        *chosen,
        *declared,
        *(tag for tag, count in suggested.items() if count > 1 and not _NEW.match(tag)),
    ]


def _accept_all_but_mistakes(uses: Counter[str], spelling: dict[str, str]) -> None:
    totals = Counter(fold(tag) for tag in uses.elements())
    for tag, _ in uses.most_common():
        count = totals[fold(tag)]
        if count <= _MOST_USES_OF_MISTAKE:
            common = [other for other, total in totals.items() if total >= _TIMES_AS_COMMON * count]
            if any(_is_slip(fold(tag), other) for other in get_close_matches(fold(tag), common, cutoff=0.6)):
                continue
        if not is_blank(tag):
            spelling.setdefault(fold(tag), tag)


def _is_slip(tag: str, other: str) -> bool:
    """Whether the two are nearly the same, or have their letters swapped. Numbered labels are neither."""
    if re.findall(r"\d", tag) != re.findall(r"\d", other):
        return False
    return sorted(tag) == sorted(other) or bool(get_close_matches(tag, [other], cutoff=_LIKENESS))


def _problem(answers: Answers, row: int, tag: str, spelling: dict[str, str]) -> str:
    table = answers.table
    column = table.names[answers.answer_columns[row]]
    place = f"{table.source}, {table.unit} {table.places[row]}, column {column!r}"
    # A high cutoff is many times quicker, and finds most slips.
    searches = (get_close_matches(fold(tag), spelling, n=1, cutoff=cutoff) for cutoff in (_LIKENESS, 0))
    nearest = next(filter(None, searches), list[str]())
    hint = "".join(f" The nearest is {quote_cell(spelling[key])}." for key in nearest)
    return f"{place}: {quote_cell(tag)} is not a known label.{hint}"
