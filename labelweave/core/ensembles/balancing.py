"""What the methods for imbalanced labels share: undersampling, and a threshold for each label."""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.base import Ensemble
from labelweave.core.runner import Runner

THRESHOLDS = np.arange(1, 20) / 20


class BalancedEnsemble(Ensemble):
    """An ensemble fitted on balanced samples. These overrate rare labels, so each has its own threshold.

    Attributes
    ----------
    thresholds_ : array of shape (q,)
        A label is on from its threshold, which has the best F1 on the training rows.
    """

    def _fit_models(self, X: Matrix, Y: Array, runner: Runner) -> None:
        raise NotImplementedError

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self._fit_models(X, Y, runner)
        scores = self._scores(X, runner)
        self.thresholds_ = runner.submit(
            "choose thresholds", best_thresholds, scores, Y, seconds=2e-8 * Y.size
        ).result()

    def _threshold(self) -> Array:
        return self.thresholds_

    def _decide(self, scores: Array) -> Array:
        return scores >= self.thresholds_


def undersample(classes: Array, n_classes: int, rng: np.random.Generator, rows: Array | None = None) -> Array:
    """A balanced sample, as a count for each row: every class is cut to the size of the rarest one present.

    It draws without replacement from `rows`, which may repeat a row and by default has each once.
    """
    among = classes if rows is None else classes[rows]
    groups = [group for label in range(n_classes) if len(group := np.flatnonzero(among == label))]
    size = min(map(len, groups))
    drawn = np.concatenate(
        [
            group if len(group) == size else rng.choice(group, size, replace=False, shuffle=False)
            for group in groups
        ]
    )
    return np.bincount(drawn if rows is None else rows[drawn], minlength=len(classes))


def best_thresholds(scores: Array, Y: Array) -> Array:
    """For each label, the lowest of `THRESHOLDS` with the best F1.

    A label too rare to learn has much the same score everywhere, and then its best F1 is to be always on.
    So a threshold does not count if it passes most rows and under a tenth of those have the label. With
    no useful threshold, a label gets 0.5, or the first one above its training scores if that is higher.
    """
    n, q = Y.shape
    positives = Y.sum(axis=0, dtype=np.int64)
    true_rows, true_labels = np.nonzero(Y)
    true_scores = scores[true_rows, true_labels]
    hits = np.array([np.bincount(true_labels[true_scores >= t], minlength=q) for t in THRESHOLDS])
    passed = np.array([np.count_nonzero(scores >= t, axis=0) for t in THRESHOLDS])
    useless = (2 * passed > n) & (10 * hits < passed)
    f1 = np.where(useless, 0, 2 * hits / np.maximum(positives + passed, 1))
    above_all = THRESHOLDS[np.count_nonzero(passed[:-1], axis=0)]
    return np.where(f1.any(axis=0), THRESHOLDS[f1.argmax(axis=0)], np.maximum(above_all, 0.5))
