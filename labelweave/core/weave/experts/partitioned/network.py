"""The network, trained by passes over partitions.

Its first million steps are taken one after another, as in memory, while other workers make the features.
From there on, the partitions of a round are learnt side by side, each from the same weights, and their
changes are merged. Merging loses little once a round is small beside all that came before it, so rounds grow
with the rows done. Nothing here depends on the number of workers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Handle, Ready, Runner, without_checkpoint
from labelweave.core.solvers.logistic import log_losses
from labelweave.core.weave.experts.network import (
    MOST_STEPS,
    Descent,
    FittedNetwork,
    Progress,
    most_epochs,
    with_unknown,
)
from labelweave.core.weave.experts.partitioned.base import PartitionedExpert
from labelweave.core.weave.partitions import Batch, Partitions, ScaledRows
from labelweave.core.weave.scaling import QUANTILE_OR_IDF, Inputs, Scaling
from labelweave.core.weave.training import Training

_ROUND_SHARE, _WIDEST_ROUND = 1 / 3, 128
# How fast a feature's weights may be taken to settle, from at once to slowly. Each round takes the best.
_SETTLING_RATES = (1e9, 30.0, 10.0, 3.0)
# For several epochs, features are made only once if they have at most this many values.
_MOST_KEPT_VALUES = 80e6
# After this many partitions, the weights pass through the job's process, where no worker's death loses them.
_MOST_PARTITIONS_AT_RISK = 32


class PartitionedNetwork(PartitionedExpert):
    def learn(
        self, training: Training, partitions: Partitions, held_out: Handle[Inputs]
    ) -> tuple[FittedNetwork | None, int]:
        passes, lowest = _Passes(training, partitions, held_out), np.inf
        progress = best = passes.progress
        for epoch in range(most_epochs(partitions.rows)):
            progress = passes.run_epoch(epoch)
            loss, rows = training.runner.submit("network", _judge, progress, held_out, passes.truth).result()
            if loss >= lowest:
                break
            best, lowest = progress, loss
        found = best.result()
        return None if found is None else found.network, rows // (epoch + 1)


class _Passes:
    """Starts the tasks of the passes. The weights stay on the workers."""

    def __init__(self, training: Training, partitions: Partitions, held_out: Handle[Inputs]) -> None:
        self._runner, self._scaling, self._seed = training.runner, training.scaling, training.splits.seed
        self._partitions, self._held_out, self.truth = partitions, held_out, training.validation_truth
        values_per_row = training.shape.values / training.shape.rows
        self._seconds = [2e-7 * values_per_row * size for size in partitions.sizes]
        self._has_epochs = most_epochs(partitions.rows) > 1
        self._keeps_features = self._has_epochs and values_per_row * partitions.rows <= _MOST_KEPT_VALUES
        self._features: dict[int, Handle[ScaledRows | None]] = {}
        self._at_risk = 0
        self.progress: Handle[Progress | None] = Ready(None)

    def run_epoch(self, epoch: int) -> Handle[Progress | None]:
        sizes = self._partitions.sizes
        order = stream(self._seed, "partitions", epoch).permutation(len(sizes)).tolist()
        in_turn, *rounds = [order] if self._has_epochs else plan_rounds(order, sizes)
        for number, rows in zip(in_turn, self._runner.paced(map(self._scaled, in_turn)), strict=True):
            before, detail = self.progress, f"epoch {epoch + 1}, partition {number + 1}"
            self.progress = self._runner.submit(
                "network", _descend, before, rows, (self._seed, epoch, number),
                detail=detail, seconds=self._seconds[number] / 5,
            )  # fmt: skip
            before.wait()
            self._secure(1)
        for numbers in rounds:
            change = _sum_in_pairs(self._runner, self._runner.paced(map(self._change, numbers)))
            self.progress = self._runner.submit(
                "network",
                _merge,
                self.progress,
                change,
                self._held_out,
                self.truth,
                detail="merge",
                seconds=0.3,
            )
            self._secure(len(numbers))
        return self.progress

    def _scaled(self, number: int) -> Handle[ScaledRows | None]:
        rows = self._features.get(number) or self._partitions.submit(
            self._runner, "features", ScaledRows.of, number, self._scaling, QUANTILE_OR_IDF, self._seed,
            seconds=self._seconds[number],
        )  # fmt: skip
        if self._keeps_features:
            self._features[number] = rows
        return rows

    def _change(self, number: int) -> Handle["_Change | None"]:
        arguments = self._scaling, self.progress, (self._seed, 0, number)
        return self._partitions.submit(
            self._runner, "network", _change_from, number, *arguments, seconds=self._seconds[number]
        )

    def _secure(self, partitions_done: int) -> None:
        self._at_risk += partitions_done
        if self._at_risk >= _MOST_PARTITIONS_AT_RISK:
            self.progress, self._at_risk = Ready(self.progress.result()), 0


def plan_rounds(order: list[int], sizes: list[int]) -> list[list[int]]:
    """The partitions that are learnt in turn, and then those of each round."""
    rounds: list[list[int]] = [[]]
    done, room = 0, float(MOST_STEPS)
    for number in order:
        if (room < sizes[number] / 2 and rounds[-1]) or (
            len(rounds) > 1 and len(rounds[-1]) == _WIDEST_ROUND
        ):
            rounds.append([])
            room = _ROUND_SHARE * done
        rounds[-1].append(number)
        done, room = done + sizes[number], room - sizes[number]
    return rounds


@dataclass(frozen=True)
class _Change:
    """What some partitions, each on its own, added to the same `Progress`. Changes are summed."""

    weights: list[Array]
    squares: list[Array]
    rows: int
    partitions: int
    # For each feature: how many partitions have it, and the growth of the root of its squared gradients.
    met: Array
    growth: Array


@without_checkpoint
def _descend(
    progress: Progress | None, rows: ScaledRows | None, identity: tuple[int, ...]
) -> Progress | None:
    if rows is None:
        return progress
    rng = stream(identity[0], "network", *identity[1:])
    descent = Descent(rows.X, with_unknown(rows.Y, rows.unknown), rows.repeats, rng, np.inf, progress)
    descent.run_epoch()
    return replace(descent.progress, rows=rows.Y.shape[0] + (progress.rows if progress else 0))


def _change_from(
    batches: Iterable[Batch], scaling: Scaling, start: Progress, identity: tuple[int, ...]
) -> _Change | None:
    rows = ScaledRows.of(batches, scaling, QUANTILE_OR_IDF, identity[0])
    if rows is None:
        return None
    end = _descend(start, rows, identity)
    assert end is not None
    growth = (np.sqrt(end.squares[0]) - np.sqrt(start.squares[0]))[:-1]
    weights = [
        np.subtract(new, old, out=new) for new, old in zip(_weights(end), _weights(start), strict=True)
    ]
    squares = [new - old for new, old in zip(end.squares, start.squares, strict=True)]
    return _Change(
        weights, squares, end.rows - start.rows, 1, np.asarray(weights[0].any(axis=1), np.float32), growth
    )


def _weights(progress: Progress) -> list[Array]:
    return [getattr(progress.network, field.name) for field in fields(FittedNetwork)]


def _sum_in_pairs(runner: Runner, changes: Iterator[Handle[_Change | None]]) -> Handle[_Change | None]:
    """A binary tree of sums, each started as soon as it can be, so that few changes are in memory at once."""
    waiting: list[Handle[_Change | None]] = []

    def add_last_two() -> None:
        waiting[-2:] = [runner.submit("network", _add, *waiting[-2:], detail="sum", seconds=0.05)]

    for count, change in enumerate(changes, 1):
        waiting.append(change)
        while len(waiting) > count.bit_count():
            add_last_two()
    while len(waiting) > 1:
        add_last_two()
    return waiting[0]


@without_checkpoint
def _add(a: _Change | None, b: _Change | None) -> _Change | None:
    if a is None or b is None:
        return a or b
    weights, squares = (list(map(np.add, *pair)) for pair in ((a.weights, b.weights), (a.squares, b.squares)))
    return _Change(
        weights, squares, a.rows + b.rows, a.partitions + b.partitions, a.met + b.met, a.growth + b.growth
    )


@without_checkpoint
def _merge(start: Progress, change: _Change | None, held_out: Inputs, truth: Array) -> Progress:
    """Averages the changes of the shared weights. Those of a feature count for more, the rarer it is.

    Weights that settle within one partition would overshoot if their changes were summed, and those of a rare
    feature would hardly move if they were averaged. A feature goes 1 − exp(−rate × growth) of its way.
    """
    if change is None:
        return start
    (inputs, *shared), (moves, *shared_moves) = _weights(start), change.weights
    shared = [old + move / change.partitions for old, move in zip(shared, shared_moves, strict=True)]
    squares = [old + more for old, more in zip(start.squares, change.squares, strict=True)]
    met, together = np.maximum(change.met, 1), (np.sqrt(squares[0]) - np.sqrt(start.squares[0]))[:-1]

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
    return Progress(FittedNetwork(merged, *shared), squares, start.gain, start.rows + change.rows)


def _judge(progress: Progress | None, held_out: Inputs, truth: Array) -> tuple[float, int]:
    """The held-out loss, and the rows learnt so far."""
    if progress is None:
        return np.inf, 0
    return _loss(progress.network.log_odds(held_out.quantile_or_idf), truth), progress.rows


def _loss(log_odds: Matrix, truth: Array) -> float:
    return float(np.nansum(log_losses(log_odds, truth), dtype=float))
