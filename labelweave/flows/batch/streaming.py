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
from labelweave.data.output import prediction_table
from labelweave.flows.batch.drift import Totals
from labelweave.flows.inputs.reading import unchanged
from labelweave.report.explanations import explanation_columns

_SECONDS_PER_ROW = 1e-4


@dataclass(frozen=True)
class Predictor:
    """A model, how to read its input, and the optional columns of its output."""

    model: Model
    options: DataOptions
    scores: bool = False
    explain: bool = False

    def stream(self, source: Any, write: Callable[[pa.Table], Any]) -> Totals:
        totals = Totals(np.zeros(len(self.model.label_names), dtype=np.int64))
        in_flight: deque[Handle[tuple[pa.Table, Totals]]] = deque()

        def write_oldest() -> None:
            table, counts = in_flight.popleft().result()
            write(table)
            totals.add(counts)

        with running() as runner:
            # As a handle, the model is hashed and sent once, however many blocks there are.
            model = runner.submit("load model", unchanged, self.model)
            for block in read_blocks(source, self.model, self.options):
                arguments = block, model, self.scores, self.explain
                rows = f"rows {block.start + 1}-{block.start + len(block)}"
                seconds = len(block) * _SECONDS_PER_ROW
                in_flight.append(
                    runner.submit("predict", predict_block, *arguments, detail=rows, seconds=seconds)
                )
                # One block more than there are workers keeps all of them busy.
                if len(in_flight) > runner.slots:
                    write_oldest()
            while in_flight:
                write_oldest()
        return totals


def predict_block(block: Block, model: Model, scores: bool, explain: bool) -> tuple[pa.Table, Totals]:
    X, prediction = model.predict_features(block.features)
    extra = explanation_columns(model, X, prediction) if explain else None
    table = prediction_table(block, model.label_names, prediction, scores=scores, extra=extra)
    given = prediction.labels.sum(axis=0, dtype=np.int64)
    return table, Totals(
        given, len(block), int(prediction.review.sum()), list(block.notes), gap_counts(block.features)
    )
