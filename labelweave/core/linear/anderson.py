"""Anderson extrapolation, which speeds up a slowly converging descent."""

import numpy as np

from labelweave.core.arrays import Array


class Anderson:
    """Collects iterates, and after every `depth` steps proposes the point that they seem to be heading for.

    The caller keeps a proposal only if it lowers the objective, and pushes the point that it goes on from.
    """

    def __init__(self, depth: int = 5) -> None:
        self._depth = depth
        self._history: list[Array] = []

    def propose(self, iterate: Array) -> Array | None:
        self._history.append(iterate.flatten())
        if len(self._history) <= self._depth:
            return None
        history, self._history = np.array(self._history), []
        steps = np.diff(history, axis=0)
        overlap = steps @ steps.T
        size = np.trace(overlap)
        if not size > 1e-300:
            return None
        mix = np.linalg.solve(overlap / size + 1e-12 * np.eye(self._depth), np.ones(self._depth))
        return (mix / mix.sum() @ history[1:]).reshape(iterate.shape)
