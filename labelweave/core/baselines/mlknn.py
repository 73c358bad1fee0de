"""ML-kNN: Bayes' rule on how many of a row's neighbours carry each label."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix, blocks, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.baselines.layout import Placement, as_csr
from labelweave.core.distances import nearest_rows, sparse_products
from labelweave.core.runner import Handle, Runner
from labelweave.core.stored import stored

ROWS_PER_SEARCH = 1024
# A search finds at least this many neighbours, so that one serves a whole grid of smaller k.
LEAST_DEPTH = 20


@stored("MLkNN")
class MLkNN(MultiLabelClassifier):
    """Multi-label k-nearest neighbours (Zhang and Zhou, Pattern Recognition 40, 2007).

    Distances are Euclidean on the features as given, so scale them first. A training row is not its own
    neighbour, and of equally distant rows the earlier is nearer.

    Parameters
    ----------
    k : int, default=10
        Neighbours. With k rows or fewer, all the other rows are used.
    smoothing : float, default=1.0
        Added to every count.
    n_jobs : int or None, default=None

    Attributes
    ----------
    rows_, labels_ : matrices of shape (n, d) and (n, q)
        The training data, with the rows moved by `placement_`.
    posterior_ : array of shape (neighbours + 1, q)
        The probability of each label, given how many neighbours carry it.
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "k": [Interval(Integral, 1, None, closed="left")],
        "smoothing": [Interval(Real, 0, None, closed="neither")],
    }
    _scores_are_probabilities = True

    def __init__(self, *, k: int = 10, smoothing: float = 1.0, n_jobs: int | None = None) -> None:
        self.k = k
        self.smoothing = smoothing
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.placement_ = Placement.of(X)
        self.rows_ = self.placement_(X)
        self.labels_ = as_csr(Y)
        k = min(self.k, len(Y) - 1)
        neighbours = (
            self._search(self.rows_, k, runner, skip_self=True) if k else [np.empty((1, 0), np.int32)]
        )
        self.posterior_ = runner.submit(
            "neighbour counts", _posterior, neighbours, self.labels_, k, self.smoothing, seconds=1e-8 * Y.size
        ).result()

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        k = len(self.posterior_) - 1
        if k == 0:
            return np.tile(self.posterior_, (X.shape[0], 1))
        neighbours = self._search(self.placement_(X), k, runner, skip_self=False).result()
        return np.take_along_axis(self.posterior_, _carriers(neighbours, self.labels_, k), axis=0)

    def _search(self, X: Matrix, k: int, runner: Runner, skip_self: bool) -> Handle[list[Array]]:
        n = self.rows_.shape[0]
        depth = min(max(k, LEAST_DEPTH), n - 1)
        seconds = min(ROWS_PER_SEARCH, X.shape[0]) * (4e-9 * n + 5e-11 * stored_values(self.rows_))
        pieces = blocks(X.shape[0], ROWS_PER_SEARCH)
        return runner.map(
            "neighbours",
            nearest_rows,
            pieces,
            X,
            self.rows_,
            depth,
            skip_self,
            unit="rows",
            seconds=seconds,
        )


def _carriers(neighbours: list[Array], labels: Matrix, k: int) -> Array:
    """For each row and label, how many of the first k neighbours carry it."""
    nearest = np.vstack(neighbours)[:, :k]
    n = len(nearest)
    chosen = sparse.csr_array(
        (np.ones(n * k), nearest.ravel(), np.arange(n + 1, dtype=np.int32) * k), shape=(n, labels.shape[0])
    )
    return sparse_products(chosen, labels.astype(float)).astype(np.intp)


def _posterior(neighbours: list[Array], labels: Matrix, k: int, smoothing: float) -> Array:
    n, q = labels.shape
    cells = (labels.toarray().astype(np.intp) * (k + 1) + _carriers(neighbours, labels, k)) * q + np.arange(q)
    counts = np.bincount(cells.ravel(), minlength=2 * (k + 1) * q).reshape(2, k + 1, q)
    totals = counts.sum(axis=1, keepdims=True)
    prior = (smoothing + totals) / (2 * smoothing + n)
    off, on = prior * (smoothing + counts) / (smoothing * (k + 1) + totals)
    return on / (on + off)
