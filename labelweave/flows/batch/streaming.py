"""Predicts a source of any length block by block, in order, with only a few blocks in memory."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.runner import Handle, running
from labelweave.data.features.gaps import gap_counts
from labelweave.data.io.blocks import Block, read_blocks
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.predictor import BlockPredictor
from labelweave.flows.batch.drift import Totals
from labelweave.flows.inputs.reading import unchanged

_SECONDS_PER_ROW = 1e-4


@dataclass(frozen=True)
class StreamingPredictor:
    """Reads whole sources with `options`, and hands each block to a `BlockPredictor` as a task."""

    model: Model
    options: DataOptions
    scores: bool = False
    explain: bool = False

    def stream(self, source: Any, write: Callable[[pa.Table], Any]) -> Totals:
        """Calls `write` with each block's output rows in order, and returns the counts over all rows."""
        totals = Totals(np.zeros(len(self.model.label_names), dtype=np.int64))
        in_flight: deque[Handle[tuple[pa.Table, Totals]]] = deque()

        def write_oldest() -> None:
            table, counts = in_flight.popleft().result()
            write(table)
            totals.add(counts)

        with running() as runner:
            # As a handle, the model is hashed and sent once, however many blocks there are.
            predictor = runner.submit(
                "load model", unchanged, BlockPredictor(self.model, self.scores, self.explain)
            )
            for block in read_blocks(source, self.model, self.options):
                rows = f"rows {block.start + 1}-{block.start + len(block)}"
                seconds = len(block) * _SECONDS_PER_ROW
                in_flight.append(
                    runner.submit("predict", _predict_block, block, predictor, detail=rows, seconds=seconds)
                )
                # One block more than there are workers keeps all of them busy.
                if len(in_flight) > runner.slots:
                    write_oldest()
            while in_flight:
                write_oldest()
        return totals


def _predict_block(block: Block, predictor: BlockPredictor) -> tuple[pa.Table, Totals]:
    table, prediction = predictor.tabulate(block)
    given = prediction.labels.sum(axis=0, dtype=np.int64)
    return table, Totals(
        given, len(block), int(prediction.review.sum()), list(block.notes), gap_counts(block.features)
    )
