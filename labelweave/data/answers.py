"""What `Model.predict` returns: a dict for each row that came as a dict, and otherwise a data frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from labelweave.core.arrays import blocks
from labelweave.core.base import Prediction
from labelweave.core.errors import UserError
from labelweave.data.explanations import explanation_columns
from labelweave.data.features.typed import FeatureReader, Features
from labelweave.data.io.formats.records import Record, read_records
from labelweave.data.io.table import Request, Table
from labelweave.data.options import DataOptions
from labelweave.data.predictor import BlockPredictor, as_frame
from labelweave.data.review.predictions import OutputShape
from labelweave.data.schema.conventions import Conventions
from labelweave.data.score_columns import TOP_COLUMNS, names_by_row, score_dicts, top_lists

if TYPE_CHECKING:
    from labelweave.data.model import Model

Answer = dict[str, Any]
_NO_OPTIONS = DataOptions()
_SCORES_PER_BLOCK = 500_000


def predict_rows(
    model: "Model",
    data: Any,
    scores: bool,
    explain: bool,
    top: int | None,
    doubt: bool,
    options: dict[str, Any],
) -> Any:
    if top is not None and not (isinstance(top, (int, np.integer)) and top >= 1):
        raise UserError(f"top is a whole number of labels, 1 or more, not {top!r}.")
    if isinstance(data, (Mapping, list, tuple)):
        given = DataOptions.of(options) if options else _NO_OPTIONS
        predict = RecordPredictor(model, scores, explain, top, given).predict
        return predict([data])[0] if isinstance(data, Mapping) else predict(data)
    predictor, shape = BlockPredictor(model, scores, explain), OutputShape(top=top)
    tabulated = (
        shape.tabulate(block, predictor) if top or doubt else predictor.tabulate(block)
        for block in predictor.read(data, options)
    )
    return as_frame([table for table, _ in tabulated], data)


class DependsOnOtherRows(Exception):
    """A cell, such as 01/02/2024, can be read in two ways, and the rows around it would decide."""


class _UnrelatedRows(Conventions):
    def settle(self, kind: str, table: Table, position: int, row: int) -> str:
        raise DependsOnOtherRows


@dataclass(frozen=True)
class RecordPredictor:
    """Gives a dict for each dict of columns. `scores`, `explain` and `top` add members to it."""

    model: "Model"
    scores: bool = False
    explain: bool = False
    top: int | None = None
    options: DataOptions = _NO_OPTIONS

    def predict(self, records: Sequence[Record]) -> list[Answer]:
        features, ids = self.read(records)
        parts = blocks(len(ids), _SCORES_PER_BLOCK // self.model.scores_per_row(self.scores))
        if len(parts) == 1:
            return self.answer(features, ids)[0]
        return [answer for part in parts for answer in self.answer(features.take(part), ids[part])[0]]

    def read(self, records: Sequence[Record], related: bool = True) -> tuple[Features, list[Any]]:
        """The records' features and ids.

        Records from several senders are not `related`, and must not settle each other's ambiguous cells.
        Such a cell then raises `DependsOnOtherRows`.
        """
        layout = self.model.layout
        table, ids = read_records(records, layout, self.options.id or layout.id_name)
        request = Request(self.options, usual=layout.style)
        conventions = (Conventions if related else _UnrelatedRows)(request, lambda: [table], layout.named)
        return FeatureReader(layout, conventions).read(table), ids

    def answer(self, features: Features, ids: list[Any]) -> tuple[list[Answer], Prediction]:
        """The answer for each row, and the prediction behind them."""
        X, prediction = BlockPredictor(self.model).predict(features)
        names = self.model.label_names
        members: dict[str, list[Any]] = {
            "labels": names_by_row(prediction.labels, names),
            "review": prediction.review.tolist(),
            "doubt": prediction.doubt.tolist(),
        }
        if self.top:
            members |= zip(TOP_COLUMNS, top_lists(prediction.scores, names, self.top), strict=True)
        if self.explain:
            members |= explanation_columns(self.model, X, prediction)
        if self.scores:
            members["scores"] = score_dicts(prediction.scores, names)
        answers = [dict(zip(members, row, strict=True)) for row in zip(*members.values(), strict=True)]
        pairs = zip(ids, answers, strict=True)
        return [answer if id is None else {"id": id, **answer} for id, answer in pairs], prediction
