"""A list with a place for each label, such as [0, 1, 1], 0 1 1, 011 or [0.1, 0.9, 0.7]."""

import re
from collections import Counter

import numpy as np

from labelweave.data.labels.matrix import ParsedLabels, as_flags
from labelweave.data.labels.source import LabelSource, is_blank
from labelweave.data.labels.states import score_of
from labelweave.data.labels.tags import with_unknown

_PLACE = re.compile(r"""[^][(){}\s,;|'"]+""")
_VALUE = re.compile(r"(?i)-?[01](\.[0-9]*)?|[0-9.]+e(-[0-9]+|\+00)|true|false|null|none|nan")


def read(source: LabelSource) -> ParsedLabels | None:
    if len(source.positions) > 1 or source.table.declared_tags or source.table.matrix is not None:
        return None
    rows = _places(source)
    places = {place for row in rows for place in row}
    score = {p: value for p in places if _VALUE.fullmatch(p) and (value := score_of(p)) is not None}
    score = {place: value for place, value in score.items() if not abs(value) > 1}
    filled = [row for row in rows if row]
    lists = [row for row in filled if score.keys() >= set(row)]
    if len(lists) <= 0.8 * len(filled):
        return None
    width = Counter(map(len, lists)).most_common(1)[0][0]
    # Label numbers do not come twice in a cell, and are whole.
    is_graded = any(0 < value < 1 for value in score.values())
    is_sure = is_graded or any(len(set(row)) < len(row) for row in lists)
    if width < 2 or not (is_sure or source.usual_form == "vectors" or _are_one_of_two(source, filled)):
        return None

    values = np.zeros((len(rows), width))
    for code, row in enumerate(rows):
        if row and (len(row) != width or not score.keys() >= set(row)):
            raise source.error(code, f"is not a list of {width:,} values from 0 to 1, as the others are.")
        values[code] = [score[place] for place in row] or 0
    form = "lists with a place for each label"
    form += f", {source.cutoff_rule}" if is_graded else ""
    form += "" if source.numbered else ", numbered from 0 (--label-names names them)"
    (codes,) = source.codes
    blank = np.array(list(map(is_blank, source.cells)))[codes]
    on = as_flags(values >= source.cutoff)[codes]
    labels = ParsedLabels(on, source.place_names(width), blank, form=form, style={"label_form": "vectors"})
    has_zeros = any(0 <= value < 1 for value in score.values())
    return with_unknown(source, labels, as_flags(np.isnan(values) | ((values == -1) & has_zeros)))


def _places(source: LabelSource) -> list[list[str]]:
    cells = ["" if is_blank(cell) else cell for cell in source.cells]
    are_bits = all(re.fullmatch(r"([01]{2,})?", cell) for cell in cells)
    if are_bits and (source.usual_form == "vectors" or any(cell.startswith("0") for cell in cells)):
        return [list(cell) for cell in cells]
    return [_PLACE.findall(cell) for cell in cells]


def _are_one_of_two(source: LabelSource, rows: list[list[str]]) -> bool:
    """Whether all cells are pairs such as [0, 1]. As label numbers, they would give every row both labels."""
    return not source.known and len(rows) > 1 and all(len(row) == 2 for row in rows)
