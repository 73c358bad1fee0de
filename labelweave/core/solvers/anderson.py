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
        guess = extrapolate(history)
        return None if guess is None else guess.reshape(iterate.shape)


def extrapolate(history: Array) -> Array | None:
    """From successive iterates as rows. None if they have stopped moving."""
    steps = history[1:] - history[:-1]
    overlap = steps @ steps.T
    size = overlap.trace()
    if not size > 1e-300:
        return None
    mix = np.linalg.solve(overlap / size + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    return mix / mix.sum() @ history[1:]
