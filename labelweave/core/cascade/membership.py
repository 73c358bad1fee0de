"""Membership, non-membership and hesitation of each row for each label (equations 19-28)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, stored_values, take_rows
from labelweave.core.cascade.centres import LinearCentres, RbfCentres
from labelweave.core.cascade.neighbourhood import THRESHOLD, Neighbourhood, find_neighbourhood
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.stored import derived, stored

EPSILON = 1e-12
_ROWS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Explanation:
    """How a cascade treated n rows. All but `deferred` are n × q."""

    pseudo_labels: Array
    membership: Array
    non_membership: Array
    deferred: Array

    @property
    def hesitation(self) -> Array:
        return 1 - self.membership - self.non_membership

    @property
    def candidates(self) -> Array:
        return candidates(self.membership, self.non_membership)


def candidates(membership: Array, non_membership: Array) -> Array:
    """Which cells are uncertain enough to count towards deferring their row (equation 29)."""
    return (membership > non_membership) & (non_membership > 0)


@dataclass(frozen=True)
class Settings:
    radius: float | str = "auto"
    kernel: str = "linear"
    # The most reference rows kept of each pseudo-class; None keeps all.
    class_limit: int | None = None
    seed: int = 0
    labels_per_block: int = 8


@stored("cascade.profile")
@dataclass(eq=False)
class Profile:
    """The reference rows, centres and radii that give μ and ν for one block of labels."""

    first_label: int
    origin: Array | None  # dense rows are shifted by this, to lose less to rounding
    reference: Matrix
    neighbourhoods: list[Neighbourhood]
    centres: LinearCentres | RbfCentres
    radii: Array  # 3 × q

    @property
    def labels(self) -> slice:
        return slice(self.first_label, self.first_label + len(self.neighbourhoods))

    @derived
    def _class_weights(self) -> Array:
        """2 × q: how much the distance to a row's own centre counts, for each pseudo-class."""
        sizes = np.array([label.class_sizes for label in self.neighbourhoods]).T
        return 2 * sizes / (sizes + sizes.sum(axis=0))

    @classmethod
    def of(cls, labels: slice, X: Matrix, weights: Array, scores: Array, settings: Settings) -> "Profile":
        weights, scores = weights[labels], scores[:, labels]
        origin = None if sparse.issparse(X) else X.mean(axis=0)
        X = X if origin is None else X - origin
        order = stream(settings.seed, "reference").permutation(X.shape[0])
        neighbourhoods = [
            find_neighbourhood(X, w, s, order, settings.radius, settings.class_limit)
            for w, s in zip(weights, scores.T, strict=True)
        ]
        kept = np.unique(np.concatenate([label.members for label in neighbourhoods]))
        for label in neighbourhoods:
            label.members = np.searchsorted(kept, label.members)
        reference, positive = X[kept], scores >= THRESHOLD
        centres: LinearCentres | RbfCentres
        if settings.kernel == "linear":
            centres = LinearCentres.of(X, weights, positive)
        else:
            centres = RbfCentres.of(reference, neighbourhoods, X)
        radii = np.zeros((3, len(weights)))
        for rows in blocks(X.shape[0], _ROWS_PER_BLOCK):
            distances = centres.distances(take_rows(X, rows), reference, neighbourhoods)
            distances[:, 0] *= ~positive[rows]
            distances[:, 1] *= positive[rows]
            radii = np.maximum(radii, distances.max(axis=0))
        return cls(labels.start, origin, reference, neighbourhoods, centres, radii)

    def degrees(self, X: Matrix, scores: Array, new_rows: bool, wanted: Array | None) -> tuple[Array, Array]:
        """μ and ν for this block's labels, given the first stage's `scores` for all labels.

        `new_rows` says that `X` is not the reference rows. Outside the mask `wanted`, ν is left at 0.
        """
        scores = scores[:, self.labels]
        X = X if self.origin is None else X - self.origin
        parts = blocks(len(scores), _ROWS_PER_BLOCK)
        membership = np.concatenate([self._membership(take_rows(X, rows), scores[rows]) for rows in parts])
        rho = np.zeros(scores.shape)
        asked = np.ones(scores.shape, dtype=bool) if wanted is None else wanted[:, self.labels]
        for c in np.nonzero(asked.any(axis=0))[0].tolist():
            check_cancelled()
            rows = asked[:, c].nonzero()[0]
            rho[rows, c] = self.neighbourhoods[c].disagreement(
                X, rows, scores[rows, c], self.reference, new_rows
            )
        return membership, (1 - membership) * rho

    def _membership(self, X: Matrix, scores: Array) -> Array:
        distances = self.centres.distances(X, self.reference, self.neighbourhoods)
        return _membership_of(distances, self.radii, self._class_weights, np.ascontiguousarray(scores))


@kernel
def _membership_of(distances: Array, radii: Array, class_weights: Array, scores: Array) -> Array:
    membership = np.empty(scores.shape)
    for row in range(len(scores)):
        for c in range(scores.shape[1]):
            side = int(scores[row, c] >= THRESHOLD)
            own = min(distances[row, side, c] / (radii[side, c] + EPSILON), 1.0)
            overall = min(distances[row, 2, c] / (radii[2, c] + EPSILON), 1.0)
            weight = class_weights[side, c]
            membership[row, c] = max(0.0, 1 - weight * own - (1 - weight) * overall)
    return membership


def fit_profiles(
    runner: Runner, X: Matrix, weights: Array, scores: Array, settings: Settings
) -> list[Profile]:
    parts = blocks(len(weights), settings.labels_per_block)
    seconds = len(weights) / len(parts) * (5e-4 + 2e-9 * stored_values(X))
    return runner.map("membership", _profile, parts, X, weights, scores, settings, seconds=seconds).result()


def find_degrees(
    runner: Runner,
    profiles: list[Profile],
    X: Matrix,
    scores: Array,
    new_rows: bool = True,
    wanted: Array | None = None,
) -> tuple[Array, Array]:
    """Membership μ and non-membership ν, each n × q. See `Profile.degrees` for the options."""
    if len(scores) == 1:
        # Planning a task would take as long as the work.
        found = [profile.degrees(X, scores, new_rows, wanted) for profile in profiles]
    else:
        parts = [profile.labels for profile in profiles]
        found = runner.map(
            "membership", _degrees, parts, profiles, X, scores,
            new_rows=new_rows, wanted=wanted, seconds=3e-6 * scores.size / len(parts),
        ).result()  # fmt: skip
    memberships, non_memberships = zip(*found, strict=True)
    return np.concatenate(memberships, axis=1), np.concatenate(non_memberships, axis=1)


def _profile(labels: slice, X: Matrix, weights: Array, scores: Array, settings: Settings) -> Profile:
    return Profile.of(labels, X, weights, scores, settings)


def _degrees(
    labels: slice, profiles: list[Profile], X: Matrix, scores: Array, new_rows: bool, wanted: Array | None
) -> tuple[Array, Array]:
    profile = next(profile for profile in profiles if profile.labels == labels)
    return profile.degrees(X, scores, new_rows, wanted)
