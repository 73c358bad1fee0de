"""The LEMLL experts: kernel regression on all labels at once.

With no tube and no smoothing, LEMLL is kernel ridge regression, and one factorisation gives its exact
leave-one-out scores. The kernel is a wide bell plus a narrow one, so no width has to be searched for.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from labelweave.core.arrays import Array, Matrix, blocks, squared_norms, stored_values, take_rows
from labelweave.core.compiled import kernel
from labelweave.core.distances import sparse_products
from labelweave.core.linear.landmarks import choose_landmarks
from labelweave.core.linear.ridge import DualRidge
from labelweave.core.runner import Gathered, Runner, check_cancelled
from labelweave.core.stored import stored
from labelweave.core.weave.expert import Plan, Trial
from labelweave.core.weave.views import Views

_PENALTIES = {"plain": (0.1, 1.5), "even": (0.03, 0.4)}
_MOST_ROWS_FOR_TWO_PENALTIES = 4000
_MOST_EXACT_ROWS = 6000
_LANDMARKS = 2048
_FEWEST_LANDMARKS = 128
# A couple of thousand landmarks cannot stand for sparse data wider than this.
_WIDEST_APPROXIMATED = 5000
_MOST_CHUNKS = 32
_CELLS_IN_CACHE = 2**17


@stored("weave.basis")
@dataclass
class Basis:
    """The rows that a kernel is taken against. Distance is Manhattan on quantiles, else squared Euclidean."""

    columns: Matrix  # d × m
    norms: Array
    manhattan: bool
    mean_distance: float

    @classmethod
    def of(cls, rows: Matrix, view: str) -> "Basis":
        if sparse.issparse(rows):
            basis = cls(sparse.csr_array(rows.T), squared_norms(rows), False, 1.0)
        else:
            basis = cls(np.ascontiguousarray(rows.T), np.empty(0), view == "even", 1.0)
        mean = float(basis._distances(rows[:: max(1, rows.shape[0] // 100)]).mean())
        basis.mean_distance = mean if mean > 1e-5 else 1.0
        return basis

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    def similarities(self, X: Matrix) -> Array:
        """exp(−D/2) + ½·exp(−4D), with D in units of the mean distance."""
        values = np.empty((X.shape[0], len(self)), dtype=np.float32)
        for rows in self.row_blocks(len(values)):
            exponents = self._distances(take_rows(X, rows))
            exponents *= np.float32(-0.5 / self.mean_distance)
            _add_narrow_bell(np.exp(exponents, out=values[rows]).ravel())
        return values

    def row_blocks(self, n: int) -> list[slice]:
        return blocks(n, max(64, _CELLS_IN_CACHE // len(self)))

    def _distances(self, X: Matrix) -> Array:
        if not sparse.issparse(X):
            return _dense_distances(X, self.columns, self.manhattan)
        distances = sparse_products(X, self.columns)
        distances *= -2
        distances += self.norms
        distances += squared_norms(X)[:, None]
        return distances


@stored("weave.kernel")
@dataclass
class KernelExpert:
    view: str
    basis: Basis
    weights: Array  # m × (penalties · q)
    intercepts: Array  # penalties × q

    def scores(self, views: Views) -> Array:
        return self.scores_of(getattr(views, self.view))

    def scores_of(self, X: Matrix) -> Array:
        parts = self.basis.row_blocks(X.shape[0])
        # The weights cancel heavily. In single precision a score would depend on the rows beside it.
        sums = np.vstack([self.basis.similarities(take_rows(X, rows)) @ self.weights for rows in parts])
        return (sums.reshape(-1, *self.intercepts.shape) + self.intercepts).swapaxes(0, 1)


def kernel_seconds(views: Views, Y: Array, size: int | None = None) -> float:
    """For one of the two kernels, over `size` basis rows."""
    n = len(Y)
    size = size or (n if n <= _MOST_EXACT_ROWS else _LANDMARKS)
    per_value = 1e-10 * stored_values(views.plain) / n
    return (
        n * size * (6e-9 + per_value + 2e-10 * Y.shape[1])
        + 2e-11 * n * size**2
        + 3e-11 * size**3 * (size < n)
    )


def try_kernel(
    runner: Runner, views: Views, Y: Array, plan: Plan, allowance: float, view: str
) -> Trial | None:
    n = len(Y)
    size = n if n <= _MOST_EXACT_ROWS else _LANDMARKS
    while kernel_seconds(views, Y, size) > allowance and size >= _FEWEST_LANDMARKS:
        size = min(size // 2, _LANDMARKS)
    X = getattr(views, view)
    if size < n and (size < _FEWEST_LANDMARKS or (views.is_sparse and X.shape[1] > _WIDEST_APPROXIMATED)):
        return None
    penalties = _PENALTIES[view]
    if size > _MOST_ROWS_FOR_TWO_PENALTIES:
        penalties = (float(np.sqrt(np.prod(penalties))),)
    seconds = kernel_seconds(views, Y, size)
    fit = _fit_exactly if size == n else _fit_on_landmarks
    expert, held_out = fit(runner, X, Y, plan, view, penalties, size, seconds)
    name = {"plain": "rbf", "even": "tf-idf" if views.is_sparse else "laplacian"}[view]
    return Trial(
        f"lemll {name}", expert, held_out.astype(np.float32), probabilistic=(False,) * len(penalties)
    )


def _fit_exactly(
    runner: Runner,
    X: Matrix,
    Y: Array,
    plan: Plan,
    view: str,
    penalties: tuple[float, ...],
    size: int,
    seconds: float,
) -> tuple[KernelExpert, Array]:
    basis, fits = runner.submit(
        "LEMLL", _solve_exactly, X, Y, view, penalties, detail=view, seconds=seconds
    ).result()
    weights, intercepts, held_out = zip(*fits, strict=True)
    expert = KernelExpert(view, basis, np.hstack(weights).astype(float), np.array(intercepts, dtype=float))
    return expert, np.array(held_out)[:, plan.judged]


def _solve_exactly(
    X: Matrix, Y: Array, view: str, penalties: tuple[float, ...]
) -> tuple[Basis, list[tuple[Array, ...]]]:
    basis = Basis.of(X, view)
    similarities = basis.similarities(X)
    targets = Y.astype(np.float32)
    fits: list[tuple[Array, ...]] = []
    for penalty in penalties:
        check_cancelled()
        ridge = DualRidge(similarities, penalty)
        fit = ridge.solve(targets)
        fits.append((fit.weights, fit.intercept, ridge.leave_one_out(targets, fit)))
    return basis, fits


def _fit_on_landmarks(
    runner: Runner,
    X: Matrix,
    Y: Array,
    plan: Plan,
    view: str,
    penalties: tuple[float, ...],
    size: int,
    seconds: float,
) -> tuple[KernelExpert, Array]:
    """Nyström's approximation. Sums over rows add up, so one pass serves the folds and the final fit."""
    chosen = runner.submit("LEMLL landmarks", _landmarks, X, Y, plan, view, size, detail=view)
    groups = np.minimum(plan.fold_of_row, plan.folds)
    chunk_rows = max(4 * size, len(Y) // _MOST_CHUNKS)
    sums = []
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        chunks = [rows[part] for part in blocks(len(rows), chunk_rows)]
        cost = seconds * len(chunks[0]) / len(Y)
        parts = runner.map(
            "LEMLL kernel", _moments, chunks, X, Y, chosen, unit=f"{view} blocks", seconds=cost
        )
        sums.append(runner.submit("LEMLL kernel", sum, parts, detail=f"{view} total"))
    fits = runner.map(
        "LEMLL", _solve_moments, range(plan.folds + 1), Gathered(sums), chosen, X, plan, view, penalties,
        unit=f"{view} fits", seconds=2e-11 * size**3,
    ).result()  # fmt: skip
    return fits[-1], plan.join(fits[:-1], axis=1)


def _landmarks(X: Matrix, Y: Array, plan: Plan, view: str, size: int) -> tuple[Basis, Array]:
    """The basis, and its own kernel matrix."""
    # Labels' centres must not be taken from rows that will be scored as unseen.
    unjudged = Y * (plan.fold_of_row >= plan.folds)[:, None]
    rows = choose_landmarks(X, unjudged, size, plan.seed)
    basis = Basis.of(rows, view)
    return basis, basis.similarities(rows)


def _moments(rows: Array, X: Matrix, Y: Array, chosen: tuple[Basis, Array]) -> Array:
    """[Φ 1]ᵀ[Φ 1 Y], where Φ holds the kernel's values less a typical row of them, for precision."""
    basis, own = chosen
    typical, m = own.mean(axis=0), len(basis)
    moments = np.zeros((m + 1, m + 1 + Y.shape[1]))
    for part in blocks(len(rows), 4096):
        check_cancelled()
        features = np.ones((part.stop - part.start, m + 1), dtype=np.float32)
        np.subtract(basis.similarities(X[rows[part]]), typical, out=features[:, :m])
        moments[:, : m + 1] += features.T @ features
        moments[:, m + 1 :] += features.T @ Y[rows[part]].astype(np.float32)
    return moments


def _solve_moments(
    fold: int, sums: list[Array], chosen: tuple[Basis, Array], X: Matrix, plan: Plan, view: str,
    penalties: tuple[float, ...],
) -> Array | KernelExpert:  # fmt: skip
    """Held-out scores for a fold; or, for the number after the last fold, the expert fitted to all rows."""
    basis, own = chosen
    m = len(basis)
    moments = np.sum([part for group, part in enumerate(sums) if group != fold or fold == plan.folds], axis=0)
    # Single precision leaves errors in the sums, and landmarks can repeat.
    floor = 1e-6 * np.linalg.norm(moments[:m, :m]) + 1e-4
    solutions = []
    for penalty in penalties:
        system = moments[:, : m + 1].copy()
        system[:m, :m] += penalty * own + floor * np.eye(m)
        factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        solutions.append(linalg.cho_solve(factor, moments[:, m + 1 :], check_finite=False))
    intercepts = np.array([solution[m] - own.mean(axis=0) @ solution[:m] for solution in solutions])
    expert = KernelExpert(view, basis, np.hstack([solution[:m] for solution in solutions]), intercepts)
    return expert if fold == plan.folds else expert.scores_of(X[plan.split(fold)[1]])


@kernel
def _add_narrow_bell(wide: Array) -> None:
    for i in range(len(wide)):
        # Far rows are cut off, since arithmetic on denormal numbers is very slow.
        value = max(wide[i], np.float32(1e-4))
        fourth = (value * value) * (value * value)
        wide[i] = value + np.float32(0.5) * fourth * fourth


@kernel(fastmath={"contract"})
def _dense_distances(X: Array, columns: Array, manhattan: bool) -> Array:
    """Each row's sums are taken in one fixed order, whatever rows come with it."""
    d, m = columns.shape
    distances = np.zeros((len(X), m), dtype=np.float32)
    for first in range(0, d, 4):
        # Past the last feature, a row of zeros on both sides adds nothing.
        nothing = np.zeros(m if first + 4 > d else 0, dtype=np.float32)
        a = columns[first]
        b = columns[first + 1] if first + 1 < d else nothing
        c = columns[first + 2] if first + 2 < d else nothing
        e = columns[first + 3] if first + 3 < d else nothing
        for i in range(len(X)):
            out, zero = distances[i], np.float32(0)
            xa = X[i, first]
            xb = X[i, first + 1] if first + 1 < d else zero
            xc = X[i, first + 2] if first + 2 < d else zero
            xe = X[i, first + 3] if first + 3 < d else zero
            if manhattan:
                for j in range(m):
                    out[j] += (abs(a[j] - xa) + abs(b[j] - xb)) + (abs(c[j] - xc) + abs(e[j] - xe))
            else:
                for j in range(m):
                    out[j] += ((a[j] - xa) ** 2 + (b[j] - xb) ** 2) + ((c[j] - xc) ** 2 + (e[j] - xe) ** 2)
    return distances
