"""The cheap stage that every row passes through: LLSF, and membership of its pseudo-classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.cascade.membership import Profile, Settings, find_degrees, fit_profiles
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.distances import dense_products
from labelweave.core.linear.llsf import LLSF
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Ready, Runner, running
from labelweave.core.stored import derived, stored
from labelweave.core.weave.affinity import Affinity
from labelweave.core.weave.inputs.scaling import Inputs, with_values
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

_REFERENCE_ROWS_PER_CLASS = 32
_MOST_PROFILED_ROWS = 20_000
_LABELS_PER_BLOCK = 64


@dataclass(frozen=True)
class FirstStageOutput:
    """The first stage's scores for n rows, with their membership μ and non-membership ν."""

    # m × n × q: the linear model's scores, and for sparse data the affinities.
    scores: Array
    # n × 4: μ and ν of the label nearest its threshold, the mean μ, and the share of labels with μ = 0.
    degrees: Array
    # With many labels, each row's labels in ascending order. The scores are then m × n × k, for these alone.
    shortlist: Array | None = None

    @property
    def llsf_scores(self) -> Array:
        return self.scores[0]

    @property
    def probabilistic(self) -> tuple[bool, ...]:
        return (False, True, True)[: len(self.scores)]

    @property
    def outliers(self) -> Array:
        """Rows further out than any training row, for most labels."""
        return self.degrees[:, 3] > 0.5

    @property
    def contradicted(self) -> Array:
        """Rows with ν ≥ μ, and outliers: the least reliable, though the paper's rule lets them pass."""
        membership, non_membership = self.degrees[:, 0], self.degrees[:, 1]
        return self.outliers | ((non_membership >= membership) & (non_membership > 0))

    def needs_review(self, deferred: Array) -> Array:
        """Outliers, on which experts are no more reliable, and contradicted rows that no expert saw."""
        return self.outliers | (self.contradicted & ~deferred)


@stored("weave.first_stage")
@dataclass(eq=False)
class FirstStage:
    model: LLSF
    profiles: list[Profile]
    affinity: Affinity | None
    # The columns that the profiles read, if the model uses so few that the others are best skipped.
    columns: Array | None = None

    @derived
    def _weights(self) -> Array:
        return self.model.coef_.T if self.columns is None else self.model.coef_.T[self.columns]

    @derived
    def _labels_with_features(self) -> int:
        return sum(len(label.features) > 0 for profile in self.profiles for label in profile.neighbourhoods)

    def read(self, inputs: Inputs, runner: Runner) -> FirstStageOutput:
        return self.read_with_degrees(inputs, runner, all_labels=False)[0]

    def linear_view(self, inputs: Inputs) -> tuple[Matrix, Matrix]:
        return inputs.standardised, self.model.coef_

    def read_with_degrees(
        self, inputs: Inputs, runner: Runner, all_labels: bool
    ) -> tuple[FirstStageOutput, Array, Array]:
        """Also μ and ν, each n × q. Without `all_labels`, ν is found only for a row's least sure label."""
        X = _features(inputs.standardised, self.columns)
        scores = dense_products(X, self._weights) + self.model.intercept_
        rows, nearest = np.arange(len(scores)), np.abs(scores - THRESHOLD).argmin(axis=1)
        # Counting neighbours for every label would cost more than the experts that it is meant to spare.
        wanted = np.full(scores.shape, all_labels)
        wanted[rows, nearest] = True
        mu, nu = find_degrees(runner, self.profiles, X, scores, wanted=wanted)
        far = (mu < 1e-9).sum(axis=1) / max(1, self._labels_with_features)
        both = np.array([scores, self.affinity.probabilities(X)]) if self.affinity else scores[None]
        degrees = np.column_stack([mu[rows, nearest], nu[rows, nearest], mu.mean(axis=1), far])
        return FirstStageOutput(both, degrees), mu, nu


def fit_first_stage(training: Training, most_rows: float) -> tuple[FirstStage, FirstStageOutput]:
    """The stage fitted on at most `most_rows` rows, and its out-of-fold output for the validation rows."""
    splits, shape = training.splits, training.shape
    values = shape.values * min(1, most_rows / shape.rows)
    refits = splits.refits and shape.rows <= most_rows
    folds = [*range(splits.folds), *([None] if refits else [])]
    seconds = 0.02 + 5e-9 * values * training.Y.shape[1]
    fits = training.fit_folds("label fit", _fit_fold, folds, most_rows, folds[-1], seconds=seconds)
    outputs = [output for _, output in fits if output is not None]
    (stage,) = (stage for stage, _ in fits if stage is not None)
    return stage, FirstStageOutput(
        splits.join([r.scores for r in outputs], axis=1), splits.join([r.degrees for r in outputs])
    )


def _fit_fold(
    fold: int | None, inputs: Inputs, Y: Matrix, splits: Splits, most_rows: float, kept_fold: int | None
) -> tuple[FirstStage | None, FirstStageOutput | None]:
    if fold is None:
        return _fit(_features(inputs.standardised), Y, splits.seed), None
    train, held = splits.split(fold)
    if len(train) > most_rows:
        train = np.sort(stream(splits.seed, "first stage").choice(train, int(most_rows), replace=False))
    stage = _fit(_features(inputs.standardised[train]), Y[train], splits.seed)
    with running() as runner:
        return stage if fold == kept_fold else None, stage.read(inputs[held], runner)


def _fit(X: Matrix, Y: Matrix, seed: int) -> FirstStage:
    # The scores are calibrated afterwards, so a rough optimum ranks as well as an exact one.
    model = LLSF(tol=0.02).fit(X, Y)
    if (step := -(-Y.shape[0] // _MOST_PROFILED_ROWS)) > 1:
        X, Y = X[::step], Y[::step]
    settings = Settings(class_limit=_REFERENCE_ROWS_PER_CLASS, seed=seed, labels_per_block=_LABELS_PER_BLOCK)
    with running() as runner:
        affinity = runner.submit("affinity", Affinity.of, X, Y) if sparse.issparse(X) else Ready(None)
        scores, weights, columns = model._scores(X, runner), model.coef_, None
        used = np.flatnonzero(weights.any(axis=0))
        if not sparse.issparse(X) and 0 < len(used) < X.shape[1] / 2:
            X, weights, columns = _features(X, used), weights[:, used], used
        profiles = fit_profiles(runner, X, weights, scores, settings)
        return FirstStage(model, profiles, affinity.result(), columns)


def _features(X: Matrix, columns: Array | None = None) -> Matrix:
    """In double precision. `columns` are taken from a dense matrix."""
    if sparse.issparse(X):
        return with_values(X, X.data.astype(float))
    return (X if columns is None else X.take(columns, axis=1)).astype(float)
