"""Tags in a list, or with a separator between them: ["bug", "login"], bug|login, bug login."""

import re
from dataclasses import replace

from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.sense import check_sense
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.splitting import SEPARATORS, has_fewer_parts, split_tags, tidy_rows, unbracketed
from labelweave.data.labels.tags import from_tags
from labelweave.data.schema.cells import MISSING, value_text
from labelweave.data.schema.names import fold

_NOT_TAGS = frozenset((*MISSING, "set()"))
# These are as often part of a tag, as in "feature request" and "c#", so only the column can tell.
_DOUBTFUL = {"#": r"(?<=\S)#(?=[^#\s])", "/": r"/", "+": r"(?<=[\w ])\+(?=[\w ])", " ": r"\s+"}
_FEWEST_MIXTURES = 3


def read(source: LabelSource) -> ParsedLabels:
    known = source.known_keys
    listed = dict(enumerate(source.literals))
    loose = {code: unbracketed(cell, known) for code, cell in enumerate(source.cells) if listed[code] is None}
    pieces, separator = _split(source, loose)
    split = dict(zip(loose, pieces, strict=True))
    rows = [split[code] if code in split else [value_text(x) or "" for x in listed[code]] for code in listed]
    rows = tidy_rows(rows)
    # "NA" is a gap when it only ever stands alone, and a tag when it is seen beside another.
    gaps = _NOT_TAGS.difference(known, map(fold, {tag for row in rows if len(row) > 1 for tag in row}))
    rows = [[tag for tag in row if tag.lower() not in gaps] for row in rows]
    tags = [None if not row and is_blank(cell) else row for cell, row in zip(source.cells, rows, strict=True)]

    form = "lists of tags" if len(loose) < len(listed) else "one tag in each cell"
    if separator:
        form = f"tags separated by {'spaces' if separator == ' ' else repr(separator)}"
    labels = from_tags(source, tags, form)
    check_sense(source, labels)
    # In LIBSVM files, a row that starts with its features has no label.
    blank = None if source.table.style.get("format") == "libsvm" else labels.blank
    return replace(labels, blank=blank, style={"tag_separator": separator} if separator else {})


def _split(source: LabelSource, loose: dict[int, str]) -> tuple[list[list[str]], str | None]:
    cells, usual = list(loose.values()), source.usual.get("tag_separator")
    if separator := source.options.tag_separator:
        return [cell.split(separator) for cell in cells], separator
    rows, main = split_tags(cells, source.known_keys, usual)
    punctuated = sum(any(separator in cell for separator in SEPARATORS) for cell in cells)
    punctuated += sum(len(value or ()) > 1 for value in source.literals)
    pieces = dict.fromkeys(piece for row in rows for piece in row)
    for separator, pattern in _DOUBTFUL.items():
        parts = {piece: re.split(pattern, piece.strip()) for piece in pieces}
        joined = {p: parts[p] for p in parts if len(parts[p]) > 1 and fold(p) not in source.known_keys}
        if len(joined) <= 10 * punctuated:
            continue
        if separator == usual or _separates(source, separator, set(parts), joined):
            return [[part for piece in row for part in joined.get(piece, [piece])] for row in rows], separator
    return rows, main


def _separates(source: LabelSource, separator: str, pieces: set[str], joined: dict[str, list[str]]) -> bool:
    """Whether a character of `_DOUBTFUL` separates tags here. Mixed evidence raises an error."""
    alone = {*source.known_keys, *map(fold, source.numbered), *map(fold, pieces)}
    mixtures = [p for p, parts in joined.items() if all(fold(x) in alone or x.isdigit() for x in parts)]
    are_all_mixtures = len(mixtures) == len(joined)
    has_few_parts = len(joined) >= _FEWEST_MIXTURES and has_fewer_parts(pieces, _DOUBTFUL[separator])
    if separator in "/+":
        # A path such as billing/refund is one tag, so these never split unasked.
        is_likely = has_few_parts and len(mixtures) > max(_FEWEST_MIXTURES, 0.8 * len(joined))
        is_likely &= not any(part.isdigit() for parts in joined.values() for part in parts)
    else:
        are_numbers = all(part.isdigit() for parts in joined.values() for part in parts)
        if are_all_mixtures and (len(joined) >= _FEWEST_MIXTURES or are_numbers or source.known):
            return True
        # Where tags are many, few of them stand alone, and most mixtures of them come only once.
        seldom_repeat = not source.known and len(joined) >= max(10, 0.6 * source.codes.size)
        is_likely = has_few_parts or seldom_repeat or 2 * len(mixtures) > len(joined)
    if not is_likely:
        return False
    example = (mixtures or list(joined))[0]
    code = next(code for code, cell in enumerate(source.cells) if example in cell)
    option = "space" if separator == " " else repr(separator)
    raise source.error(
        code,
        f"may be one tag or several. Give --tag-separator {option} to split such cells, "
        "or --tag-separator '|' to keep them whole. Or is this the wrong column for --labels?",
    )
