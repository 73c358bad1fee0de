"""How alike rows are, as a kernel matrix, and a quick ridge regression on it."""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.distances import inner_products, mean_squared_distance, rbf_kernel
from labelweave.core.solvers.cholesky import Cholesky

_MEANING_SHARE = 1 / 3


def text_kernel(terms: Matrix, meanings: Array | None) -> Array:
    """Inner products of TF-IDF rows, mixed with the cosines of an encoder's vectors if there are any."""
    terms = terms.astype(np.float32)
    kernel = inner_products(terms, terms)
    kernel /= kernel.diagonal().mean() or 1
    if meanings is not None:
        # What all texts have in common says nothing of their labels.
        centred = (meanings - meanings.mean(axis=0)).astype(np.float32)
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)
        kernel *= 1 - _MEANING_SHARE
        kernel += (_MEANING_SHARE * centred) @ centred.T
    return kernel


def table_kernel(X: Matrix) -> Array:
    """A Gaussian kernel of scaled features, with a variance of 1 about its mean."""
    kernel = rbf_kernel(X, X, 1 / mean_squared_distance(X))
    kernel /= max(1 - kernel.mean(), 0.1)
    return kernel.astype(np.float32)


class KernelRidge:
    """Ridge regression of each label, about its mean, on the n × n `kernel` of the rows of `Y`."""

    def __init__(self, kernel: Array, Y: Array, penalty: float) -> None:
        self._Y, self._rates = Y, Y.mean(axis=0, dtype=np.float32)
        self._inverse = penalised(kernel, penalty).inverse()
        self._weights = self._inverse @ (Y - self._rates)

    def scores(self, kernel: Array) -> Array:
        """For other rows, from their m × n kernel with the training rows."""
        return kernel @ self._weights + self._rates

    def held_out_scores(self, groups: Array | None = None) -> Array:
        """Each training row's scores as they would be had its group been left out, in closed form."""
        residuals = self._weights / self._inverse.diagonal()[:, None]
        if groups is not None:
            distinct, sizes = np.unique(groups, return_counts=True)
            for group in distinct[sizes > 1]:
                rows = np.flatnonzero(groups == group)
                residuals[rows] = np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._weights[rows])
        return self._Y - residuals


def penalised(kernel: Array, penalty: float) -> Cholesky:
    """The factor of the kernel with `penalty` added to its diagonal."""
    system = kernel.copy()
    system[np.diag_indices(len(system))] += penalty
    return Cholesky(system, overwrite=True)
