"""Distances to the centres of the pseudo-classes, for a block of labels at once (equations 10-18).

A label's two pseudo-classes are the rows that the first stage predicts without it and with it. Distances
are n × 3 × q: to the negative centre, the positive centre, and the centre of all rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, dense
from labelweave.core.cascade.neighbourhood import THRESHOLD, Neighbourhood
from labelweave.core.cascade.restricted import restricted_distances
from labelweave.core.distances import BLOCK_CELLS, mean_squared_distance, sparse_products
from labelweave.core.stored import stored


@stored("cascade.linear_centres")
@dataclass
class LinearCentres:
    selected: Matrix  # d × q, 1 where a feature is specific to a label
    centres: Matrix  # d × 3q, zero elsewhere
    norms: Array  # 3 × q

    @classmethod
    def of(cls, X: Matrix, weights: Array, positive: Array) -> "LinearCentres":
        selected = (weights != 0).T.astype(float)
        on = dense(X.T @ positive.astype(float))
        total = np.asarray(X.sum(axis=0)).reshape(-1, 1)
        counts = positive.sum(axis=0)
        means = (
            (total - on) / np.maximum(len(positive) - counts, 1),
            on / np.maximum(counts, 1),
            total / len(positive),
        )
        centres = np.hstack([mean * selected for mean in means])
        norms = np.einsum("ij,ij->j", centres, centres).reshape(3, -1)
        if sparse.issparse(X):
            return cls(sparse.csr_array(selected), sparse.csr_array(centres), norms)
        return cls(selected, centres, norms)

    def distances(self, X: Matrix, reference: Matrix, neighbourhoods: list[Neighbourhood]) -> Array:
        if sparse.issparse(X) and sparse.issparse(self.centres):
            squares, products = sparse_products(X, self.selected, X.data**2), sparse_products(X, self.centres)
        else:
            squares, products = X**2 @ self.selected, X @ self.centres
        sizes = squares[:, None] + self.norms
        squared = sizes - 2 * products.reshape(sizes.shape)
        # A row at a centre must come out at 0, since the radius that divides it may be 0 too.
        squared[squared <= 1e-13 * sizes] = 0
        return np.sqrt(squared, out=squared)


@stored("cascade.rbf_centres")
@dataclass
class RbfCentres:
    decays: Array  # q
    norms: Array  # 3 × q, the centres' squared lengths in the kernel's space

    @classmethod
    def of(cls, reference: Matrix, neighbourhoods: list[Neighbourhood], X: Matrix) -> "RbfCentres":
        decays = [1 / mean_squared_distance(X[:, label.features]) for label in neighbourhoods]
        norms = [
            np.einsum(
                "ik,ik->k", _shares(label), _mean_kernel(reference, label.members, reference, label, decay)
            )
            for label, decay in zip(neighbourhoods, decays, strict=True)
        ]
        return cls(np.array(decays), np.column_stack(norms))

    def distances(self, X: Matrix, reference: Matrix, neighbourhoods: list[Neighbourhood]) -> Array:
        means = [
            _mean_kernel(X, np.arange(X.shape[0]), reference, label, decay)
            for label, decay in zip(neighbourhoods, self.decays, strict=True)
        ]
        squared = 1 - 2 * np.stack(means, axis=2) + self.norms
        return np.sqrt(np.where(squared > 1e-13, squared, 0))


def _shares(label: Neighbourhood) -> Array:
    """Each reference row's weight in the three centres."""
    sides = (label.scores >= THRESHOLD)[:, None] == np.array([False, True])
    shares = sides / np.maximum(sides.sum(axis=0), 1)
    return np.column_stack([shares, shares @ label.class_sizes / label.class_sizes.sum()])


def _mean_kernel(X: Matrix, rows: Array, reference: Matrix, label: Neighbourhood, decay: float) -> Array:
    shares = _shares(label)
    return np.vstack(
        [
            np.exp(-decay * restricted_distances(X, rows[part], reference, label.members, label.features))
            @ shares
            for part in blocks(len(rows), BLOCK_CELLS // len(label.members))
        ]
    )
