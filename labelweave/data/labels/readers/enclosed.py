"""Tags that each carry their own marks: <bug><login> as on Stack Exchange, [bug][login], and #bug #login."""

import re

from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.tags import from_tags
from labelweave.data.schema.names import fold

_TAGS = {
    "tags in angle brackets": r"<([^<>]+)>",
    "tags in escaped angle brackets": r"&lt;((?:(?!&[lg]t;).)+)&gt;",
    "tags in square brackets": r"""\[([^][,;|'"]+)\]""",
    "hashtags": r"(#[^\s#,;|]+)",
}


def read(source: LabelSource) -> ParsedLabels | None:
    cells = [cell for cell in source.cells if not is_blank(cell) and cell != "[]"]
    if source.options.tag_separator:
        return None
    for form, tag in _TAGS.items():
        whole = re.compile(rf"(?:{tag}[\s,;|]*)++")
        fitting = [cell for cell in cells if whole.fullmatch(cell)]
        found = [re.findall(tag, cell) for cell in fitting]
        # A lone [a b] is a list, and a lone <none> may be a tag as it stands.
        is_sure = any(len(tags) > 1 for tags in found) or (
            any(fold(tags[0]) in source.known_keys for tags in found) if source.known else "angle" in form
        )
        if (
            is_sure
            and len(fitting) >= 0.5 * len(cells)
            and source.known_keys.isdisjoint(_joined(fitting, tag))
        ):
            return from_tags(
                source, [_tags(source, code, tag, whole) for code in range(len(source.cells))], form
            )
    return None


def _joined(cells: list[str], tag: str) -> set[str]:
    """The cells that reading would change. A model that has one of them as a label keeps it."""
    return {fold(cell) for cell in cells if re.findall(tag, cell) != [cell]}


def _tags(source: LabelSource, code: int, tag: str, whole: re.Pattern[str]) -> list[str] | None:
    cell = source.cells[code]
    if is_blank(cell):
        return None
    if whole.fullmatch(cell) or cell == "[]":
        return re.findall(tag, cell)
    if re.search(r"[][<>#,;|]|&lt", cell):
        raise source.error(code, "is not written as the other cells of tags are. Is it cut short?")
    return [cell]
