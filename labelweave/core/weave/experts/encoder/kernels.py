"""Kernel ridge regression on the pooled tokens and the n-grams together, with exact leave-one-out scores."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.solvers.ridge import DualRidge
from labelweave.core.stored import stored
from labelweave.core.weave.experts.encoder.base import EncodedRows, unit

_PENALTY = 0.5


@stored("weave.encoder.kernels")
@dataclass
class KernelHead:
    centres: Array  # 2 × width
    basis: Array  # 2 × m × width
    weights: Array  # m × q
    intercepts: Array

    def similarities(self, rows: EncodedRows) -> Array:
        mean, most = unit(rows.pooled - self.centres[:, None]).astype(float) @ self.basis.swapaxes(1, 2)
        return np.exp(mean - 1) + most

    def scores(self, rows: EncodedRows) -> Array:
        return (self.similarities(rows) @ self.weights + self.intercepts)[None]


def fit_kernels(rows: EncodedRows, Y: Matrix, groups: Array | None) -> tuple[KernelHead, Array]:
    centres = rows.pooled.mean(axis=1)
    head = KernelHead(centres, unit(rows.pooled - centres[:, None]), np.empty(0), np.empty(0))
    ridge = DualRidge(head.similarities(rows).astype(np.float32), _PENALTY, overwrite=True)
    targets = Y.astype(np.float32).toarray()
    fit = ridge.solve(targets)
    head.weights, head.intercepts = fit.weights, fit.intercept
    return head, ridge.leave_one_out(targets, fit, groups)[None]
