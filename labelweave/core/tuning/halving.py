"""Choosing among candidates by cross-validation, with successive halving where they are many.

The budget that grows is the number of folds, not the number of rows. A penalty that suits a sample of the
rows is too weak for all of them, so a search on samples would drop the right candidates.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array

MOST_WITHOUT_HALVING = 24
_FACTOR = 3
_LEAST_FINALISTS = 4

# Given the numbers of some candidates and some folds: their scores, candidates × folds, NaN for a failure.
Evaluate = Callable[[list[int], list[int]], Array]


@dataclass(frozen=True)
class Standings:
    """The outcome of a search. Higher scores are better."""

    order: list[int]  # the candidates, best first: those that went furthest, then by mean, then as given
    means: Array  # over the folds that each was tried on; NaN if it failed on any
    folds: Array  # how many folds each was tried on
    rounds: list[int]  # how many candidates each round had


def fits_per_round(n_candidates: int, n_folds: int, halving: bool | None = None) -> list[int]:
    """How many fits each round of a `race` has, if no candidate fails."""
    fits = []

    def count(candidates: list[int], folds: list[int]) -> Array:
        fits.append(len(candidates) * len(folds))
        return np.zeros((len(candidates), len(folds)))

    race(n_candidates, n_folds, count, halving)
    return fits


def race(n_candidates: int, n_folds: int, evaluate: Evaluate, halving: bool | None = None) -> Standings:
    """Ranks candidates by `evaluate`. With `halving`, only the best third go on to each next fold."""
    if halving is None:
        halving = n_candidates > MOST_WITHOUT_HALVING
    totals, folds = np.zeros(n_candidates), np.zeros(n_candidates, dtype=int)
    racing = list(range(n_candidates))
    rounds, done = [], 0
    while done < n_folds and racing:
        until = done + 1 if halving and len(racing) > _LEAST_FINALISTS else n_folds
        totals[racing] += evaluate(racing, list(range(done, until))).sum(axis=1)
        folds[racing] = done = until
        rounds.append(len(racing))
        kept = max(_LEAST_FINALISTS, math.ceil(len(racing) / _FACTOR))
        working = [candidate for candidate in racing if not np.isnan(totals[candidate])]
        racing = sorted(sorted(working, key=lambda candidate: -totals[candidate])[:kept])
    means = totals / folds
    order = np.lexsort((-means, -folds, np.isnan(means))).tolist()
    return Standings(order, means, folds, rounds)
