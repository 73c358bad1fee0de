"""A contest between a saved model and a challenger that learns from partitions."""

from functools import cached_property
from typing import Any

import numpy as np

from labelweave.core.errors import UserError
from labelweave.core.folds import time_periods
from labelweave.core.metrics import inverse_propensities, score_with_top_k
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.partitions.labelled import NeedsWholeData, PartitionedData
from labelweave.data.partitions.rows import NewTo, RecordedBy
from labelweave.data.safeguards.recognition import RowsToFind, were_seen
from labelweave.data.schema.names import counted
from labelweave.flows.contest.result import Scores
from labelweave.flows.contest.scoring import Contest, vanished_labels
from labelweave.flows.inputs.reading import log
from labelweave.flows.partitioned.evaluation import fit_apart
from labelweave.flows.partitioned.reading import load


def load_for_contest(
    data: Any, options: DataOptions, partitioned: bool | None, estimator: Any, champion: Model
) -> PartitionedData:
    """The data for a champion of partitions. A contest in memory would take most of its rows for new."""
    try:
        if partitioned is False:
            raise NeedsWholeData("--no-partitioned was given")
        found = load(data, options, True, estimator, like=champion)
    except NeedsWholeData as error:
        raise UserError(
            f"The model learnt from partitions, and can be retrained only on partitions, but "
            f"{error.reason}. Use train to replace it without a test."
        ) from None
    assert isinstance(found, PartitionedData)
    return found


def without_rows_of(data: PartitionedData, test: Dataset) -> PartitionedData:
    with running() as runner:
        if (rest := data.where(runner, NewTo(RowsToFind.of(test)))) is None:
            raise UserError(
                "Every row of the data is also in the --test file, which leaves none to train on."
            )
    if len(rest) < len(data):
        log.info("Left out %s that the test file has too.", counted(len(data) - len(rest), "row"))
    return rest


class PartitionedContest:
    """As `Contest`. New rows are known by the champion's record, and corrected ones by a sample."""

    def __init__(
        self, champion: Model, estimator: Any, data: PartitionedData, metric: str, seed: int
    ) -> None:
        self.champion, self.estimator, self.dataset, self.metric, self.seed = (
            champion,
            estimator,
            data,
            metric,
            seed,
        )
        self._old = RowsToFind.of(champion)

    def vanished_labels(self) -> list[str]:
        return vanished_labels(self.champion, self.dataset.total.positives, len(self.dataset))

    def news(self, has_test_file: bool) -> tuple[int, int]:
        """The number of new rows, and an estimate of the number of corrected ones."""
        new = len(self._new or ())
        if self._on_record is None:
            return new, 0
        return new, round(float(self._on_record.known.corrected.mean()) * (len(self.dataset) - new))

    def on_own_data(self, min_new_rows: int) -> Scores | None:
        new, corrected = self.news(False)
        if new < min_new_rows:
            return self._on_old_rows()
        return (self._on_old_rows() if corrected > new else None) or self._on_new_rows()

    def on_test_file(self, test: Dataset, challenger: Model) -> Scores:
        unseen = np.flatnonzero(~were_seen(self._old, test))
        if not len(unseen):
            raise UserError("The model was trained on every row of the --test file. Give it other rows.")
        return self._scores(challenger, test.take(unseen), "test_file")

    @cached_property
    def _new(self) -> PartitionedData | None:
        with running() as runner:
            return self.dataset.where(runner, NewTo(self._old))

    @cached_property
    def _on_record(self) -> Contest | None:
        """A contest in memory, on a sample of the rows whose former labels the champion has on record."""
        with running() as runner:
            old = self.dataset.where(runner, RecordedBy(self._old))
        return (
            None
            if old is None
            else Contest(self.champion, self.estimator, old.sample, self.metric, self.seed)
        )

    def _on_old_rows(self) -> Scores | None:
        if scores := self._on_record and self._on_record.on_old_rows():
            log.info("This contest was on a sample: both sides learnt from a part of the old rows alone.")
        return scores or None

    def _on_new_rows(self) -> Scores | None:
        """Tests on half of a sample of the new rows, the later half if there are times."""
        assert self._new is not None
        new = self._new.sample
        if new.times is not None:
            is_tested = time_periods(new.times, 2) == 1 if np.ptp(new.times) else np.zeros(len(new), bool)
        else:
            units = np.unique(new.row_hashes() if new.groups is None else new.groups, return_inverse=True)[1]
            is_tested = (stream(self.seed, "contest").permutation(units.max() + 1) % 2 == 1)[units]
        if not is_tested.any():
            return None
        rows = np.flatnonzero(is_tested)
        # The challenger keeps the old rows of the test rows' groups, since the champion has them too.
        challenger = fit_apart(
            self.dataset, self._new.apart_from(rows, self._old), new.take(rows), self.estimator
        )
        return self._scores(challenger, new.take(rows), "new_rows")

    def _scores(self, challenger: Model, test: Dataset, tested_on: str) -> Scores:
        weights = inverse_propensities(
            self.dataset.total.aligned(test.label_names).positives, len(self.dataset)
        )
        answers = (model.predict_all(test) for model in (self.champion, challenger))
        old, new = (score_with_top_k(test.truth, a.labels, a.scores, weights)[self.metric] for a in answers)
        return Scores(self.metric, old, new, len(test), tested_on)
