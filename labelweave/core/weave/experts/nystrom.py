"""Fitting a LEMLL expert on landmarks (Nyström's approximation), in time linear in the rows.

Only sums over rows are kept, so one pass serves all folds. `linear.regressors` cannot do that: it solves for
new targets in every round, and so keeps each row's kernel values.
"""

from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.runner import Gathered, check_cancelled
from labelweave.core.solvers.cholesky import Cholesky
from labelweave.core.solvers.landmarks import choose_landmarks
from labelweave.core.weave.experts.basis import Basis, FittedKernel
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

_MOST_CHUNKS = 32


def fit_on_landmarks(
    training: Training, scaling: str, kernel: str, penalties: tuple[float, ...], size: int, seconds: float
) -> tuple[FittedKernel, Array]:
    """The expert on `size` landmarks, and its out-of-fold scores. `kernel` names the tasks."""
    runner, Y, splits = training.runner, training.Y, training.splits
    X = runner.submit("LEMLL landmarks", Inputs.scaled, training.inputs, scaling, detail=f"{kernel} rows")
    chosen = runner.submit("LEMLL landmarks", _landmarks, X, Y, splits, scaling, size, detail=kernel)
    groups = np.minimum(splits.fold_of_row, splits.folds)
    chunk_rows = max(4 * size, Y.shape[0] // _MOST_CHUNKS)
    sums = []
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        chunks = [rows[part] for part in blocks(len(rows), chunk_rows)]
        cost = seconds * len(chunks[0]) / Y.shape[0]
        parts = runner.map(
            "LEMLL kernel", _moments, chunks, X, Y, chosen, unit=f"{kernel} blocks", seconds=cost
        )
        sums.append(runner.submit("LEMLL kernel", sum, parts, detail=f"{kernel} total"))
    fits: list[Any] = runner.map(
        "LEMLL", _solve_moments, range(splits.folds + 1), Gathered(sums), chosen, X, splits,
        scaling, penalties, unit=f"{kernel} fits", seconds=2e-11 * size**3,
    ).result()  # fmt: skip
    return fits[-1], splits.join(fits[:-1], axis=1)


def _landmarks(X: Matrix, Y: Matrix, splits: Splits, scaling: str, size: int) -> tuple[Basis, Array]:
    """The basis, and its own kernel matrix."""
    # Labels' centres must not be taken from rows that will be scored as unseen.
    never_held_out = sparse.diags_array(splits.fold_of_row >= splits.folds, dtype=Y.dtype).tocsr() @ Y
    rows = choose_landmarks(X, never_held_out, size, splits.seed)
    basis = Basis.of(rows, scaling)
    return basis, basis.similarities(rows)


def _moments(rows: Array, X: Matrix, Y: Matrix, chosen: tuple[Basis, Array]) -> Array:
    """[Φ 1]ᵀ[Φ 1 Y], where Φ holds the kernel's values less a typical row of them, for precision."""
    basis, own = chosen
    typical, m = own.mean(axis=0), len(basis)
    moments = np.zeros((m + 1, m + 1 + Y.shape[1]))
    for part in blocks(len(rows), 4096):
        check_cancelled()
        features = np.ones((part.stop - part.start, m + 1), dtype=np.float32)
        np.subtract(basis.similarities(X[rows[part]]), typical, out=features[:, :m])
        moments[:, : m + 1] += features.T @ features
        moments[:, m + 1 :] += (Y[rows[part]].T @ features).T
    return moments


def _solve_moments(
    fold: int, sums: list[Array], chosen: tuple[Basis, Array], X: Matrix, splits: Splits, scaling: str,
    penalties: tuple[float, ...],
) -> Array | FittedKernel:  # fmt: skip
    """Held-out scores for a fold; or, for the number after the last fold, the expert fitted to all rows."""
    basis, own = chosen
    m = len(basis)
    moments = np.sum(
        [part for group, part in enumerate(sums) if group != fold or fold == splits.folds], axis=0
    )
    # Single precision leaves errors in the sums, and landmarks can repeat.
    floor = 1e-6 * np.linalg.norm(moments[:m, :m]) + 1e-4
    solutions = []
    for penalty in penalties:
        system = moments[:, : m + 1].copy()
        system[:m, :m] += penalty * own
        system[np.diag_indices(m)] += floor
        solutions.append(Cholesky(system, overwrite=True).solve(moments[:, m + 1 :]))
    intercepts = np.array([solution[m] - own.mean(axis=0) @ solution[:m] for solution in solutions])
    expert = FittedKernel(scaling, basis, np.hstack([solution[:m] for solution in solutions]), intercepts)
    return expert if fold == splits.folds else expert.scores_of(X[splits.split(fold)[1]])
