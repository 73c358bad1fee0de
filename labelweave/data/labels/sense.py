"""Refuses tags that suggest a misread column: nearly all unique, or 0 and 1 on the same rows."""

import numpy as np

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.labels.matrix import ParsedLabels, row_counts
from labelweave.data.labels.source import LabelSource
from labelweave.data.labels.states import score_of
from labelweave.data.schema.names import listing

_FEWEST_ROWS = 20
_NEARLY_ALL = 0.8


def check_sense(source: LabelSource, labels: ParsedLabels) -> None:
    table, counts = source.table, row_counts(labels.matrix)
    if source.known or source.numbered or table.declared_tags or np.count_nonzero(counts) < _FEWEST_ROWS:
        return
    place = f"{table.source}, {listing(table.names[position] for position in source.positions)}"
    uses = labels.counts()
    if np.count_nonzero(uses == 1) >= _NEARLY_ALL * uses.sum():
        raise UserError(
            f"{place}: nearly every tag is on one row only, such as "
            f"{quote_cell(labels.names[uses.argmin()])}, so nothing can be learnt. Either this is not the "
            "column of labels (--labels), or its cells hold several tags (--tag-separator)."
        )
    is_yes_and_no = {score_of(name) for name in labels.names} in ({0, 1}, {-1, 1}, {-1, 0, 1})
    if is_yes_and_no and np.mean(counts[counts > 0] > 1) > 0.5:
        raise UserError(
            f"{place}: most rows have both {' and '.join(map(quote_cell, labels.names[-2:]))} as tags. If "
            "each place in a cell is a label, write every cell as a list of one length, such as [0, 1, 1]."
        )
