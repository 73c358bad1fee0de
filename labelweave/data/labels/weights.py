"""The column that says how much each row counts."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.errors import NoRowsLeft, UserError
from labelweave.data.features.typed import read_measure
from labelweave.data.io.table import Request, Table
from labelweave.data.schema.conventions import Conventions


def read_weights(table: Table, position: int, request: Request) -> tuple[Table, Array, list[str]]:
    """The rows whose weight is above 0, their weights, and notes for the user."""
    conventions = Conventions(request, lambda: [table], lambda kind: [])
    try:
        weights = read_measure(table, position, "number", conventions)
    except UserError as error:
        # The usual remedies are for features.
        cause = str(error).partition(" Correct or empty the cell")[0]
        raise UserError(f"{cause} --weight needs a number of 0 or more on every row.") from None
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        raise table.error(row, position, "is no weight. --weight needs a number of 0 or more on every row.")
    kept = np.flatnonzero(weights)
    if not len(kept):
        raise NoRowsLeft(f"Every row of {table.source} has a weight of 0, which leaves none.")
    if len(kept) == len(table):
        return table, weights, conventions.notes
    note = f"Left out {len(table) - len(kept):,} of {len(table):,} rows, whose weight is 0."
    return table.take(kept), weights[kept], [*conventions.notes, note]
