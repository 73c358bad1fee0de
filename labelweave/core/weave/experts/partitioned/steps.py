"""The tasks of the network's passes: learning a partition in turn or side by side, and merging a round."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import without_checkpoint
from labelweave.core.solvers.logistic import log_losses
from labelweave.core.weave.experts.base import FittedExpert
from labelweave.core.weave.experts.network import Descent, FittedNetwork, Progress, with_unknown
from labelweave.core.weave.experts.partitioned.keywords import Cooccurrences, NetworkAndKeywords
from labelweave.core.weave.inputs.partitions import Batch, ScaledRows
from labelweave.core.weave.inputs.scaling import QUANTILE_OR_IDF, Inputs, Scaling

# How fast a feature's weights may be taken to settle, from at once to slowly. Each round takes the best.
_SETTLING_RATES = (1e9, 30.0, 10.0, 3.0)
Prepared = tuple[ScaledRows, Cooccurrences | None]


@dataclass(frozen=True)
class Learnt:
    """The network's progress, and the counts over the `rows` of its first epoch."""

    progress: Progress
    counts: Cooccurrences | None
    rows: int


@dataclass(frozen=True)
class Change:
    """What some partitions, each on its own, added to the same `Learnt`. Changes are summed."""

    weights: list[Array]
    squares: list[Array]
    counts: Cooccurrences | None
    rows: int
    partitions: int
    # For each feature: how many partitions have it, and the growth of the root of its squared gradients.
    met: Array
    growth: Array


def prepare(batches: Iterable[Batch], scaling: Scaling, seed: int, epoch: int) -> Prepared | None:
    rows = ScaledRows.of(batches, scaling, QUANTILE_OR_IDF, seed)
    return None if rows is None else (rows, None if epoch else Cooccurrences.of(rows))


@without_checkpoint
def learn_in_turn(
    start: Learnt | None, prepared: Prepared | None, seed: int, epoch: int, number: int
) -> Learnt | None:
    if prepared is None:
        return start
    rows, counts = prepared
    progress = _descend(
        None if start is None else start.progress, rows, stream(seed, "network", epoch, number)
    )
    if start is None:
        return Learnt(progress, counts, rows.Y.shape[0])
    if epoch:
        return Learnt(progress, start.counts, start.rows)
    return Learnt(progress, _sum(start.counts, counts), start.rows + rows.Y.shape[0])


def learn_apart(
    batches: Iterable[Batch], scaling: Scaling, start: Learnt, seed: int, number: int
) -> Change | None:
    if (prepared := prepare(batches, scaling, seed, 0)) is None:
        return None
    (rows, counts), old = prepared, start.progress
    new = _descend(old, rows, stream(seed, "network", 0, number))
    weights = [
        np.subtract(ours, theirs, out=ours) for ours, theirs in zip(_weights(new), _weights(old), strict=True)
    ]
    squares, met = (
        list(map(np.subtract, new.squares, old.squares)),
        np.asarray(weights[0].any(axis=1), np.float32),
    )
    return Change(weights, squares, counts, rows.Y.shape[0], 1, met, _growth(old.squares, new.squares))


@without_checkpoint
def add_changes(a: Change | None, b: Change | None) -> Change | None:
    if a is None or b is None:
        return a or b
    return Change(*(_sum(getattr(a, field.name), getattr(b, field.name)) for field in fields(Change)))


@without_checkpoint
def merge(start: Learnt, change: Change | None, held_out: Inputs, truth: Array) -> Learnt:
    """Averages the changes of the shared weights. Those of a feature count for more, the rarer it is.

    Weights that settle within one partition would overshoot if their changes were summed, and those of a rare
    feature would hardly move if they were averaged. A feature goes 1 − exp(−rate × growth) of its way.
    """
    if change is None:
        return start
    (inputs, *shared), (moves, *shared_moves) = _weights(start.progress), change.weights
    shared = [old + move / change.partitions for old, move in zip(shared, shared_moves, strict=True)]
    squares = _sum(start.progress.squares, change.squares)
    met, together = np.maximum(change.met, 1), _growth(start.progress.squares, squares)

    def shares(rate: float) -> Array:
        way = np.expm1(-rate * (together + 1e-9)) / np.expm1(-rate * (change.growth / met + 1e-9))
        return np.asarray(way.clip(1, met) / met, np.float32)

    X = held_out.quantile_or_idf
    # A trial reads the hidden layer's sums, which spares making its input weights.
    base, trial = X @ inputs, FittedNetwork(np.eye(inputs.shape[1], dtype=np.float32), *shared)

    def loss(share: Array) -> float:
        return _loss(trial.log_odds(base + (X @ sparse.diags_array(share)) @ moves), truth)

    merged = moves * min(map(shares, _SETTLING_RATES), key=loss)[:, None]
    merged += inputs
    progress = Progress(FittedNetwork(merged, *shared), squares, start.progress.gain)
    return Learnt(progress, _sum(start.counts, change.counts), start.rows + change.rows)


def held_out_loss(learnt: Learnt | None, held_out: Inputs, truth: Array) -> float:
    return (
        np.inf if learnt is None else _loss(learnt.progress.network.log_odds(held_out.quantile_or_idf), truth)
    )


@without_checkpoint
def as_expert(learnt: Learnt | None) -> tuple[FittedExpert | None, int]:
    if learnt is None:
        return None, 0
    network = learnt.progress.network
    return network if learnt.counts is None else NetworkAndKeywords(
        network, learnt.counts.weights()
    ), learnt.rows


def _descend(start: Progress | None, rows: ScaledRows, rng: np.random.Generator) -> Progress:
    descent = Descent(rows.X, with_unknown(rows.Y, rows.unknown), rows.repeats, rng, np.inf, start)
    descent.run_epoch()
    return descent.progress


def _weights(progress: Progress) -> list[Array]:
    return [getattr(progress.network, field.name) for field in fields(FittedNetwork)]


def _growth(before: list[Array], after: list[Array]) -> Array:
    """The last of the squares is that of the hidden layer's bias."""
    return np.asarray(np.sqrt(after[0]) - np.sqrt(before[0]))[:-1]


def _sum(a: Any, b: Any) -> Any:
    return None if a is None else list(map(np.add, a, b)) if isinstance(a, list) else a + b


def _loss(log_odds: Array, truth: Array) -> float:
    return float(np.nansum(log_losses(log_odds, truth), dtype=float))
