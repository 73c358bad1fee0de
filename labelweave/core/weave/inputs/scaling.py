"""Raw features in the scalings that the experts want, so that the user scales nothing."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense, nonzero_values
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.stored import derived, stored
from labelweave.core.weave.inputs.dense_columns import (
    MOST_DEVIATIONS,
    OCTILES,
    QUANTILES,
    octile_ranks,
    quantile_ranks,
    standardise,
)

_SPARSE_BELOW = 0.2
_FEWEST_SPARSE_COLUMNS = 64
_MOST_ROWS_FOR_QUANTILES = 20_000
_LOG_2 = float(np.log(2))
# The names that model files have for the two scalings.
STANDARDISED, QUANTILE_OR_IDF = "plain", "even"


@dataclass(frozen=True)
class Inputs:
    """The rows that the first stage and the experts read, in two scalings and in single precision.

    For dense data, `standardised` is also clipped, and `quantile_or_idf` holds quantiles from −0.5 to 0.5.
    For sparse data, both have rows of about unit length, and `quantile_or_idf` gives rare features more
    weight. The first d columns of both are the user's. At prediction, `texts` has each row's text, if any.
    """

    standardised: Matrix
    quantile_or_idf: Matrix
    texts: Array | None = None
    # With many labels, the n × k that the experts are to score.
    shortlist: Array | None = None

    def scaled(self, scaling: str) -> Matrix:
        return self.standardised if scaling == STANDARDISED else self.quantile_or_idf

    def __getitem__(self, rows: Array | slice) -> "Inputs":
        texts, shortlist = (None if part is None else part[rows] for part in (self.texts, self.shortlist))
        return Inputs(self.standardised[rows], self.quantile_or_idf[rows], texts, shortlist)

    def __len__(self) -> int:
        return int(self.standardised.shape[0])

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.standardised))


@dataclass(frozen=True)
class Shape:
    """About how large the scaled features will be, which is known before they are made."""

    rows: int
    columns: int
    values: int  # that a pass over one scaling reads
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix) -> "Shape":
        """Sparse or dense by how full the matrix is, not by its container."""
        n, d = X.shape
        filled = nonzero_values(X)
        is_sparse = filled < _SPARSE_BELOW * n * d and d >= _FEWEST_SPARSE_COLUMNS
        return cls(n, d, filled if is_sparse else n * d, is_sparse)

    @property
    def is_wide(self) -> bool:
        """Whether the rows are dense, with a thousand columns or more, and several for each row."""
        return not self.is_sparse and self.columns >= max(1000, 4 * self.rows)


@stored("weave.dense_scaling")
@dataclass(eq=False)
class DenseScaling:
    medians: Array
    gappy: Array  # columns that get a second one, to say where they were missing
    quantiles: Array  # columns × (QUANTILES + 1), or only the octiles of wide data
    limits: Array  # 2 × columns
    means: Array
    deviations: Array

    @classmethod
    def of(cls, X: Matrix, seed: int) -> "DenseScaling":
        step = QUANTILES // OCTILES if Shape.of(X).is_wide else 1
        rows = np.sort(stream(seed, "quantiles").permutation(X.shape[0])[:_MOST_ROWS_FOR_QUANTILES])
        X = dense(X[rows])
        known = len(X) - np.isnan(X).sum(axis=0)
        medians = np.nan_to_num(np.sort(X, axis=0)[(known - 1) // 2, np.arange(X.shape[1])])
        gappy = np.flatnonzero((known < len(X)) & (known > 0))
        ordered = np.sort(_filled(X, medians, gappy), axis=0)
        quantiles = ordered[np.linspace(0, len(X) - 1, QUANTILES + 1).round().astype(int)]
        # A few wild values must not flatten the rest of a column.
        low, high = quantiles[1], quantiles[-2]
        room = np.where(high > low, 2 * (high - low), np.inf)
        limits = np.array([low - room, high + room])
        ordered = ordered.clip(*limits)
        deviations = np.where(ordered[0] < ordered[-1], ordered.std(axis=0), np.inf)
        return cls(
            medians,
            gappy,
            np.ascontiguousarray(quantiles[::step].T),
            limits,
            ordered.mean(axis=0),
            deviations,
        )

    def transform(self, X: Matrix) -> Inputs:
        X = _filled(dense(X), self.medians, self.gappy)
        standard = standardise(X, self.limits, self.means, self.deviations)
        if self.quantiles.shape[1] == OCTILES + 1:
            return Inputs(standard, octile_ranks(X, self._by_quantile))
        return Inputs(standard, quantile_ranks(X, self.quantiles))

    @derived
    def _by_quantile(self) -> Array:
        return np.ascontiguousarray(self.quantiles.T)


@stored("weave.sparse_scaling")
@dataclass
class SparseScaling:
    damped: Array  # columns of counts or raw numbers, whose logarithm is taken
    shifts: Array
    scales: Array
    rarity: Array  # inverse document frequencies
    floors: Array  # added to each scaling's squared row lengths, so that short rows stay shorter

    @classmethod
    def of(cls, X: Matrix) -> "SparseScaling":
        X = _without_gaps(X)
        n, d = X.shape
        counts, largest, fractions, sums, squares = _survey(X.indices, X.data, d).T
        fractional = (fractions > 0) & (largest <= 1)
        if 2 * fractional.sum() > np.count_nonzero(counts):
            # TF-IDF or the like: someone has weighted these columns already.
            damped = largest > 2 * MOST_DEVIATIONS
            rarity = np.ones(d)
        else:
            damped = np.ones(d, dtype=bool)
            rarity = 1 + np.log((1 + n) / (1 + counts))
        means, squares = sums / np.maximum(counts, 1), squares / np.maximum(counts, 1)
        spread = np.sqrt(np.maximum(squares - means**2, 0))
        # A column that is never zero holds measurements: what matters is how they differ.
        measured = damped & (counts > 0.9 * n) & (spread > 1e-7 * np.abs(means))
        sizes = np.where(measured, 2 * spread, np.sqrt(squares))
        scales = np.where(damped, 1 / np.where(sizes > 0, sizes, np.inf), 1)
        scaling = cls(damped, means * measured, scales, rarity, np.zeros(2))
        squared_lengths = scaling._scaled(X[:: -(-n // _MOST_ROWS_FOR_QUANTILES)])[2]
        scaling.floors = 0.05 * np.median(squared_lengths, axis=0) + 1e-12
        return scaling

    def transform(self, X: Matrix) -> Inputs:
        X = _without_gaps(X)
        standard, idf, _ = self._scaled(X)
        return Inputs(with_values(X, standard), with_values(X, idf))

    def _scaled(self, X: Matrix) -> tuple[Array, Array, Array]:
        columns = self.damped, self.shifts, self.scales, self.rarity
        return _unit_rows(X.indptr, X.indices, X.data, *columns, self.floors)


Scaling = DenseScaling | SparseScaling


def fit_scaling(X: Matrix, seed: int) -> Scaling:
    return SparseScaling.of(X) if Shape.of(X).is_sparse else DenseScaling.of(X, seed)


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


def with_values(X: Matrix, values: Array) -> Matrix:
    """A sparse matrix with the indices of `X` itself, which then travel to a worker only once."""
    # scipy's constructor would also check them, which takes longer than scaling a row.
    matrix = copy(X)
    matrix.data = values
    return matrix


@kernel(inline="always")
def _damp(value: float) -> float:
    # Most counts are 1.
    return _LOG_2 if value == 1 else np.copysign(np.log1p(abs(value)), value)


@kernel
def _survey(columns: Array, values: Array, d: int) -> Array:
    """For each column: count, largest size, count of fractions, and sums of logarithms and their squares."""
    found = np.zeros((d, 5))
    for at in range(len(values)):
        column, value = np.uint32(columns[at]), values[at]
        damped = _damp(value)
        found[column, 0] += 1
        found[column, 1] = max(found[column, 1], abs(value))
        found[column, 2] += value != np.floor(value)
        found[column, 3] += damped
        found[column, 4] += damped * damped
    return found


@kernel
def _unit_rows(
    starts: Array, columns: Array, values: Array,
    damped: Array, shifts: Array, scales: Array, rarity: Array, floors: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """The values of both scalings, and each row's two squared lengths before it was divided by them."""
    standard, idf = np.empty(len(values), np.float32), np.empty(len(values), np.float32)
    squared_lengths, scaled = np.empty((len(starts) - 1, 2)), np.empty(len(scales))
    for row in range(len(starts) - 1):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        square = idf_square = 0.0
        for at in range(first, last):
            j = np.uint32(columns[at])
            scaled[j] = value = ((_damp(values[at]) if damped[j] else values[at]) - shifts[j]) * scales[j]
            square += value**2
            idf_square += (value * rarity[j]) ** 2
        squared_lengths[row, 0], squared_lengths[row, 1] = square, idf_square
        to_unit, idf_to_unit = 1 / np.sqrt(square + floors[0]), 1 / np.sqrt(idf_square + floors[1])
        for at in range(first, last):
            j = np.uint32(columns[at])
            standard[at], idf[at] = scaled[j] * to_unit, scaled[j] * rarity[j] * idf_to_unit
    return standard, idf, squared_lengths
