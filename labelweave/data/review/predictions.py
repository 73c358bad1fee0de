"""Shapes the output of `predict`: kept columns, doubt and top labels, or the rows of a review sheet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Matrix
from labelweave.core.base import Prediction
from labelweave.core.label_matrices import values_at
from labelweave.data.explanations import explanation_columns
from labelweave.data.features.hashes import row_hashes
from labelweave.data.io.blocks import Block
from labelweave.data.predictor import BlockPredictor
from labelweave.data.review.form import renamed_around, review_table, with_known_labels
from labelweave.data.score_columns import TOP_COLUMNS, score_columns, top_columns

DOUBT = "doubt"
_MOST_DOUBTFUL_SHOWN = 5


@dataclass(frozen=True)
class OutputShape:
    """The input columns to `keep`, the number of `top` labels to list, and which rows to write, and how."""

    keep: tuple[str, ...] = ()
    top: int | None = None
    only_review: bool = False
    as_sheet: bool = False

    @property
    def is_sorted(self) -> bool:
        """Whether a person will work through the rows, so that the most doubtful must come first."""
        return self.only_review or self.as_sheet

    def tabulate(self, block: Block, predictor: BlockPredictor) -> tuple[pa.Table, Prediction]:
        """The output rows for a block, and the prediction for all of its rows."""
        if self.as_sheet:
            return self._sheet(block, predictor)
        table, prediction = predictor.tabulate(block)
        id_name, *names = table.column_names
        # New columns go last, so that the others stay where programs expect them.
        own = {name: table[name] for name in names} | self._ranking(prediction, predictor.model.label_names)
        shaped = pa.table(renamed_around({id_name: table[id_name], **block.kept}, own) | own)
        return shaped.filter(prediction.review) if self.only_review else shaped, prediction

    def _sheet(self, block: Block, predictor: BlockPredictor) -> tuple[pa.Table, Prediction]:
        X, whole = predictor.predict(block.features)
        rows = np.flatnonzero(whole.review) if self.only_review else np.arange(len(block))
        prediction = whole.take(rows)
        model, features = predictor.model, block.features.take(rows)
        names = model.label_names
        because = explanation_columns(model, X[rows], prediction)["because"]
        unreadable = (
            model.familiarity.unreadable(features) if model.familiarity else np.zeros(len(rows), bool)
        )
        unsure = _best_first(prediction.doubtful, prediction.scores)
        why = [
            _why([f"{names[label]} ({score:.2f})" for label, score in cells], reasons, is_unreadable)
            for cells, reasons, is_unreadable in zip(unsure, because, unreadable, strict=True)
        ]
        given = _best_first(prediction.labels, prediction.scores)
        extra = self._ranking(prediction, names, decimals=3)
        if predictor.scores:
            extra |= score_columns(prediction.scores, names)
        table = review_table(
            block.id_name if block.has_ids else None,
            block.ids[rows],
            {name: cells.take(rows) for name, cells in block.kept.items()},
            [[names[label] for label, _ in cells] for cells in given],
            why,
            extra,
            None if block.has_ids else row_hashes(features),
        )
        return with_known_labels(table, names), whole

    def _ranking(self, prediction: Prediction, names: list[str], decimals: int = 6) -> dict[str, Any]:
        columns = {DOUBT: pa.array(prediction.doubt.astype(float))}
        if self.top:
            columns |= zip(
                TOP_COLUMNS, top_columns(prediction.scores, names, self.top, decimals), strict=True
            )
        return columns


def _best_first(flags: Matrix, scores: Matrix) -> list[list[tuple[int, float]]]:
    """For each row, its flagged labels with their scores."""
    rows, labels = flags.nonzero()
    values = values_at(scores, rows, labels)
    found: list[list[tuple[int, float]]] = [[] for _ in range(flags.shape[0])]
    for at in np.argsort(-values, kind="stable"):
        found[rows[at]].append((labels[at], values[at]))
    return found


def _why(unsure: list[str], reasons: list[str], is_unreadable: bool) -> str:
    lines = ["The row is empty, or unlike those that the model learnt from."] if is_unreadable else []
    if unsure:
        lines.append(f"Could go either way: {', '.join(unsure[:_MOST_DOUBTFUL_SHOWN])}")
    return "\n".join([*lines, *reasons]) or "No label stands out."
