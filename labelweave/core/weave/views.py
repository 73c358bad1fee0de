"""Raw features in the scalings that the experts want, so that the user scales nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense, squared_norms
from labelweave.core.compiled import kernel
from labelweave.core.seeds import stream
from labelweave.core.stored import stored

_SPARSE_BELOW = 0.2
_FEWEST_SPARSE_COLUMNS = 64
_QUANTILES = 64
_MOST_ROWS_FOR_QUANTILES = 20_000
_MOST_DEVIATIONS = 4.0


@dataclass(frozen=True)
class Views:
    """The same rows twice, in single precision. The first d columns of both are the user's.

    Dense data: `plain` is standardised and clipped, and `even` holds quantiles, from −0.5 to 0.5.
    Sparse data: both have rows of about unit length, and `even` gives rare features more weight.
    """

    plain: Matrix
    even: Matrix

    def __getitem__(self, rows: Array | slice) -> "Views":
        return Views(self.plain[rows], self.even[rows])

    def __len__(self) -> int:
        return int(self.plain.shape[0])

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.plain))


@stored("weave.dense_scaling")
@dataclass
class DenseScaling:
    medians: Array
    gappy: Array  # columns that get a second one, to say where they were missing
    quantiles: Array  # columns × (_QUANTILES + 1)
    limits: Array  # 2 × columns
    means: Array
    deviations: Array

    @classmethod
    def of(cls, X: Matrix, seed: int) -> "DenseScaling":
        rows = np.sort(stream(seed, "quantiles").permutation(X.shape[0])[:_MOST_ROWS_FOR_QUANTILES])
        X = dense(X[rows])
        known = len(X) - np.isnan(X).sum(axis=0)
        medians = np.nan_to_num(np.sort(X, axis=0)[(known - 1) // 2, np.arange(X.shape[1])])
        gappy = np.flatnonzero((known < len(X)) & (known > 0))
        ordered = np.sort(_filled(X, medians, gappy), axis=0)
        quantiles = ordered[np.linspace(0, len(X) - 1, _QUANTILES + 1).round().astype(int)]
        # A few wild values must not flatten the rest of a column.
        low, high = quantiles[1], quantiles[-2]
        room = np.where(high > low, 2 * (high - low), np.inf)
        limits = np.array([low - room, high + room])
        ordered = ordered.clip(*limits)
        deviations = np.where(ordered[0] < ordered[-1], ordered.std(axis=0), np.inf)
        return cls(
            medians, gappy, np.ascontiguousarray(quantiles.T), limits, ordered.mean(axis=0), deviations
        )

    def views(self, X: Matrix) -> Views:
        X = _filled(dense(X), self.medians, self.gappy)
        plain = (X.clip(*self.limits) - self.means) / self.deviations
        plain = plain.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=plain).astype(np.float32)
        return Views(plain, _ranks(X, self.quantiles))


@stored("weave.sparse_scaling")
@dataclass
class SparseScaling:
    damped: Array  # columns of counts or raw numbers, whose logarithm is taken
    shifts: Array
    scales: Array
    rarity: Array
    floors: Array  # added to each view's squared row lengths, so that a row's length is not wholly lost

    @classmethod
    def of(cls, X: Matrix) -> "SparseScaling":
        X = _without_gaps(X)
        n, d = X.shape

        def column_sums(values: Array) -> Array:
            return np.bincount(X.indices, values, minlength=d)

        counts = np.bincount(X.indices, minlength=d)
        present = np.maximum(counts, 1)
        large = column_sums(np.abs(X.data) > 1) > 0
        fractional = (column_sums(X.data != X.data.round()) > 0) & ~large
        if 2 * fractional.sum() > np.count_nonzero(counts):
            # TF-IDF or the like: someone has weighted these columns already.
            damped = column_sums(np.abs(X.data) > 2 * _MOST_DEVIATIONS) > 0
            rarity = np.ones(d)
        else:
            damped = np.ones(d, dtype=bool)
            rarity = 1 + np.log((1 + n) / (1 + counts))
        values = _damp(X, damped)
        means, squares = column_sums(values) / present, column_sums(values**2) / present
        spread = np.sqrt(np.maximum(squares - means**2, 0))
        # A column that is never zero holds measurements: what matters is how they differ.
        measured = damped & (counts > 0.9 * n) & (spread > 1e-7 * np.abs(means))
        sizes = np.where(measured, 2 * spread, np.sqrt(squares))
        scales = np.where(damped, 1 / np.where(sizes > 0, sizes, np.inf), 1)
        scaling = cls(damped, means * measured, scales, rarity, np.zeros(2))
        lengths = [np.median(squared_norms(view)) for view in scaling._unnormalised(X)]
        scaling.floors = 0.05 * np.array(lengths) + 1e-12
        return scaling

    def views(self, X: Matrix) -> Views:
        plain, even = self._unnormalised(_without_gaps(X))
        return Views(_unit_rows(plain, self.floors[0]), _unit_rows(even, self.floors[1]))

    def _unnormalised(self, X: Matrix) -> tuple[Matrix, Matrix]:
        values = (_damp(X, self.damped) - self.shifts[X.indices]) * self.scales[X.indices]
        return _with_values(X, values), _with_values(X, values * self.rarity[X.indices])


Scaling = DenseScaling | SparseScaling


def fit_scaling(X: Matrix, seed: int) -> Scaling:
    """By how full the matrix is, not by its container."""
    n, d = X.shape
    filled = X.nnz if sparse.issparse(X) else np.count_nonzero(X)
    is_sparse = filled < _SPARSE_BELOW * n * d and d >= _FEWEST_SPARSE_COLUMNS
    return SparseScaling.of(X) if is_sparse else DenseScaling.of(X, seed)


def _filled(X: Array, medians: Array, gappy: Array) -> Array:
    missing = np.isnan(X)
    X = np.where(missing, medians, X) if missing.any() else X
    return np.hstack([X, missing[:, gappy]]) if len(gappy) else X


def _without_gaps(X: Matrix) -> Matrix:
    X = X if sparse.issparse(X) else sparse.csr_array(X)
    if np.isnan(X.data).any():
        X = X.copy()
        X.data[np.isnan(X.data)] = 0
        X.eliminate_zeros()
    return X


def _damp(X: Matrix, damped: Array) -> Array:
    if not damped.any():
        return X.data
    return np.where(damped[X.indices], np.copysign(np.log1p(np.abs(X.data)), X.data), X.data)


def _with_values(X: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)


def _unit_rows(X: Matrix, floor: float) -> Matrix:
    lengths = np.sqrt(squared_norms(X) + floor)
    return _with_values(X, (X.data / np.repeat(lengths, np.diff(X.indptr))).astype(np.float32))


@kernel
def _ranks(X: Array, quantiles: Array) -> Array:
    """Each value's place among its column's quantiles. A value that fills several gets their middle."""
    n, d = X.shape
    ranks = np.empty((n, d), dtype=np.float32)
    for first in range(0, n, 256):
        for j in range(d):
            marks = quantiles[j]
            for i in range(first, min(n, first + 256)):
                value = X[i, j]
                below = reached = 0
                for mark in range(_QUANTILES + 1):
                    below += marks[mark] < value
                    reached += marks[mark] <= value
                if below < reached or below == 0 or below > _QUANTILES:
                    place = (below + reached - 1) / 2
                else:
                    place = below - 1 + (value - marks[below - 1]) / (marks[below] - marks[below - 1])
                ranks[i, j] = place / _QUANTILES - 0.5 if marks[0] < marks[_QUANTILES] else 0
    return ranks
