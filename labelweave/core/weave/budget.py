"""Fitting Weave's parts within a time budget."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.parallel.seeds import stream
from labelweave.core.weave import costs
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.training import Training

T = TypeVar("T")
_FEWEST_ROWS = 1000


class Budget:
    """A number of seconds for a fit, counted from when this object is made."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._started = seconds, time.monotonic()

    def fit_first_stage(self, X: Matrix, Y: Matrix, seed: int, fit: Callable[[Array], T]) -> T:
        """Calls `fit` on growing samples of the rows, until a larger one would take too long."""
        n = Y.shape[0]
        allowance = costs.FIRST_STAGE_SHARE * self._seconds
        order = stream(seed, "budget").permutation(n)
        # A small sample is a poor guide, since fixed costs fill its time. So start from an estimate.
        expected = costs.first_stage_seconds(stored_values(X), *Y.shape)
        steps = min(n, n * allowance / expected / _FEWEST_ROWS)
        size = min(n, _FEWEST_ROWS * max(1, int(steps)))
        while True:
            started = time.monotonic()
            fitted = fit(np.sort(order[:size]))
            now = time.monotonic()
            growth = min(8, (self._started + allowance - now) / (now - started))
            if size == n or growth < min(1.5, n / size):
                return fitted
            size = min(n, int(size * growth))

    def fit_experts(self, training: Training, experts: list[Expert]) -> list[Candidate | None]:
        """Fits them in turn. Each may take half of the time that is left, and the last all of it."""
        found = []
        for place, expert in enumerate(experts):
            left = self._started + costs.EXPERTS_SHARE * self._seconds - time.monotonic()
            found.append(expert.fit(training, left / min(2, len(experts) - place)) if left > 0 else None)
        return found
