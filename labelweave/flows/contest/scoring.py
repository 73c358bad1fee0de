"""Scores a saved model, the champion, and a challenger on rows that favour neither."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from labelweave.core.arrays import Array, Matrix
from labelweave.core.base import Prediction
from labelweave.core.errors import UserError
from labelweave.core.folds import Split
from labelweave.core.label_matrices import replace_rows
from labelweave.core.metrics import inverse_propensities, label_metrics, row_counts, score_with_top_k
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.labels.matrix import as_flags
from labelweave.data.model import Model, fit_model
from labelweave.data.safeguards.recognition import find_training_rows, recognise
from labelweave.flows.contest.own_answers import accepted_share, fair_score
from labelweave.flows.contest.result import Scores
from labelweave.flows.contest.rows import LEAST_SHARE_PRESENT, ContestRows
from labelweave.flows.selection.cross_validation import unfitted_copy

T = TypeVar("T")

# At its old rate a label should be on this many rows, before its absence is taken for a fault in the data.
LEAST_ROWS_EXPECTED = 10
# A model that has learnt anything closes this much of the gap between chance and a perfect micro F1.
_LEAST_SKILL = 0.1


def vanished_labels(champion: Model, counts: Array, rows: int) -> list[str]:
    """The champion's common labels that no row has now, which usually means a broken export."""
    summary = champion.summary
    known = np.maximum(summary.get("known_counts", summary["rows"]), 1)
    expected = np.asarray(summary["label_counts"]) * rows / known
    gone = (expected >= LEAST_ROWS_EXPECTED) & (counts[: len(expected)] == 0)
    return [champion.label_names[label] for label in np.flatnonzero(gone)]


class Contest:
    """The challenger is `estimator`, trained on `dataset`, which was read with `like=champion`.

    The champion cannot be tested on its own training rows. There a stand-in takes its place: its method and
    settings, trained on its other rows with the labels that it was taught.
    """

    def __init__(self, champion: Model, estimator: Any, dataset: Dataset, metric: str, seed: int) -> None:
        self.champion, self.estimator, self.dataset, self.metric = champion, estimator, dataset, metric
        self.seed = seed
        self.known = recognise(champion, dataset)
        self.rows = ContestRows(champion, dataset, self.known, seed)

    def vanished_labels(self) -> list[str]:
        return vanished_labels(self.champion, self.dataset.labels.counts(), len(self.dataset))

    def news(self, has_test_file: bool) -> tuple[int, int]:
        """The numbers of new rows and of corrected ones."""
        new = int((~self.known.seen).sum()) if has_test_file else len(self.rows.new)
        return new, int(self.known.corrected.sum())

    def on_own_data(self, min_new_rows: int) -> Scores | None:
        """Tests on new rows or on corrected ones, whichever are more. None if no test would be fair."""
        if len(self.rows.new) < min_new_rows:
            return self.on_old_rows()
        if self.known.corrected.sum() > len(self.rows.new):
            return self.on_old_rows() or self.on_new_rows()
        return self.on_new_rows()

    def on_new_rows(self) -> Scores | None:
        """Tests on half of the new rows, allowing for tags that are the champion's own answers."""
        if (split := self.rows.split_of_new_rows()) is None:
            return None
        with running() as runner:
            answers, challenger = runner.concurrently(
                {
                    "champion": lambda: self.champion.predict_all(self.dataset.take(split.test)),
                    "challenger": lambda: self._challenger_on(self.dataset, split),
                }
            )
        Y, tested = self.dataset.truth[split.test], len(split.test)
        plain = Scores(self.metric, self._score(Y, answers), self._score(Y, challenger), tested, "new_rows")
        # Its own answers can only help the champion, and would show as more rows exactly right.
        if _is_exact(Y, answers).sum() <= _is_exact(Y, challenger).sum() or not self._old_splits:
            return plain
        old_Y, new = self.dataset.truth[self._old_test_rows], self.dataset.take(self.rows.new)
        agrees = _is_exact(new.truth, self.champion.predict_all(new))
        share = accepted_share(agrees, _is_exact(old_Y, self._stand_in_answers), self._stand_in_size)
        if not share:
            return plain
        accepted = self.rows.new[agrees & (stream(0, "accepted").random(len(new)) < share / agrees.mean())]
        contestants = (answers, self._stand_in_answers), (challenger, self._challenger_on_old_rows(accepted))
        fair = [
            fair_score(
                share,
                self._score(Y, on_new),
                self._score(_where_known(Y, answers.labels), on_new),
                self._score(old_Y, on_old),
                (tested, old_Y.shape[0]),
            )
            for on_new, on_old in contestants
        ]
        return Scores(self.metric, fair[0], fair[1], tested + old_Y.shape[0], "old_and_new_rows", share)

    def on_old_rows(self) -> Scores | None:
        """Cross-validates the challenger and a stand-in on the champion's rows, with today's labels."""
        if not self._old_splits:
            return None
        Y, answers = self.dataset.truth[self._old_test_rows], self._challenger_on_old_rows(np.arange(0))
        old, new = self._score(Y, self._stand_in_answers), self._score(Y, answers)
        # Tags that have slipped against their rows look like corrections, and anything might win on them.
        mostly_changed = bool(self.known.corrected.sum() > self.known.seen.sum() / 2)
        return Scores(
            self.metric, old, new, Y.shape[0], "old_rows", 0.0, mostly_changed and _is_guessing(Y, answers)
        )

    def on_test_file(self, test: Dataset, challenger: Model) -> Scores:
        """Tests on the rows of `test` that the champion never saw or, if it saw most, uses a stand-in."""
        champion, unseen = self.champion, find_training_rows(self.champion, test) < 0
        if unseen.mean() < 0.5 and self._may_stand_in_for(test.take(~unseen)):
            champion = self._fit_stand_in(np.flatnonzero(self.known.seen))
        elif unseen.any():
            test = test.take(unseen)
        else:
            raise UserError("The model was trained on every row of the --test file. Give it other rows.")
        old, new = (self._score(test.truth, model.predict_all(test)) for model in (champion, challenger))
        return Scores(self.metric, old, new, len(test), "test_file")

    def independent_rows(self, scores: Scores) -> Array:
        """The rows that later contests may take as tagged without a model's help."""
        found_honest = scores.tested_on == "new_rows"
        return np.where(self.known.seen, self.known.independent, found_honest)

    def _may_stand_in_for(self, seen_in_test: Dataset) -> bool:
        """Whether the data has most of the champion's rows, apart from those that moved to the test file."""
        left = len(self.champion.row_hashes) - len(seen_in_test)
        return bool(self.known.seen.sum() >= max(1, LEAST_SHARE_PRESENT * left))

    @cached_property
    def _old_splits(self) -> list[Split]:
        return self.rows.splits_of_old_rows()

    @property
    def _old_test_rows(self) -> Array:
        return np.concatenate([split.test for split in self._old_splits])

    @property
    def _stand_in_size(self) -> float:
        """A stand-in's training rows, as a share of the champion's."""
        rows = np.mean([self.known.seen[split.train].sum() for split in self._old_splits])
        return min(1.0, float(rows) / len(self.champion.row_hashes))

    @cached_property
    def _stand_ins(self) -> list[tuple[Prediction, Matrix]]:
        """For each fold, a stand-in's prediction for the test rows, and its labels for the new rows."""

        def answer(split: Split) -> tuple[Prediction, Matrix]:
            model = self._fit_stand_in(split.train[self.known.seen[split.train]])
            new = self.dataset.take(self.rows.new)
            labels = model.predict_all(new).labels if len(new) else new.truth
            return model.predict_all(self.dataset.take(split.test)), labels

        return _side_by_side("stand-in", [partial(answer, split) for split in self._old_splits])

    @property
    def _stand_in_answers(self) -> Prediction:
        return Prediction.joined([prediction for prediction, _ in self._stand_ins])

    def _challenger_on_old_rows(self, accepted: Array) -> Prediction:
        """The `accepted` rows get the stand-in's answers, since the champion's would leak the test rows."""

        def answer(split: Split, for_new_rows: Matrix) -> Prediction:
            Y = self.dataset.truth
            answers = for_new_rows[np.searchsorted(self.rows.new, accepted)]
            Y = replace_rows(Y, accepted, _where_known(Y[accepted], answers))
            return self._challenger_on(self.dataset.relabelled(Y), split)

        folds = zip(self._old_splits, self._stand_ins, strict=True)
        return Prediction.joined(
            _side_by_side("challenger", [partial(answer, split, new) for split, (_, new) in folds])
        )

    def _challenger_on(self, dataset: Dataset, split: Split) -> Prediction:
        return fit_model(dataset.take(split.train), clone(self.estimator)).predict_all(
            dataset.take(split.test)
        )

    def _fit_stand_in(self, rows: Array) -> Model:
        names = self.champion.label_names
        as_taught = self.dataset.relabelled(self.known.former_labels[:, : len(names)], names)
        return fit_model(as_taught.take(rows), unfitted_copy(self.champion))

    def _score(self, Y: Matrix, prediction: Prediction) -> float:
        # Both contestants are scored with the same propensities: those of today's labels.
        counts = np.pad(self.dataset.labels.counts(), (0, Y.shape[1] - len(self.dataset.label_names)))
        weights = inverse_propensities(counts, len(self.dataset))
        return score_with_top_k(Y, prediction.labels, prediction.scores, weights)[self.metric]


def _side_by_side(name: str, folds: list[Callable[[], T]]) -> list[T]:
    with running() as runner:
        return runner.concurrently({f"{name}, fold {at + 1}": fold for at, fold in enumerate(folds)})


def _where_known(Y: Matrix, answers: Matrix) -> Matrix:
    """`answers`, with NaN in the cells that are unknown in `Y`."""
    return as_flags(answers) + as_flags(Y != Y) * np.float32(np.nan)


def _is_exact(Y: Matrix, prediction: Prediction) -> Array:
    return row_counts(Y, prediction.labels).errors == 0


def _is_guessing(Y: Matrix, prediction: Prediction) -> bool:
    shuffled = Y[stream(0, "chance").permutation(Y.shape[0])]
    score, chance = (label_metrics(labels, prediction.labels)["micro_f1"] for labels in (Y, shuffled))
    return score - chance < _LEAST_SKILL * (1 - chance)
