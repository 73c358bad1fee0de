"""Scores of the methods that vote. Votes decide the labels, and the voters' confidence orders their ties."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.runner import Runner
from labelweave.core.stored import stored

# How much of the way to the next possible score confidence can move one.
_ROOM = 0.1


@stored("Ties")
@dataclass
class Ties:
    """Each score that votes can give, in order, and the range over which confidence spreads it."""

    levels: Array
    lowest: Array
    highest: Array

    def order(self, scores: Array, confidence: Array) -> Array:
        """`confidence` is from 0 to 1."""
        level = np.searchsorted(self.levels[:-1], scores)
        return self.lowest[level] + confidence * (self.highest - self.lowest)[level]


class VotingClassifier(MultiLabelClassifier):
    """A subclass fills in `_vote`, has an `order_ties` parameter, and ends its fit with `_fit_ties`.

    Attributes
    ----------
    ties_ : Ties, or None for plain votes
    """

    _parameter_constraints: dict[str, Any] = {"order_ties": ["boolean"]}
    order_ties: bool

    def _vote(self, X: Matrix, runner: Runner, with_confidence: bool) -> tuple[Array, Array | None]:
        """The scores by votes alone and, if asked, how likely the voters find each label. Both are n × q."""
        raise NotImplementedError

    def _fit_ties(self, voters: Array, factors: Array | float = 1.0) -> None:
        """A label's score by votes is its share of its `voters`, times its factor."""
        self.ties_: Ties | None = None
        if self.order_ties:
            kinds = set(np.broadcast(np.maximum(voters, 1), factors))
            levels = np.unique(np.concatenate([np.arange(n + 1) / n * factor for n, factor in kinds]))
            room, on = _ROOM * np.diff(levels), self._decide(levels)
            ends = levels - np.append(0, room), levels + np.append(room, 0)
            # No score leaves its side of the threshold.
            self.ties_ = Ties(levels, *(np.where(self._decide(end) == on, end, levels) for end in ends))

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._votes_and_scores(X, runner)[1]

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        votes, scores = self._votes_and_scores(X, runner)
        return replace(self._prediction(self._decide(votes), votes), scores=scores)

    def _votes_and_scores(self, X: Matrix, runner: Runner) -> tuple[Array, Array]:
        votes, confidence = self._vote(X, runner, with_confidence=self.ties_ is not None)
        if self.ties_ is None or confidence is None:
            return votes, votes
        return votes, self.ties_.order(votes, confidence)
