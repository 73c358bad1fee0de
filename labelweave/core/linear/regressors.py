"""LEMLL's three ridge regressions: on the features, on the exact kernel, and on a kernel against landmarks.

`decay` is the RBF kernel's, or None for the linear kernel.
"""

import numpy as np

from labelweave.core.arrays import Array, Matrix, blocks, squared_norms
from labelweave.core.distances import inner_products, product_strips, rbf_from_products, rbf_kernel
from labelweave.core.runner import Handle, Runner
from labelweave.core.solvers.cholesky import Cholesky
from labelweave.core.solvers.ridge import DualRidge, FeatureBlock, PrimalRidge

_TASK_CELLS = 2**23
# A kernel is computed in strips that stay in the processor's cache.
_STRIP_ROWS = 64
_LEAST_UNEXPLAINED = 0.3


def similarities(X: Matrix, basis: Matrix, decay: float | None) -> Array:
    return inner_products(X, basis) if decay is None else rbf_kernel(X, basis, decay)


def linear_ridge(X: Matrix, alpha: float) -> PrimalRidge:
    return PrimalRidge([FeatureBlock.of(X)], alpha * np.eye(X.shape[1]))


def exact_ridge(products: Array, decay: float | None, alpha: float, dtype: np.dtype) -> DualRidge:
    if decay is None:
        return DualRidge(products, alpha)
    norms, upper = products.diagonal().copy(), np.zeros(products.shape, dtype)
    for rows in blocks(len(products), _STRIP_ROWS):
        columns = slice(rows.start, None)
        strip = np.ascontiguousarray(products[rows, columns])
        upper[rows, columns] = rbf_from_products(
            strip, norms[rows], norms[columns], decay, np.empty(strip.shape, dtype)
        )
    return DualRidge(upper, alpha, overwrite=True)


def landmark_ridge(
    runner: Runner, X: Matrix, landmarks: Matrix, decay: float | None, alpha: float, dtype: np.dtype
) -> tuple[Handle[PrimalRidge], Handle[Array]]:
    """The regression, and the origin from which its features are measured.

    Kernel values share a large constant, which would take up most of the digits in their products.
    """
    side = landmarks.shape[0]
    rows = blocks(X.shape[0], _TASK_CELLS // side)
    among = runner.submit(
        "landmark kernel", similarities, landmarks, landmarks, decay, seconds=1e-8 * side**2
    )
    origin = runner.submit("kernel origin", _origin, among, dtype)
    seconds = rows[0].stop * side * (1e-8 + 1e-11 * side)
    parts = runner.map(
        "kernel", _kernel_block, rows, X, landmarks, origin, decay, unit="rows", seconds=seconds
    )
    return runner.submit("factorise", _nystrom_ridge, parts, among, alpha, seconds=2e-11 * side**3), origin


def _origin(among_landmarks: Array, coarsest: np.dtype) -> Array:
    """Mean kernel values, in the precision that the regression needs.

    That is double precision where the landmarks are nearly dependent, as they are in few dimensions.
    """
    means = among_landmarks.mean(axis=0)
    if coarsest == means.dtype:
        return means
    shifted = among_landmarks.astype(coarsest)
    shifted[np.diag_indices_from(shifted)] += 0.01
    unexplained = Cholesky(shifted, overwrite=True).diagonal() ** 2
    return means.astype(coarsest) if np.median(unexplained) > _LEAST_UNEXPLAINED else means


def _kernel_block(
    rows: slice, X: Matrix, landmarks: Matrix, origin: Array, decay: float | None
) -> FeatureBlock:
    X = X[rows]
    features = np.empty((X.shape[0], landmarks.shape[0]), origin.dtype)
    norms, landmark_norms = squared_norms(X), squared_norms(landmarks)
    for strip, values in product_strips(X, landmarks):
        if decay is not None:
            values = rbf_from_products(values, norms[strip], landmark_norms, decay, out=features[strip])
        np.subtract(values, origin, out=features[strip])
    return FeatureBlock.of(features)


def _nystrom_ridge(parts: list[FeatureBlock], among_landmarks: Array, alpha: float) -> PrimalRidge:
    return PrimalRidge(parts, alpha * among_landmarks)
