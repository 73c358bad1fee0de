"""One loaded model as the server uses it: warmed up, answering requests, and counting its recent rows."""

import random
from collections import deque
from copy import copy
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any

import numpy as np

from labelweave.core.arrays import label_counts
from labelweave.core.errors import UserError
from labelweave.core.weave.estimator import Weave
from labelweave.data.answers import Answer, RecordPredictor
from labelweave.data.features.gaps import gap_counts
from labelweave.data.io.formats.records import Record
from labelweave.data.model import Model
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.report.drift import Totals
from labelweave.service import limits
from labelweave.service.batching import Outcome
from labelweave.service.protocol import PredictRequest

# Recent rows are counted in this many buckets of this size, and the oldest bucket is dropped as a whole.
_BUCKETS, _BUCKET_ROWS = 10, 500
_WARM_UP_ROWS = 48


class ServedModel:
    """A model, the most rows that it takes at once, and the counts from which its drift is measured."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.most_rows = max(1, min(limits.ROWS, limits.SCORES // model.scores_per_row(written=True)))
        self._buckets = deque([self._no_rows()], _BUCKETS)
        self._counting = Lock()

    def warm_up(self) -> None:
        """Predicts made-up rows, which compiles code and builds lookups, or raises if the model cannot."""
        predictor = RecordPredictor(self.model, scores=True, explain=True, top=1)
        rows = _made_up_rows(self.model, min(_WARM_UP_ROWS, self.most_rows))
        for batch in (rows, *([row] for row in rows[:4])):
            predictor.answer(*predictor.read(batch))
        if isinstance(self.model.estimator, Weave):
            RecordPredictor(_deferring_every_row(self.model)).predict(rows[:4])

    def predict(self, requests: list[PredictRequest]) -> list[Outcome]:
        """For requests with the same extras, each one's answers or its own error."""
        predictor = RecordPredictor(self.model, *requests[0].extras)
        rows = [row for request in requests for row in request.rows]
        try:
            answers = iter(self._answer(predictor, rows, related=len(requests) == 1))
        except Exception as error:
            if len(requests) == 1:
                return [error]
            # A bad or ambiguous row must not touch the other requests.
            half = len(requests) // 2
            return self.predict(requests[:half]) + self.predict(requests[half:])
        return [list(islice(answers, len(request.rows))) for request in requests]

    def recent_totals(self) -> Totals:
        totals = self._no_rows()
        with self._counting:
            for bucket in self._buckets:
                totals.add(bucket)
        return totals

    def _answer(self, predictor: RecordPredictor, rows: list[Any], related: bool) -> list[Answer]:
        features, ids = predictor.read(rows, related)
        if not all(id is None or isinstance(id, (str, float)) or _is_int64(id) for id in ids):
            raise UserError(f"Column {self.model.id_name!r} must hold text or a number of at most 64 bits.")
        answers, prediction = predictor.answer(features, ids)
        labels, reviewed = label_counts(prediction.labels), int(prediction.review.sum())
        with self._counting:
            if self._buckets[-1].rows >= _BUCKET_ROWS:
                self._buckets.append(self._no_rows())
            self._buckets[-1].add(Totals(labels, len(rows), reviewed, gaps=gap_counts(features)))
        return answers

    def _no_rows(self) -> Totals:
        return Totals(np.zeros(len(self.model.label_names), np.int64))


def _is_int64(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _deferring_every_row(model: Model) -> Model:
    """A copy whose experts see every row. Those of the model itself might see none of the made-up ones."""
    weave = copy(model.estimator)
    weave.policy_ = replace(weave.policy_, selection=replace(weave.policy_.selection, cutoff=-np.inf))
    return replace(model, estimator=weave)


def _made_up_rows(model: Model, count: int) -> list[Record]:
    """Varied rows, so that they take different ways through the model. The first is empty."""
    draw, layout = random.Random(0), model.layout
    words = [feature.detail for feature in model.steps.describe() if feature.kind == "word"] or ["é"]

    def cell(kind: str) -> Any:
        if kind == "text":
            return " ".join(draw.choices(words, k=draw.randint(1, 12)))
        return {"number": draw.random(), "date": "2024-01-31"}.get(kind, draw.choice("01"))

    kinds = {
        name: kind for name, kind in zip(layout.names, layout.kinds, strict=True) if kind in FEATURE_KINDS
    }
    return [
        dict.fromkeys(kinds),
        *({name: cell(kind) for name, kind in kinds.items()} for _ in range(count - 1)),
    ]
