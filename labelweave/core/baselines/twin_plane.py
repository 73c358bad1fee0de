"""One plane of a twin SVM: near a label's positive rows H, and at or below −1 on its negative rows G.

    minimise ½‖Hv‖² + (λ/2)‖v‖² + c·Σ max(0, 1 + Gv)

The dual is to minimise ½aᵀQa − Σa over 0 ≤ a ≤ c, with Q = G(HᵀH + λI)⁻¹Gᵀ, and then
v = −(HᵀH + λI)⁻¹Gᵀa. Coordinate descent solves it without ever forming Q.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.baselines.layout import add_ridge
from labelweave.core.distances import sparse_products
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

MOST_SWEEPS = 500
SWEEPS_PER_CALL = 50
_NO_GRAM = np.empty((0, 0))


def shared_products(X: Matrix) -> Matrix | None:
    """What all labels can use to multiply rows: Xᵀ if `X` is sparse, and XXᵀ if it is dense and wide."""
    if sparse.issparse(X):
        return sparse.csr_array(X.T)
    return X @ X.T if X.shape[1] >= X.shape[0] else None


def fit_plane(
    X: Matrix, shared: Matrix | None, positive: Array, c: float, ridge: float, tolerance: float
) -> Array:
    """The plane v, given `shared_products(X)`."""
    on, off = np.flatnonzero(positive), np.flatnonzero(~positive)
    if shared is not None and len(on) < X.shape[1]:
        return _through_positives(X, shared, on, off, c, ridge, tolerance)
    H = X[on]
    whitener, _ = _inverse_factor(dense(H.T @ H), ridge)
    whitened = X[off] @ whitener.T if sparse.issparse(X) else _times_transpose(X[off], whitener)
    dual = _solve_dual(None, _NO_GRAM, off, whitened, 1.0, c, tolerance)
    return -(dual @ whitened) @ whitener


def _through_positives(
    X: Matrix, shared: Matrix, on: Array, off: Array, c: float, ridge: float, tolerance: float
) -> Array:
    """Solves through the positive rows, for when they are few.

    By Woodbury's identity λQ = GGᵀ − BBᵀ, where B has only as many columns as there are positives.
    """
    if sparse.issparse(X):
        products, rows, gram = sparse_products(X[on], shared).T, X, _NO_GRAM
    else:
        products, rows, gram = shared[on].T, None, shared
    whitener, ridge = _inverse_factor(products[on], ridge)
    B = _times_transpose(products[off], whitener)
    dual = _solve_dual(rows, gram, off, B, -1.0, c / ridge, tolerance)
    shares = np.empty(X.shape[0])
    shares[off], shares[on] = -dual, (dual @ B) @ whitener
    return shares @ X


def _inverse_factor(gram: Array, ridge: float) -> tuple[Array, float]:
    """L⁻¹, where LLᵀ = gram + ridge·I, and the ridge that was used."""
    ridge = add_ridge(gram, ridge)
    return dtrtri(linalg.cholesky(gram, lower=True, check_finite=False), lower=True)[0], ridge


def _times_transpose(rows: Array, triangle: Array) -> Array:
    return dtrmm(1.0, triangle, rows.T, lower=True, overwrite_b=True).T


def _solve_dual(
    X: Matrix, gram: Array, rows: Array, B: Array, sign: float, c: float, tolerance: float
) -> Array:
    """The dual for Q = S + sign·BBᵀ. S holds the products of `rows`: from sparse `X`, from `gram`, or 0."""
    if X is None:
        parts = np.zeros(rows[-1] + 2, np.int32), np.empty(0, np.int32), np.empty(0)
    else:
        parts = X.indptr, X.indices, X.data
    dual, through_b = np.zeros(len(rows)), np.zeros(B.shape[1])
    through_s = np.zeros(len(gram) if X is None else X.shape[1])
    B = np.ascontiguousarray(B)
    for _ in range(MOST_SWEEPS // SWEEPS_PER_CALL):
        check_cancelled()
        if _descend(*parts, gram, rows, B, sign, c, tolerance, dual, through_s, through_b):
            break
    return dual


@kernel(fastmath={"reassoc", "contract", "nsz"})
def _descend(
    starts: Array,
    columns: Array,
    values: Array,
    gram: Array,
    rows: Array,
    B: Array,
    sign: float,
    c: float,
    tolerance: float,
    dual: Array,
    through_s: Array,
    through_b: Array,
) -> bool:
    """Sweeps in shuffled order, setting aside coordinates stuck at a bound (Hsieh et al., ICML 2008).

    `through_b` is Bᵀa. `through_s` is Gᵀa, or Sa when S comes from `gram`. Says whether it converged.
    """
    n, width = B.shape
    diagonal = np.empty(n)
    for i in range(n):
        total = gram[rows[i], rows[i]] if len(gram) else 0.0
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            total += values[at] ** 2
        for column in range(width):
            total += sign * B[i, column] ** 2
        diagonal[i] = max(total, 1e-300)

    order, n_active, bar = np.arange(n), n, np.inf
    state, visits = np.uint64(1), 0
    while visits < SWEEPS_PER_CALL * n:
        complete, worst, place = n_active == n, 0.0, 0
        # Counting a floor for each sweep bounds the time when few coordinates are active.
        visits += max(n_active, n // 20 + 1)
        while place < n_active:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = place + np.int64(((state >> np.uint64(32)) * np.uint64(n_active - place)) >> np.uint64(32))
            i, order[pick] = order[pick], order[place]
            order[place] = i
            row, line = rows[i], B[i]
            first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
            gradient = 0.0
            for column in range(width):
                gradient += line[column] * through_b[column]
            gradient = sign * gradient - 1 + (through_s[row] if len(gram) else 0.0)
            for at in range(first, last):
                gradient += values[at] * through_s[np.uint32(columns[at])]

            if (dual[i] == 0 and gradient >= 0) or (dual[i] == c and gradient <= 0):
                if abs(gradient) > bar:
                    n_active -= 1
                    order[place], order[n_active] = order[n_active], i
                else:
                    place += 1
                continue
            place += 1
            worst = max(worst, abs(gradient))
            if abs(gradient) < tolerance / 4:
                continue
            value = min(max(dual[i] - gradient / diagonal[i], 0.0), c)
            step, dual[i] = value - dual[i], value
            for column in range(width):
                through_b[column] += step * line[column]
            for at in range(first, last):
                through_s[np.uint32(columns[at])] += step * values[at]
            for other in range(len(gram)):
                through_s[other] += step * gram[row, other]
        if worst <= tolerance and complete:
            return True
        n_active, bar = (n, np.inf) if worst <= tolerance else (n_active, worst / 2)
    return False
