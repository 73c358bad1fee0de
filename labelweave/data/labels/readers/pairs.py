"""Names with a value each, such as billing-0;bug-1, bug:0.9 login:0.2 or bug (90%)."""

import re

from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.splitting import split_tags, unbracketed
from labelweave.data.labels.states import NUMBER, score_of
from labelweave.data.labels.tags import from_scores
from labelweave.data.schema.names import fold

_PAIR = re.compile(rf"(?i)(.+?) ?([-:=(]) ?({NUMBER}|true|false|yes|no)\)?")
_LONGEST_PAIR = 200


def read(source: LabelSource) -> ParsedLabels | None:
    if not all(is_blank(cell) or re.search(r"[-:=(]|^\[\]$", cell) for cell in source.cells):
        return None
    rows = [[_match(piece) for piece in pieces] for pieces in _pieces(source)]
    pairs = [[pair for pair in row if pair] for row in rows]
    if any(None in row for row in rows) or not _are_pairs(source, [row for row in pairs if row]):
        return None
    # Without a cutoff, priority:3 is a tag.
    values = (score_of(pair[3]) or 0.0 for row in pairs for pair in row)
    if source.options.label_cutoff is None and any(abs(value) > 1 for value in values):
        return None
    scores = [
        None if is_blank(cell) else {pair[1]: score_of(pair[3]) or 0.0 for pair in row}
        for cell, row in zip(source.cells, pairs, strict=True)
    ]
    return from_scores(source, scores, "names with a value each")


def _match(piece: str) -> re.Match[str] | None:
    return _PAIR.fullmatch(piece) if len(piece) <= _LONGEST_PAIR else None


def _pieces(source: LabelSource) -> list[list[str]]:
    cells = ["" if is_blank(cell) else unbracketed(cell) for cell in source.cells]
    separator = source.options.tag_separator
    rows = [cell.split(separator) for cell in cells] if separator else split_tags(cells)[0]
    pieces = ([piece.strip(" '\"") for piece in row] for row in rows)
    return [[part for piece in row if piece for part in _between_spaces(piece)] for row in pieces]


def _between_spaces(piece: str) -> list[str]:
    return piece.split() if all(map(_match, piece.split())) else [piece]


def _are_pairs(source: LabelSource, rows: list[list[re.Match[str]]]) -> bool:
    """Tags such as tier-1 and python-0.9 look like pairs, but do not come in the same set on every row."""
    pairs = [pair for row in rows for pair in row]
    if source.known:
        is_tag = any(fold(pair[0]) in source.known_keys for pair in pairs)
        return not is_tag and any(fold(pair[1]) in source.known_keys for pair in pairs)
    names = {fold(pair[1]) for pair in pairs}
    is_graded = any((score_of(pair[3]) or 0) % 1 for pair in pairs)
    if len(names) < 2 or not (is_graded or len(pairs) > len(rows)):
        return False
    has_both_values = len({fold(pair[0]) for pair in pairs}) > len(names)
    is_mostly_full = len(pairs) > 0.8 * len(rows) * len(names)
    return all(pair[2] != "-" for pair in pairs) or (has_both_values and is_mostly_full)
