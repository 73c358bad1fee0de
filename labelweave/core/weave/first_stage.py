"""The cheap stage that every row passes through: LLSF, and membership of its pseudo-classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.cascade.membership import Profile, Settings, find_degrees, fit_profiles
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.linear.llsf import LLSF
from labelweave.core.runner import Runner, running
from labelweave.core.stored import stored
from labelweave.core.weave.affinity import Affinity
from labelweave.core.weave.expert import Plan
from labelweave.core.weave.views import Views

_REFERENCE_ROWS_PER_CLASS = 32
_MOST_PROFILED_ROWS = 20_000
_LABELS_PER_BLOCK = 64


@dataclass(frozen=True)
class Reading:
    """What the first stage makes of n rows."""

    # m × n × q: LLSF's scores, and for sparse data the affinities.
    opinions: Array
    # n × 4: μ and ν of the label nearest its threshold, the mean μ, and the share of labels with μ = 0.
    degrees: Array

    @property
    def scores(self) -> Array:
        return self.opinions[0]

    @property
    def probabilistic(self) -> tuple[bool, ...]:
        return (False, True)[: len(self.opinions)]

    @property
    def outliers(self) -> Array:
        """Rows further out than any training row, for most labels."""
        return self.degrees[:, 3] > 0.5

    @property
    def contradicted(self) -> Array:
        """Rows with ν ≥ μ, and outliers: the worst cases, which the paper's rule takes for sure."""
        membership, non_membership = self.degrees[:, 0], self.degrees[:, 1]
        return self.outliers | ((non_membership >= membership) & (non_membership > 0))

    def needs_review(self, deferred: Array) -> Array:
        """Experts are no surer of an outlier, and a contradicted row that none saw is left to a person."""
        return self.outliers | (self.contradicted & ~deferred)


@stored("weave.first_stage")
@dataclass
class FirstStage:
    model: LLSF
    profiles: list[Profile]
    affinity: Affinity | None

    def read(self, views: Views, runner: Runner) -> Reading:
        X = _features(views)
        scores = self.model._scores(X, runner)
        rows, nearest = np.arange(len(scores)), np.abs(scores - THRESHOLD).argmin(axis=1)
        # Counting neighbours for every label would cost more than the experts that it is meant to spare.
        wanted = np.zeros(scores.shape, dtype=bool)
        wanted[rows, nearest] = True
        mu, nu = find_degrees(runner, self.profiles, X, scores, wanted=wanted)
        with_features = [
            len(label.features) > 0 for profile in self.profiles for label in profile.neighbourhoods
        ]
        far = (mu < 1e-9).sum(axis=1) / max(1, sum(with_features))
        opinions = np.array([scores, self.affinity.probabilities(X)]) if self.affinity else scores[None]
        return Reading(
            opinions, np.column_stack([mu[rows, nearest], nu[rows, nearest], mu.mean(axis=1), far])
        )

    def all_degrees(self, views: Views, scores: Array, runner: Runner) -> tuple[Array, Array]:
        return find_degrees(runner, self.profiles, _features(views), scores)


def fit_first_stage(runner: Runner, views: Views, Y: Array, plan: Plan) -> tuple[FirstStage, Reading]:
    """The stage fitted to all rows, and its out-of-fold reading of the judged rows."""
    if not plan.refits:
        return _fit_fold(0, views, Y, plan)
    if plan.folds == 1:
        # Large data: each of the two fits spreads its labels over the workers.
        branches: dict[str, Callable[[], Any]] = {
            "held out": partial(_read_fold, 0, views, Y, plan),
            "all rows": partial(_fit, views, Y, plan.seed),
        }
        held_out, stage = runner.concurrently(branches)
        return stage, held_out
    seconds = 0.02 + 5e-9 * stored_values(views.plain) * Y.shape[1]
    folds = runner.map(
        "label fit", _read_fold, range(plan.folds), views, Y, plan, unit="inner folds", seconds=seconds
    )
    model = runner.submit("label fit", _fit_model, views, Y, detail="all rows", seconds=seconds).result()
    stage = _complete(runner, model, views, Y, plan.seed)
    readings = folds.result()
    return stage, Reading(
        plan.join([r.opinions for r in readings], axis=1), plan.join([r.degrees for r in readings])
    )


def _fit_fold(fold: int, views: Views, Y: Array, plan: Plan) -> tuple[FirstStage, Reading]:
    train, held = plan.split(fold)
    stage = _fit(views[train], Y[train], plan.seed)
    with running() as runner:
        return stage, stage.read(views[held], runner)


def _read_fold(fold: int, views: Views, Y: Array, plan: Plan) -> Reading:
    return _fit_fold(fold, views, Y, plan)[1]


def _fit(views: Views, Y: Array, seed: int) -> FirstStage:
    with running() as runner:
        return _complete(runner, _fit_model(views, Y), views, Y, seed)


def _fit_model(views: Views, Y: Array) -> LLSF:
    # The scores are calibrated afterwards, so a rough optimum ranks as well as an exact one.
    return LLSF(tol=0.02).fit(_features(views), Y)


def _complete(runner: Runner, model: LLSF, views: Views, Y: Array, seed: int) -> FirstStage:
    sample = slice(None, None, -(-len(Y) // _MOST_PROFILED_ROWS))
    X = _features(views[sample])
    settings = Settings(class_limit=_REFERENCE_ROWS_PER_CLASS, seed=seed, labels_per_block=_LABELS_PER_BLOCK)
    profiles = fit_profiles(runner, X, model.coef_, model._scores(X, runner), settings)
    return FirstStage(model, profiles, Affinity.of(X, Y[sample]) if views.is_sparse else None)


def _features(views: Views) -> Matrix:
    return views.plain.astype(float)
