"""Solving LLSF: coordinate descent inside a block of labels, and rounds that bring blocks to one optimum."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.linear.losses import WIDEST_GRAM, ColumnLoss, Loss, Penalty
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import Handle, Runner, check_cancelled
from labelweave.core.solvers.anderson import Anderson
from labelweave.core.solvers.cholesky import Cholesky

# The fixed cost of a direct solve, in multiplications.
_CALL_WORK = 10**6
_FIRST_ROUND_TOLERANCE = 0.01
# A weight that is not in use is a candidate if its gradient is this near to the penalty.
_CANDIDATE_SHARE = 0.9
# The factor by which the KKT violation is to fall before all weights are screened again.
_GAIN_PER_SCREENING = 50


@dataclass(frozen=True)
class Problem:
    """½‖XWᵀ − Y‖² + ½·tr(Wᵀ·coupling·W) + Σ l1·|W|."""

    coupling: Array
    l1: Array
    offsets: Array  # the labels' means, or zeros with no intercept
    tol: float
    scales: Array  # each label's tolerance is `tol` times its scale
    max_iter: int


@dataclass(frozen=True)
class Solution:
    weights: Array
    violation: float  # of the KKT conditions, in units of the tolerance
    iterations: int


def solve(
    runner: Runner,
    problem: Problem,
    loss: Handle[Loss],
    Y: Matrix,
    correlations: Handle[Array],
    start: Array,
    label_blocks: list[slice],
    seconds: float,
) -> Solution:
    """Each round solves every block against the others' last weights.

    That is a proximal gradient step on the terms that cross blocks. The proximal weight is their norm,
    which is what keeps parallel rounds from diverging; momentum keeps the rounds few. The first round goes
    without it, and is often close enough.
    """
    crossing = problem.coupling.copy()
    for block in label_blocks:
        crossing[block, block] = 0
    proximal = float(np.linalg.norm(crossing, 2)) if crossing.any() else 0.0
    weights = anchor = start
    momentum = 1.0
    # Early rounds are aimed at a moving target, and need not be exact.
    slack = max(1.0, _FIRST_ROUND_TOLERANCE / problem.tol) if proximal else 1.0
    for rounds in range(1, problem.max_iter + 1):
        restraint = proximal if rounds > 1 else 0.0
        towards_last = restraint * np.eye(len(crossing)) - crossing
        pull = towards_last @ anchor
        parts = [
            runner.submit(
                "label fit", _solve_block, block, problem, loss, Y, correlations,
                weights[block], pull[block], restraint, slack,
                detail=f"labels {block.start + 1}-{block.stop}" + f" · round {rounds}" * bool(proximal),
                seconds=seconds / len(label_blocks) / rounds,
            )
            for block in label_blocks
        ]  # fmt: skip
        solved = [part.result() for part in parts]
        latest = np.vstack([part.weights for part in solved])
        inner = slack * max(part.violation for part in solved)
        if not proximal:
            return Solution(latest, inner, max(part.iterations for part in solved))
        outer = (
            float((np.abs(towards_last @ (latest - anchor)).max(axis=1) / problem.scales).max()) / problem.tol
        )
        if max(inner, outer) <= 1 or inner > slack:
            break
        slack = max(0.5, min(slack, outer) / 10)
        if rounds == 1 or np.vdot(anchor - latest, latest - weights) > 0:
            momentum = 1.0
        previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        weights, anchor = latest, latest + (previous - 1) / momentum * (latest - weights)
    return Solution(latest, max(inner, outer), rounds)


def _solve_block(
    block: slice, problem: Problem, loss: Loss, Y: Matrix, correlations: Array,
    start: Array, pull: Array, proximal: float, slack: float,
) -> Solution:  # fmt: skip
    penalty = Penalty(problem.coupling[block, block] + proximal * np.eye(len(start)), pull, problem.l1[block])
    tolerances = slack * problem.tol * problem.scales[block]
    if isinstance(loss, ColumnLoss):
        targets = dense(Y[:, block]) - problem.offsets[block]
        return _descend_by_screening(
            loss, targets, correlations[block], penalty, start, tolerances, problem.max_iter
        )
    return descend(loss, Y, correlations[block], penalty, start, tolerances, problem.max_iter)


def _descend_by_screening(
    loss: ColumnLoss, Y: Array, correlations: Array, penalty: Penalty,
    start: Array, tolerances: Array, max_iter: int,
) -> Solution:  # fmt: skip
    """Finds the few weights that violate the KKT conditions with one product, and descends on those."""
    W, sweeps, slack = np.array(start, order="C"), 0, np.inf
    while True:
        descent = (loss.descent(loss.state(W, Y, correlations)) + penalty.slope(W)).T * (loss.curvature > 0)
        violation = largest_violation(W, np.ascontiguousarray(descent), penalty.l1, tolerances)
        if violation <= 1 or sweeps >= max_iter:
            return Solution(W, violation, max(1, sweeps))
        slack = max(1.0, min(violation / _GAIN_PER_SCREENING, slack / 4))
        candidates = (W != 0) | (np.abs(descent) > _CANDIDATE_SHARE * penalty.l1[:, None])
        features = np.flatnonzero(candidates.any(axis=0))
        part = descend(
            loss.over(features, candidates.take(features, axis=1)), Y, correlations.take(features, axis=1),
            replace(penalty, pull=penalty.pull.take(features, axis=1)), W.take(features, axis=1),
            tolerances * slack, max_iter - sweeps,
        )  # fmt: skip
        W[:, features] = part.weights
        sweeps += part.iterations
        # Straight after a screening, a sweep of the candidates is as good as a sweep of all weights.
        if slack == 1 and part.iterations == 1:
            return Solution(W, part.violation, sweeps)


@kernel(fastmath=True)
def largest_violation(W: Array, descent: Array, l1: Array, tolerances: Array) -> float:
    """The largest KKT violation, in tolerances. `descent` is the smooth part's negative gradient."""
    violation = 0.0
    for c in range(len(W)):
        worst = 0.0
        for j in range(W.shape[1]):
            worst = max(worst, abs(descent[c, j] - l1[c] * np.sign(W[c, j])) - l1[c] * (W[c, j] == 0))
        violation = max(violation, worst / tolerances[c])
    return violation


def descend(
    loss: Loss,
    Y: Matrix,
    correlations: Array,
    penalty: Penalty,
    start: Array,
    tolerances: Array,
    max_iter: int,
) -> Solution:
    """Coordinate descent with Anderson extrapolation (Bertrand and Massias, AISTATS 2021).

    A sweep over all weights is followed by a few over those in use. Near-duplicate features make that
    crawl, so once a label's sweeps have cost as much as solving for its weights directly, that is done.
    """

    def objective(W: Array, state: Array) -> float:
        return loss.value(W, state, correlations) + penalty.value(W)

    W = np.array(start, order="C")
    state = loss.state(W, Y, correlations)
    sweeps, swept = 0, np.zeros(len(W))
    for cycle in count():
        if cycle % loss.cycles_per_check == 0:
            unsettled = np.arange(len(W))
        slope = penalty.slope(W)
        violations = loss.sweep(W, state, slope, penalty, unsettled, admit=True) / tolerances
        sweeps += 1
        if violations.max() <= 1 or sweeps >= max_iter:
            break
        settled, unsettled = violations <= 0.5, np.flatnonzero(violations > 0.5)

        support, anderson = np.flatnonzero(W), Anderson()
        while (guess := anderson.propose(W.flat[support])) is None and violations.max() > 1:
            check_cancelled()
            violations = (
                loss.sweep(W, state, slope, penalty, np.flatnonzero(violations > 0.5), admit=False)
                / tolerances
            )
            sweeps += 1
            swept += violations > 1
        if guess is None:
            continue
        # Weights that the descent has just set to zero stay there.
        proposal = np.zeros_like(W)
        proposal.flat[support] = guess * (np.sign(guess) == np.sign(W.flat[support]))
        proposal[settled] = W[settled]
        proposed_state = state.copy()
        proposed_state[unsettled] = loss.state(proposal, Y, correlations, unsettled)
        if objective(proposal, proposed_state) < objective(W, state):
            W, state = proposal, proposed_state

        used = np.count_nonzero(W, axis=1)
        per_sweep, per_model = loss.work(W != 0)
        due = (violations > 1) & (swept * per_sweep > per_model + used**3 / 3 + _CALL_WORK)
        due &= (used > 0) & (used <= WIDEST_GRAM)
        for label in np.flatnonzero(due).tolist():
            _solve_label(loss, state, penalty, W, label)
        if due.any():
            swept[due] = 0
            state[due] = loss.state(W, Y, correlations, due)
    return Solution(W, float(violations.max()), sweeps)


def _solve_label(loss: Loss, state: Array, penalty: Penalty, W: Array, label: int) -> None:
    """Minimises over one label's weights in use, keeping their signs."""
    features = np.flatnonzero(W[label])
    weights = W[label, features]
    hessian, descent = loss.local_model(label, features, state)
    descent += penalty.pull[label, features] - penalty.coupling[label] @ W[:, features]
    descent -= penalty.l1[label] * np.sign(weights)
    hessian[np.diag_indices_from(hessian)] = (hessian.diagonal() + penalty.coupling[label, label]) * (
        1 + 1e-8
    )
    with suppress(np.linalg.LinAlgError):
        inverse = Cholesky(hessian, overwrite=True).inverse()
        W[label, features] = _walk_to_minimum(weights, inverse @ descent, inverse)


@kernel(fastmath=True)
def _walk_to_minimum(weights: Array, step: Array, inverse: Array) -> Array:
    """Takes a Newton `step`. Each weight that reaches zero on the way stays there, and the step is redone."""
    k = len(weights)
    while True:
        length, blocking = 1.0, -1
        for j in range(k):
            if weights[j] * step[j] < 0 and -weights[j] / step[j] < length:
                length, blocking = -weights[j] / step[j], j
        for j in range(k):
            weights[j] += length * step[j] * (weights[j] != 0)
        if blocking < 0 or not inverse[blocking, blocking] > 0:
            return weights
        weights[blocking] = 0
        pivot, remaining = inverse[blocking].copy(), step[blocking]
        for i in range(k):
            share = pivot[i] / pivot[blocking]
            step[i] = (1 - length) * (step[i] - share * remaining)
            for j in range(k):
                inverse[i, j] -= share * pivot[j]
