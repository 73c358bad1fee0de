"""Fitting Weave's parts within a time budget."""

import time
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Runner
from labelweave.core.weave.first_stage import FirstStage, Reading, fit_first_stage
from labelweave.core.weave.stacking import Attempt
from labelweave.core.weave.training import Training

# Of the budget: what the first stage may take, and by when the experts must be done.
_FIRST_STAGE_SHARE = 0.35
_EXPERTS_SHARE = 0.8
_FEWEST_ROWS = 1000
_SECONDS_PER_VALUE_AND_LABEL = 5e-8


class Budget:
    """Seconds, counted from now."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._started = seconds, time.monotonic()

    def fit_first_stage(
        self, runner: Runner, X: Matrix, Y: Matrix, groups: Array | None, seed: int
    ) -> tuple[Array, Training, tuple[FirstStage, Reading]]:
        """On growing samples of the rows, until a larger one would take too long."""
        n = Y.shape[0]
        allowance = _FIRST_STAGE_SHARE * self._seconds
        order = stream(seed, "budget").permutation(n)
        # A small sample is a poor guide, since fixed costs fill its time. So the first is what should fit.
        expected = _SECONDS_PER_VALUE_AND_LABEL * (stored_values(X) + n) * Y.shape[1]
        steps = min(n, n * allowance / expected / _FEWEST_ROWS)
        size = min(n, _FEWEST_ROWS * max(1, int(steps)))
        while True:
            started = time.monotonic()
            rows = np.sort(order[:size])
            sample, labels = (X, Y) if size == n else (X[rows], Y[rows])
            training = Training.of(runner, sample, labels, None if groups is None else groups[rows], seed)
            fitted = fit_first_stage(training, size)
            now = time.monotonic()
            growth = min(8, (self._started + allowance - now) / (now - started))
            if size == n or growth < min(1.5, n / size):
                return rows, training, fitted
            size = min(n, int(size * growth))

    def attempt(self, training: Training, attempts: dict[str, Attempt]) -> dict[str, Any]:
        """One after another, each with a share of the time that is left."""
        found = {}
        for place, (name, attempt) in enumerate(attempts.items()):
            left = self._started + _EXPERTS_SHARE * self._seconds - time.monotonic()
            if left > 0:
                found[name] = attempt(training, left / min(2, len(attempts) - place))
        return found
