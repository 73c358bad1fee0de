"""Predicts a source of any length block by block, in order, with only a few blocks in memory."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.parallel.outline import reach
from labelweave.core.runner import Handle, running, unchanged
from labelweave.data.features.gaps import gap_counts
from labelweave.data.io.blocks import Block, read_blocks
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.predictor import BlockPredictor
from labelweave.data.review import content_columns
from labelweave.data.review.ordering import most_doubtful_first
from labelweave.data.review.predictions import OutputShape
from labelweave.report.drift import Totals

SECONDS_PER_ROW = 1e-4


@dataclass(frozen=True)
class StreamingPredictor:
    """Reads whole sources with `options`, and hands each block to a `BlockPredictor` as a task."""

    model: Model
    options: DataOptions
    scores: bool = False
    explain: bool = False
    shape: OutputShape = field(default_factory=OutputShape)

    def stream(
        self, source: Any, write: Callable[[pa.Table], Any], choose: Callable[[Block], Block] = unchanged
    ) -> Totals:
        """Calls `write` with the output rows, a block at a time, and returns the counts over all rows.

        `choose` gets each block that is read, and returns those of its rows that are to be predicted.
        """
        with self.in_output_order(write) as take:
            return self.stream_in_order(source, take, choose)

    def in_output_order(self, write: Callable[[pa.Table], Any]) -> AbstractContextManager[Any]:
        """Gives a function that takes rows in the input's order, and passes them on in the output's."""
        return most_doubtful_first(write) if self.shape.is_sorted else nullcontext(write)

    def no_totals(self) -> Totals:
        return Totals(np.zeros(len(self.model.label_names), dtype=np.int64))

    def stream_in_order(
        self, source: Any, write: Callable[[pa.Table], Any], choose: Callable[[Block], Block]
    ) -> Totals:
        shape = self.shape
        shown = content_columns(self.model.layout) if shape.as_sheet and not shape.keep else []
        totals = self.no_totals()
        in_flight: deque[Handle[tuple[pa.Table, Totals]]] = deque()
        shares: deque[float | None] = deque()

        def write_oldest() -> None:
            table, counts = in_flight.popleft().result()
            write(table)
            totals.add(counts)
            reach(shares.popleft())

        with running() as runner:
            # As a handle, the model is hashed and sent once, however many blocks there are.
            predictor = runner.submit(
                "load model", unchanged, BlockPredictor(self.model, self.scores, self.explain)
            )
            read = partial(
                read_blocks,
                writes_scores=self.scores,
                keep=shape.keep,
                keep_if_present=shown,
            )
            # The reader is in no variable, so that an error closes it at once and frees its database.
            for block in map(choose, read(source, self.model, self.options)):
                if block.start and not len(block):
                    continue
                rows = f"rows {block.start + 1}-{block.start + len(block)}"
                seconds = len(block) * SECONDS_PER_ROW
                shares.append(block.share_read)
                in_flight.append(
                    runner.submit(
                        "predict", _predict_block, block, predictor, shape, detail=rows, seconds=seconds
                    )
                )
                # One block more than there are workers keeps all of them busy.
                if len(in_flight) > runner.slots:
                    write_oldest()
            while in_flight:
                write_oldest()
        return totals


def _predict_block(block: Block, predictor: BlockPredictor, shape: OutputShape) -> tuple[pa.Table, Totals]:
    table, prediction = shape.tabulate(block, predictor)
    given = prediction.labels.sum(axis=0, dtype=np.int64)
    return table, Totals(
        given, len(block), int(prediction.review.sum()), list(block.notes), gap_counts(block.features)
    )
