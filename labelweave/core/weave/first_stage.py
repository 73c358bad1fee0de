"""The cheap stage that every row passes through: LLSF, and membership of its pseudo-classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.cascade.membership import Profile, Settings, find_degrees, fit_profiles
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.linear.llsf import LLSF
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Ready, Runner, running
from labelweave.core.stored import stored
from labelweave.core.weave.affinity import Affinity
from labelweave.core.weave.scaling import Views
from labelweave.core.weave.splits import Plan
from labelweave.core.weave.training import Training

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


def fit_first_stage(training: Training, most_rows: int) -> tuple[FirstStage, Reading]:
    """The stage for new rows, and the out-of-fold reading of the judged ones."""
    plan, shape = training.plan, training.shape
    values = shape.values * min(1, most_rows / shape.rows)
    refits = plan.refits and shape.rows <= most_rows
    folds = [*range(plan.folds), *([None] if refits else [])]
    seconds = 0.02 + 5e-9 * values * training.Y.shape[1]
    fits = training.fit_folds("label fit", _fit_fold, folds, most_rows, folds[-1], seconds=seconds)
    readings = [reading for _, reading in fits if reading is not None]
    (stage,) = (stage for stage, _ in fits if stage is not None)
    return stage, Reading(
        plan.join([r.opinions for r in readings], axis=1), plan.join([r.degrees for r in readings])
    )


def _fit_fold(
    fold: int | None, views: Views, Y: Matrix, plan: Plan, most_rows: int, kept_fold: int | None
) -> tuple[FirstStage | None, Reading | None]:
    if fold is None:
        return _fit(_features(views), Y, plan.seed), None
    train, held = plan.split(fold)
    if len(train) > most_rows:
        train = np.sort(stream(plan.seed, "first stage").choice(train, most_rows, replace=False))
    stage = _fit(views.plain[train].astype(float), Y[train], plan.seed)
    with running() as runner:
        return stage if fold == kept_fold else None, stage.read(views[held], runner)


def _fit(X: Matrix, Y: Matrix, seed: int) -> FirstStage:
    # The scores are calibrated afterwards, so a rough optimum ranks as well as an exact one.
    model = LLSF(tol=0.02).fit(X, Y)
    if (step := -(-Y.shape[0] // _MOST_PROFILED_ROWS)) > 1:
        X, Y = X[::step], Y[::step]
    settings = Settings(class_limit=_REFERENCE_ROWS_PER_CLASS, seed=seed, labels_per_block=_LABELS_PER_BLOCK)
    with running() as runner:
        affinity = runner.submit("affinity", Affinity.of, X, Y) if sparse.issparse(X) else Ready(None)
        profiles = fit_profiles(runner, X, model.coef_, model._scores(X, runner), settings)
        return FirstStage(model, profiles, affinity.result())


def _features(views: Views) -> Matrix:
    return views.plain.astype(float)
