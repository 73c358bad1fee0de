"""Solving LLSF: coordinate descent inside a block of labels, and rounds that bring blocks to one optimum."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.linear.anderson import Anderson
from labelweave.core.linear.losses import ColumnLoss, Loss, Penalty
from labelweave.core.runner import Handle, Runner, check_cancelled


@dataclass(frozen=True)
class Problem:
    """½‖XWᵀ − Y‖² + ½·tr(Wᵀ·coupling·W) + Σ l1·|W|, to be solved until no gradient is off by `tolerance`."""

    coupling: Array
    l1: Array
    offsets: Array  # the labels' means, or zeros with no intercept
    tolerance: float
    max_iter: int


@dataclass(frozen=True)
class Solution:
    weights: Array
    breach: float
    iterations: int


def solve(
    runner: Runner,
    problem: Problem,
    loss: Handle[Loss],
    Y: Array,
    correlations: Handle[Array],
    start: Array,
    label_blocks: list[slice],
    seconds: float,
) -> Solution:
    """Each round solves every block against the others' last weights.

    That is a proximal gradient step on the terms that cross blocks. The proximal weight is their norm,
    which is what keeps parallel rounds from diverging; momentum keeps the rounds few.
    """
    crossing = problem.coupling.copy()
    for block in label_blocks:
        crossing[block, block] = 0
    proximal = float(np.linalg.norm(crossing, 2)) if crossing.any() else 0.0
    towards_last = proximal * np.eye(len(crossing)) - crossing
    weights = anchor = start
    momentum = 1.0
    # Early rounds are aimed at a moving target, and need not be exact.
    tolerance = problem.tolerance * (100 if proximal else 1)
    for rounds in range(1, problem.max_iter + 1):
        pull = towards_last @ anchor
        parts = [
            runner.submit(
                "label fit", _solve_block, block, problem, loss, Y, correlations,
                weights[block], pull[block], proximal, tolerance,
                detail=f"labels {block.start + 1}-{block.stop}" + f" · round {rounds}" * bool(proximal),
                seconds=seconds / len(label_blocks) / rounds,
            )
            for block in label_blocks
        ]  # fmt: skip
        solved = [part.result() for part in parts]
        latest = np.vstack([part.weights for part in solved])
        inner = max(part.breach for part in solved)
        if not proximal:
            return Solution(latest, inner, max(part.iterations for part in solved))
        outer = float(np.abs(towards_last @ (latest - anchor)).max())
        if max(inner, outer) <= problem.tolerance or inner > tolerance:
            break
        tolerance = max(problem.tolerance / 2, min(tolerance, outer) / 10)
        if np.vdot(anchor - latest, latest - weights) > 0:
            momentum = 1.0
        previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        weights, anchor = latest, latest + (previous - 1) / momentum * (latest - weights)
    return Solution(latest, max(inner, outer), rounds)


def _solve_block(
    block: slice, problem: Problem, loss: Loss, Y: Array, correlations: Array,
    start: Array, pull: Array, proximal: float, tolerance: float,
) -> Solution:  # fmt: skip
    penalty = Penalty(problem.coupling[block, block] + proximal * np.eye(len(start)), pull, problem.l1[block])
    targets = Y[:, block] - problem.offsets[block] if isinstance(loss, ColumnLoss) else Y
    return descend(loss, targets, correlations[block], penalty, start, tolerance, problem.max_iter)


def descend(
    loss: Loss, Y: Array, correlations: Array, penalty: Penalty, start: Array, tolerance: float, max_iter: int
) -> Solution:
    """Coordinate descent with Anderson extrapolation (Bertrand and Massias, AISTATS 2021)."""

    def objective(W: Array, state: Array) -> float:
        return loss.value(W, state, correlations) + penalty.value(W)

    def penalty_slope(W: Array) -> Array:
        return np.ascontiguousarray((penalty.pull - penalty.coupling @ W).T)

    W = np.array(start, order="C")
    state, slope = loss.state(W, Y, correlations), penalty_slope(W)
    anderson = Anderson()
    everything = True
    for sweeps in range(1, max_iter + 1):
        check_cancelled()
        breach = loss.sweep(W, state, slope, penalty, everything)
        if breach <= tolerance and everything:
            break
        proposal = anderson.propose(W)
        everything = breach <= tolerance or proposal is not None or sweeps < 3
        if proposal is not None:
            # Weights that the descent has just set to zero stay there.
            proposal *= np.sign(proposal) == np.sign(W)
            proposed_state = loss.state(proposal, Y, correlations)
            if objective(proposal, proposed_state) < objective(W, state):
                W, state, slope = proposal, proposed_state, penalty_slope(proposal)
    return Solution(W, breach, sweeps)
