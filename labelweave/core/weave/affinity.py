"""A nearest-centroid score: how similar a sparse row is to the mean of each label's rows.

LLSF gives much the same score to all the labels that a row clearly lacks. This score ranks them, at the cost
of one sparse product.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelweave.core.arrays import Array, Matrix, label_counts
from labelweave.core.distances import dense_products, sparse_products
from labelweave.core.stored import stored


@stored("weave.affinity")
@dataclass
class Affinity:
    sums: Matrix  # d × q, each label's rows added up
    mean_row: Array
    counts: Array
    scales: Array
    offsets: Array

    @classmethod
    def of(cls, X: Matrix, Y: Matrix) -> "Affinity":
        counts = label_counts(Y).astype(float)
        sums = sparse.csr_array(X.T @ Y)
        affinity = cls(sums, np.asarray(X.mean(axis=0)).ravel(), counts, np.empty(0), np.empty(0))
        leaning = affinity._leaning(X)
        spread = leaning.std(axis=0)
        affinity.scales = 1 / np.where(spread > 1e-9, spread, np.inf)
        # Less a half, so that the probabilities of a rare label average its rate.
        affinity.offsets = (
            logit((counts + 0.5) / (Y.shape[0] + 1)) - leaning.mean(axis=0) * affinity.scales - 0.5
        )
        return affinity

    def probabilities(self, X: Matrix) -> Array:
        return expit(self._leaning(X) * self.scales + self.offsets)

    def _leaning(self, X: Matrix) -> Array:
        return sparse_products(X, self.sums) - dense_products(X, self.mean_row[:, None]) * self.counts
