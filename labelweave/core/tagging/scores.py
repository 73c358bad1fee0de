"""Quick held-out scores for each label, from ridge regressions on a kernel and from the labels' names."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from labelweave.core.arrays import Array
from labelweave.core.tagging.similarity import KernelRidge
from labelweave.core.weave.calibration import Calibration, fit_calibration, smoothed_rates

# A close fit follows a row's few neighbours. A loose one is hardly moved by their wrong labels.
_PENALTIES = (0.3, 10.0)
# These put cosines where the calibration reads a probability's log-odds as nearly linear.
_SLOPE, _OFFSET = 8, -4


@dataclass(frozen=True)
class Likeness:
    """How alike n rows are to each other (n × n) and, if an encoder read them, to q labels' names (n × q)."""

    kernel: Array
    names: Array | None = None


class LabelScores:
    """Scores (m × n × q) for the first rows, which have the labels `Y`, and for the untagged ones after them.

    No tagged row's score comes from a fit that has seen its own labels, or those of its group.
    """

    def __init__(self, likeness: Likeness, Y: Array, groups: Array | None = None) -> None:
        known, kernel = len(Y), likeness.kernel
        scores = []
        for penalty in _PENALTIES:
            ridge = KernelRidge(kernel[:known, :known], Y, penalty)
            scores.append(np.vstack([ridge.held_out_scores(groups), ridge.scores(kernel[known:, :known])]))
        if likeness.names is not None:
            scores.append(expit(_SLOPE * (likeness.names - likeness.names.mean(axis=0)) + _OFFSET))
        self.tagged, self.untagged = np.split(np.array(scores, np.float32), [known], axis=1)
        self._Y = Y

    def calibration(self, seed: int, rows: Array | slice = slice(None)) -> Calibration:
        """What turns the scores into probabilities, learnt from these tagged `rows`."""
        Y, probabilistic = self._Y, np.arange(len(self.tagged)) >= len(_PENALTIES)
        rates, varies = smoothed_rates(Y), np.ptp(Y, axis=0) > 0
        return fit_calibration(self.tagged[:, rows], probabilistic, Y[rows], rates, varies, seed).calibration
