"""From the experts' scores to one probability for each cell, learnt on out-of-fold scores.

A non-negative blend of the scores comes first. One logistic model for all labels then reads the blend,
its place in the row, the label's frequency and each score. Sharing it is what calibrates rare labels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit, logit

from labelweave.core.arrays import Array, Matrix, blocks, label_counts
from labelweave.core.parallel.seeds import stream
from labelweave.core.solvers.newton import newton_logistic
from labelweave.core.stored import derived, stored
from labelweave.core.validation import has_unknown
from labelweave.core.weave.cell_features import BLEND_FEATURES, blend_rows, cell_features, weighted_features

_MOST_CELLS = 60_000
_STRONGEST_RIDGE = 20.0
_CELLS_IN_CACHE = 2**15
_MOST_LABELS_WITHOUT_INTERACTIONS = 256


@stored("weave.calibration")
@dataclass(eq=False)
class Calibration:
    rates: Array  # q, smoothed
    probabilistic: Array  # m, which scores are probabilities
    blend: Array  # m
    weights: Array
    intercept: float
    # m × q: what each score is multiplied by first, if some cells were unknown.
    factors: Array | None = None
    # Whether what a score says may depend on the label's frequency and on the blend. It takes many labels.
    interactions: bool = False

    def probabilities(self, scores: Array) -> Array:
        """Probabilities (n × q) from m scores for each cell (m × n × q)."""
        m, n, q = scores.shape
        if (m, q) != (len(self.blend), len(self.rates)):
            raise ValueError(f"The calibration is not for {m} scores of {q} labels.")
        log_odds = np.full((n, q), self.intercept)
        for rows in blocks(n, max(1, _CELLS_IN_CACHE // q)):
            part = scores[:, rows] if self.factors is None else scores[:, rows] * self.factors[:, None]
            part = np.ascontiguousarray(part, dtype=np.float32)
            blends, rates = blend_rows(part, self.blend), self.rates[None].repeat(part.shape[1], axis=0)
            cells = part.reshape(m, -1), blends.reshape(3, -1), rates.ravel()
            sums = weighted_features(*cells, self._typical_log_rate, self.probabilistic, self.weights)
            log_odds[rows] += sums.reshape(-1, q)
        return expit(log_odds.clip(-30, 30, out=log_odds), out=log_odds)

    @derived
    def _typical_log_rate(self) -> float:
        return float(np.log(self.rates).mean())


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    loss: float
    weights: Array  # of the standardised features
    covariance: Array

    def loss_without(self, places: Array) -> float:
        """About how much the loss would rise without the features of the scores at these places."""
        own = BLEND_FEATURES + np.concatenate([2 * places, 2 * places + 1])
        if self.calibration.interactions:
            m = len(self.calibration.blend)
            own = np.concatenate([own, BLEND_FEATURES + 2 * m + places, BLEND_FEATURES + 3 * m + places])
        weights = self.weights[own]
        return float(weights @ np.linalg.solve(self.covariance[np.ix_(own, own)], weights)) / 2


def smoothed_rates(Y: Matrix, unknown: Array | None = None) -> Array:
    """Each label's share of rows. An unseen label counts as seen once, since both recur about as often."""
    known = Y.shape[0] if unknown is None else np.where(unknown.all(axis=0), len(unknown), (~unknown).sum(0))
    return ((np.maximum(label_counts(Y), 1) + 0.5) / (known + 2)).astype(np.float32)


def blend_weights(scores: Array, Y: Array) -> Array:
    """Non-negative least squares, from the scores' Gram matrix. Cells with NaN in `Y` are left out."""
    if has_unknown(Y):
        scores, Y = scores[:, ~np.isnan(Y)], Y[~np.isnan(Y)]
    flat = scores.reshape(len(scores), -1)
    gram, agreement = np.zeros((len(flat), len(flat))), np.zeros(len(flat))
    for cells in blocks(Y.size, 2**16):
        part = flat[:, cells].astype(float)
        gram += part @ part.T
        agreement += part @ Y.reshape(-1)[cells]
    root = linalg.cholesky(gram + (1e-6 * gram.diagonal().mean() + 1e-9) * np.eye(len(gram)))
    return optimize.nnls(root, linalg.solve_triangular(root, agreement, trans="T"))[0].astype(np.float32)


def fit_calibration(
    scores: Array, probabilistic: Array, Y: Array, rates: Array, varies: Array, seed: int
) -> Fit:
    """`scores` is m × n × q. Only the labels that `varies` marks are learnt from, and not NaN in `Y`."""
    calibration = Calibration(rates, probabilistic, blend_weights(scores, Y), np.empty(0), 0.0)
    # With fewer rows, most labels have one or none, and their frequencies say little.
    calibration.interactions = _MOST_LABELS_WITHOUT_INTERACTIONS < Y.shape[1] < len(Y) / 2
    scores = np.ascontiguousarray(scores, dtype=np.float32)
    blends = blend_rows(scores, calibration.blend)
    rows, labels, counts = sample_cells(blends[0], Y, varies, seed)
    cells = (
        part.reshape(len(part), -1).take(rows * Y.shape[1] + labels, axis=1) for part in (scores, blends)
    )
    features = cell_features(
        *cells, rates[labels], calibration._typical_log_rate, probabilistic, calibration.interactions
    )
    fit = fit_cells(features, Y[rows, labels], counts)
    calibration.weights, calibration.intercept = fit.weights, fit.intercept
    return Fit(calibration, fit.loss, fit.standard_weights, fit.covariance)


class CellFit(NamedTuple):
    weights: Array
    intercept: float
    loss: float
    standard_weights: Array
    covariance: Array


def fit_cells(features: Array, y: Array, counts: Array) -> CellFit:
    """A logistic model on features × cells, which are standardised in place. `counts` weighs the cells."""
    shares = counts / counts.sum()
    means = features @ shares
    features -= means[:, None]
    scales = np.sqrt(features**2 @ shares)
    scales[scales < 1e-4] = np.inf
    design = np.vstack([features / scales[:, None], np.ones_like(counts)])
    standard, loss, hessian = _logistic(design, y.astype(np.float32), counts)
    weights = (standard[:-1] / scales).astype(np.float32)
    intercept = float(standard[-1] - weights.astype(float) @ means)
    return CellFit(weights, intercept, loss, standard, np.linalg.inv(hessian))


def sample_cells(blended: Array, Y: Array, varies: Array, seed: int) -> tuple[Array, Array, Array]:
    """Rows, labels and weights of a sample of cells. Those that the blend gets right are drawn least."""
    chance = np.ones(Y.shape, dtype=np.float32)
    known = ~np.isnan(Y) if has_unknown(Y) else True
    if Y.size > _MOST_CELLS:
        errors = np.abs(Y - blended)
        interest = errors + errors.mean(where=known) / 2 + 1e-9
        chance = np.minimum(1, interest * (max(_MOST_CELLS, Y.size / 50) / interest.sum(where=known)))
    kept = (stream(seed, "calibration").random(Y.shape, dtype=np.float32) < chance) & known
    rows, labels = np.nonzero(kept & varies if (kept & varies).any() else kept)
    return rows, labels, 1 / chance[rows, labels]


def _logistic(design: Array, y: Array, counts: Array) -> tuple[Array, float, Array]:
    """Fits features × cells, the last feature being the constant. Few positives get a weaker ridge."""
    positives, cells = float(counts @ y), float(counts.sum())
    ridge = np.full(len(design), min(_STRONGEST_RIDGE, 1 + min(positives, cells - positives) / 30))
    ridge[-1] = 1e-2

    start = np.zeros(len(design))
    start[-1] = logit((positives + 0.5) / (cells + 1))
    return newton_logistic(design, y, counts, ridge, start, atol=0.02, rtol=1e-5, shrink=3)
