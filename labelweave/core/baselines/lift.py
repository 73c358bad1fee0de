"""LIFT: for each label, a linear SVM on the distances to clusters of its positive and negative rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks, dense, squared_norms, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.baselines.layout import Placement, as_csr
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner
from labelweave.core.solvers.kmeans import kmeans
from labelweave.core.solvers.platt import fit_sigmoid
from labelweave.core.solvers.svm import linear_svm, without_rows
from labelweave.core.stored import stored

PLATT_FOLDS = 5
# The folds only place a sigmoid, so their SVMs need less precision than the final one.
PLATT_TOLERANCE = 0.02
# C for features of unit spread.
UNIT_C = 8.0
ROWS_PER_BLOCK = 4096


@stored("LiftLabel")
@dataclass
class LiftLabel:
    """One label's model: its log-odds are `distances to centres @ weights + intercept`."""

    centres: Matrix
    weights: Array
    intercept: float


@stored("LIFT")
class LIFT(MultiLabelClassifier):
    """Learning with label-specific features (Zhang and Wu, IEEE TPAMI 37, 2015).

    Probabilities come from Platt's sigmoid over five stratified folds, and a label is on above 0.5.

    Parameters
    ----------
    ratio : float, default=0.1
        Each class of a label gets ⌈ratio × rows of the smaller class⌉ clusters.
    C : float or "scale", default="scale"
        The SVM's penalty. "scale" is 8 / (the summed variance of the features); the paper uses 1.
    random_state : int, RandomState or None, default=None
        Governs the first centres and the sigmoid's folds.
    n_jobs : int or None, default=None

    Attributes
    ----------
    models_ : list of q `LiftLabel`, with None for a label that never varied
        They work on rows moved by `placement_`.
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "ratio": [Interval(Real, 0, 1, closed="right")],
        "C": [Interval(Real, 0, None, closed="neither"), StrOptions({"scale"})],
    }
    _scores_are_probabilities = True

    def __init__(
        self,
        *,
        ratio: float = 0.1,
        C: float | str = "scale",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ratio = ratio
        self.C = C
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.placement_ = Placement.of(X)
        X = self.placement_(X)
        n, d = X.shape
        positives = Y.sum(axis=0, dtype=np.int64)
        # Rounding first keeps 0.1 × 30 from becoming 4 clusters.
        minority = np.minimum(positives, n - positives)
        clusters = np.maximum(np.ceil(np.round(self.ratio * minority, 9)), minority > 0).astype(int)
        require_memory(64.0 * clusters.max() * (n + d), "LIFT", "Lower its ratio, or use Weave.")
        C = UNIT_C if self.C == "scale" else float(self.C) * self.placement_.unit**2
        self.models_ = runner.map(
            "clusters and SVM",
            _fit_label,
            list(enumerate(clusters.tolist())),
            X,
            Y,
            C,
            resolve_seed(self.random_state),
            seconds=3e-3 + 2e-6 * n + clusters * (3e-7 * n + 3e-9 * stored_values(X)),
        ).result()

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        scores = np.tile(np.maximum(self.constant_, 0).astype(float), (X.shape[0], 1))
        models = [model for model in self.models_ if model is not None]
        if models:
            centres = sum(len(model.weights) for model in models)
            pieces = blocks(X.shape[0], ROWS_PER_BLOCK)
            seconds = centres * (5e-9 * X.shape[0] + 2e-10 * stored_values(X)) / len(pieces)
            shared = X, self.placement_, models
            found = runner.map("distances", _probabilities, pieces, *shared, unit="rows", seconds=seconds)
            scores[:, self.constant_ < 0] = np.vstack(found.result())
        return scores


def _distances(X: Matrix, norms: Array, centres: Array) -> Array:
    squared = X @ (-2 * centres.T)
    squared += norms[:, None]
    squared += squared_norms(centres)
    return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)


def _fit_label(item: tuple[int, int], X: Matrix, Y: Array, C: float, seed: int) -> LiftLabel | None:
    label, clusters = item
    if clusters == 0:
        return None
    positive = Y[:, label] == 1
    rng = stream(seed, "lift", label)
    centres = np.vstack([kmeans(X[np.flatnonzero(side)], clusters, rng)[0] for side in (positive, ~positive)])
    Z = _distances(X, squared_norms(X), centres)
    mean = Z.mean(axis=0)
    Z -= mean
    beta, intercept = linear_svm(Z, positive, C)
    weights = beta @ Z
    held_out = _held_out_decisions(Z, positive, C, beta, rng)
    slope, offset = fit_sigmoid(Z @ weights + intercept if held_out is None else held_out, positive)
    kept = as_csr(centres) if sparse.issparse(X) else centres
    return LiftLabel(kept, slope * weights, float(slope * (intercept - mean @ weights) + offset))


def _held_out_decisions(
    Z: Array, positive: Array, C: float, beta: Array, rng: np.random.Generator
) -> Array | None:
    """Each fold starts from the full solution. None if a class has only one row."""
    folds = min(PLATT_FOLDS, int(positive.sum()), int((~positive).sum()))
    if folds < 2:
        return None
    fold_of = np.empty(len(Z), int)
    for side in (positive, ~positive):
        fold_of[side] = rng.permutation(np.count_nonzero(side)) % folds
    decisions = np.empty(len(Z))
    for fold in range(folds):
        held = fold_of == fold
        part, intercept = linear_svm(Z, positive, C * ~held, without_rows(beta, held), PLATT_TOLERANCE)
        decisions[held] = Z[held] @ (part @ Z) + intercept
    return decisions


def _probabilities(rows: slice, X: Matrix, placement: Placement, models: list[LiftLabel]) -> Array:
    X = placement(X[rows])
    norms = squared_norms(X)
    odds = [_distances(X, norms, dense(model.centres)) @ model.weights + model.intercept for model in models]
    return expit(np.column_stack(odds))
