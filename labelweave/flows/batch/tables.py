"""Predicts into a database's table. Of a table or query, only the rows that are new are predicted."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io.blocks import Block
from labelweave.data.io.databases.address import Address, is_database
from labelweave.data.io.files import display_name, require_database
from labelweave.data.schema.names import counted
from labelweave.flows.batch.drift_events import announce_drift
from labelweave.flows.batch.locks import exclusively
from labelweave.flows.batch.streaming import StreamingPredictor
from labelweave.flows.inputs.reading import tell
from labelweave.report.drift import measure_drift
from labelweave.tasks.prefect import artifacts

if TYPE_CHECKING:
    from labelweave.data.io.databases.writing import TableWriter


def check_table(data: Any, out: str, only_review: bool) -> None:
    from labelweave.data.io.databases.writing import check_table_output

    check_table_output(out, data)
    if not is_database(data):
        return
    if only_review:
        raise UserError(
            "A table records which rows have been predicted, so it must get all of them. "
            "Leave out --only-review, and select its rows WHERE review."
        )
    require_database(data)


def predict_into_table(predictor: StreamingPredictor, data: Any, out: str) -> dict[str, Any]:
    # SQLAlchemy is slow to import.
    from labelweave.data.io.databases.writing import table_writer

    with exclusively(out), table_writer(out, data) as writer:
        choose = partial(_new_rows, writer) if is_database(data) else _with_integer_numbers
        totals = predictor.stream(data, writer.write, choose)
    rows = counted(totals.rows, "new row" if is_database(data) else "row")
    outcome = f"Predicted {rows} into {display_name(out)}, and marked {totals.review:,} for review."
    if writer.known_rows:
        outcome += f" It already had {counted(writer.known_rows, 'row')} of the input."
    tell([*totals.notes, outcome])
    drift = measure_drift(predictor.model, totals)
    if totals.rows:
        artifacts.markdown("predictions", artifacts.escape(outcome))
        announce_drift(str(Address.of(out).table), totals, drift)
    return {
        "out": display_name(out),
        "rows": totals.rows,
        "known_rows": writer.known_rows,
        "review": totals.review,
        "drift": drift,
    }


def _new_rows(writer: "TableWriter", block: Block) -> Block:
    if not block.has_ids:
        raise UserError("To tell new rows from those already predicted, name the input's key with --id.")
    rows = np.flatnonzero(writer.are_new(block.ids))
    kept = {name: cells.take(rows) for name, cells in block.kept.items()}
    return replace(block, ids=block.ids[rows], features=block.features.take(rows), kept=kept)


def _with_integer_numbers(block: Block) -> Block:
    return block if block.has_ids else replace(block, id_type=pa.int64())
