"""Ridge logistic regression on a few dense features, by Newton's method."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.solvers.logistic import log_losses


def newton_logistic(
    design: Array, y: Array, counts: Array, ridge: Array, start: Array,
    *, atol: float, rtol: float, shrink: float,
) -> tuple[Array, float, Array]:  # fmt: skip
    """The weights, their loss and its Hessian. `design` is features × cases, and `counts` weighs the cases.

    It stops when the squared Newton decrement is under `atol` + `rtol` × the loss. A step that raises the
    loss is divided by `shrink`.
    """

    def evaluate(weights: Array) -> tuple[Array, float]:
        log_odds = weights.astype(design.dtype) @ design
        return log_odds, float((counts * log_losses(log_odds, y)).sum(dtype=float) + ridge @ weights**2 / 2)

    weights = start
    log_odds, loss = evaluate(weights)
    for _ in range(50):
        p = 1 / (1 + np.exp(-log_odds.clip(-15, 15)))
        weighted = design * np.sqrt(counts * p * (1 - p))
        hessian = weighted @ weighted.T + np.diag(ridge)
        gradient = design @ (counts * (p - y)) + ridge * weights
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < atol + rtol * loss:
            break
        while (tried := evaluate(weights - step))[1] > loss and np.abs(step).max() > 1e-6:
            step /= shrink
        weights = weights - step
        log_odds, loss = tried
    return weights, loss, hessian
