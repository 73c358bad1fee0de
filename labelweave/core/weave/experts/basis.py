"""The kernel of the LEMLL experts, and a fitted expert."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, squared_norms, take_rows
from labelweave.core.distances import distances_from_products
from labelweave.core.parallel.compiled import kernel
from labelweave.core.stored import derived, stored
from labelweave.core.weave.experts.row_sums import GAP, PRODUCT, SQUARED_GAP, Panels
from labelweave.core.weave.experts.sparse_basis import SparseBasis
from labelweave.core.weave.inputs.scaling import QUANTILE_OR_IDF, Inputs

_CELLS_IN_CACHE = 2**17


@stored("weave.basis")
@dataclass(eq=False)
class Basis:
    """The rows that a kernel is taken against. Distance is Manhattan on quantiles, else squared Euclidean."""

    columns: Matrix  # d × m
    norms: Array
    manhattan: bool
    mean_distance: float

    @classmethod
    def of(cls, rows: Matrix, scaling: str) -> "Basis":
        if sparse.issparse(rows):
            basis = cls(sparse.csr_array(rows.T), squared_norms(rows), False, 1.0)
        else:
            basis = cls(np.ascontiguousarray(rows.T), np.empty(0), scaling == QUANTILE_OR_IDF, 1.0)
        mean = float(basis._distances(rows[:: max(1, rows.shape[0] // 100)]).mean())
        basis.mean_distance = mean if mean > 1e-5 else 1.0
        return basis

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    def similarities(self, X: Matrix) -> Array:
        """exp(−D/2) + ½·exp(−4D), with D in units of the mean distance."""
        values = np.empty((X.shape[0], len(self)), dtype=np.float32)
        for rows in self.row_blocks(len(values)):
            part, decay = values[rows], np.float32(-0.5 / self.mean_distance)
            np.multiply(self._distances(take_rows(X, rows)), decay, out=part)
            _add_narrow_bell(np.exp(part, out=part).ravel())
        return values

    def row_blocks(self, n: int) -> list[slice]:
        return blocks(n, max(64, _CELLS_IN_CACHE // len(self)))

    @derived
    def _panels(self) -> Panels:
        return Panels(self.columns)

    @derived
    def _sparse(self) -> SparseBasis:
        return SparseBasis(self.columns)

    def _distances(self, X: Matrix) -> Array:
        if not sparse.issparse(X):
            return self._panels.sum_over_features(X, GAP if self.manhattan else SQUARED_GAP)
        return distances_from_products(self._sparse.products(X), squared_norms(X), self.norms)


@stored("weave.kernel")
@dataclass(eq=False)
class FittedKernel:
    view: str  # which scaling it reads
    basis: Basis
    weights: Array  # m × (penalties · q)
    intercepts: Array  # penalties × q

    def scores(self, inputs: Inputs) -> Array:
        return self.scores_of(inputs.scaled(self.view))

    def scores_of(self, X: Matrix) -> Array:
        sums = np.empty((X.shape[0], self.weights.shape[1]), dtype=np.float32)
        for rows in self.basis.row_blocks(len(sums)):
            sums[rows] = self._panels.sum_over_features(self.basis.similarities(take_rows(X, rows)), PRODUCT)
        return (sums.reshape(-1, *self.intercepts.shape) + self.intercepts).swapaxes(0, 1)

    @derived
    def _panels(self) -> Panels:
        return Panels(self.weights)


@kernel
def _add_narrow_bell(wide: Array) -> None:
    for i in range(len(wide)):
        # Far rows are cut off, since arithmetic on denormal numbers is very slow.
        value = max(wide[i], np.float32(1e-4))
        fourth = (value * value) * (value * value)
        wide[i] = value + np.float32(0.5) * fourth * fourth
