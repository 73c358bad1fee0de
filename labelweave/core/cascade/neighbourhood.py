"""One label's reference rows, and the disagreement ρ among a row's neighbours (equations 23-25)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.cascade.restricted import restricted_distances
from labelweave.core.distances import BLOCK_CELLS
from labelweave.core.stored import derived, stored

THRESHOLD = 0.5
_RADIUS_QUANTILE = 0.05
_MOST_ROWS_FOR_RADIUS = 200


class _Side(NamedTuple):
    """One pseudo-class: its size, its number of reference rows, and those of them near the threshold."""

    size: int
    sampled: int
    within_reach: Array
    within_twice_reach: Array


@stored("cascade.neighbourhood")
@dataclass(eq=False)
class Neighbourhood:
    """One label's reference rows: a sample of each pseudo-class, weighted to stand for all of it."""

    features: Array
    members: Array  # indices of reference rows
    scores: Array  # their first-stage scores
    class_sizes: Array  # l⁻ and l⁺, before sampling
    radius: float
    # No two rows within the radius differ by more than this in their scores.
    reach: float

    def disagreement(
        self, X: Matrix, rows: Array, scores: Array, reference: Matrix, counts_itself: bool
    ) -> Array:
        """ρ for `X[rows]`: the weighted share of neighbours in the other pseudo-class.

        With `counts_itself`, for rows that are not reference rows, each is also its own neighbour.
        """
        rho = np.zeros(len(rows))
        if not len(self.features) or not self.class_sizes.all():
            return rho
        in_band = (np.abs(scores - THRESHOLD) <= self.reach).nonzero()[0]
        positive = scores[in_band] >= THRESHOLD
        for side, asking in enumerate((in_band[~positive], in_band[positive])):
            if not len(asking):
                continue
            own, other = self._sides[side], self._sides[1 - side]
            unlike = self._count(X, rows[asking], reference, other.within_reach)
            # With no neighbour of the other class ρ is 0, however many there are of the row's own.
            if not unlike.any():
                continue
            asking, unlike = asking[unlike > 0], unlike[unlike > 0] * other.size / other.sampled
            alike = self._count(X, rows[asking], reference, own.within_twice_reach)
            alike = alike * own.size / own.sampled + counts_itself
            against = own.size * unlike
            rho[asking] = against / (against + other.size * alike)
        return rho

    @derived
    def _sides(self) -> list[_Side]:
        margins, sides = np.abs(self.scores - THRESHOLD), []
        for side, size in enumerate(self.class_sizes):
            own = (self.scores >= THRESHOLD) == side
            near = (self.members[own & (margins <= times * self.reach)] for times in (1, 2))
            sides.append(_Side(size, own.sum(), *near))
        return sides

    def _count(self, X: Matrix, rows: Array, reference: Matrix, members: Array) -> Array:
        counts = np.zeros(len(rows))
        if len(members):
            for part in blocks(len(rows), max(256, BLOCK_CELLS // 16 // len(members))):
                distances = restricted_distances(X, rows[part], reference, members, self.features)
                # The slack keeps a neighbour at exactly the radius from depending on rounding.
                counts[part] = (distances <= self.radius**2 * (1 + 1e-9)).sum(axis=1)
        return counts


def find_neighbourhood(
    X: Matrix, weights: Array, scores: Array, order: Array, radius: float | str, class_limit: int | None
) -> Neighbourhood:
    """Samples one label's reference rows from the front of `order`, so that labels share most of them."""
    features = np.flatnonzero(weights)
    positive = scores[order] >= THRESHOLD
    members = np.sort(np.concatenate([order[~positive][:class_limit], order[positive][:class_limit]]))
    class_sizes = np.bincount(positive, minlength=2)
    if isinstance(radius, str):
        sample = order[: min(_MOST_ROWS_FOR_RADIUS, class_limit or _MOST_ROWS_FOR_RADIUS)]
        radius = _radius_from_data(X, sample, features) if class_sizes.all() else 0.0
    reach = radius * float(np.linalg.norm(weights[features])) * (1 + 1e-6) + 1e-12
    return Neighbourhood(features, members, scores[members], class_sizes, float(radius), reach)


def _radius_from_data(X: Matrix, sample: Array, features: Array) -> float:
    distances = restricted_distances(X, sample, X, sample, features)
    # Sparse rows often coincide, so only distances that are not zero count.
    distances = distances[distances > 1e-12 * distances.max()]
    if not distances.size:
        return 0.0
    rank = int(_RADIUS_QUANTILE * distances.size)
    # Just inside the quantile: with 0/1 features, a tie there can take in most of the rows.
    return float(np.sqrt(np.partition(distances, rank)[rank])) * (1 - 1e-6)
