"""The network, trained by passes over partitions.

Its first million steps are taken one after another, as in memory, while other workers make the features.
From there on, the partitions of a round are learnt side by side, each from the same weights, and their
changes are merged. Merging loses little once a round is small beside all that came before it, so rounds grow
with the rows done. Nothing here depends on the number of workers.
"""

from collections.abc import Iterator

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Handle, Ready, Runner
from labelweave.core.weave.experts.base import FittedExpert
from labelweave.core.weave.experts.network import MOST_STEPS, most_epochs
from labelweave.core.weave.experts.partitioned import steps
from labelweave.core.weave.experts.partitioned.base import PartitionedExpert, as_if_whole
from labelweave.core.weave.experts.partitioned.steps import Change, Learnt, Prepared
from labelweave.core.weave.inputs.partitions import Partitions
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.training import Training

_SECONDS_PER_VALUE = 2e-7
_ROUND_SHARE, _WIDEST_ROUND = 1 / 3, 128
# For several epochs, features are made only once if they have at most this many values.
_MOST_KEPT_VALUES = 80e6
# After this many partitions, the weights pass through the job's process, where no worker's death loses them.
MOST_PARTITIONS_AT_RISK = 32


class PartitionedNetwork(PartitionedExpert):
    def cost(self, training: Training) -> float:
        """Making the features is most of the work. The outline counts each cost twice."""
        return super().cost(training) + _SECONDS_PER_VALUE * as_if_whole(training).shape.values / 2

    def learn(
        self, training: Training, partitions: Partitions, held_out: Handle[Inputs]
    ) -> tuple[FittedExpert | None, int]:
        runner, truth = training.runner, training.validation_truth
        passes, lowest = _Passes(training, partitions), np.inf
        best = passes.learnt
        for epoch in range(most_epochs(partitions.rows)):
            passes.run_epoch(epoch, held_out, truth)
            loss = runner.submit("network", steps.held_out_loss, passes.learnt, held_out, truth).result()
            if loss >= lowest:
                break
            best, lowest = passes.learnt, loss
        return runner.submit("network", steps.as_expert, best, detail="result", seconds=0.5).result()


class _Passes:
    """Starts the tasks of the passes. What is `learnt` stays on the workers."""

    def __init__(self, training: Training, partitions: Partitions) -> None:
        self._runner, self._scaling, self._seed = training.runner, training.scaling, training.splits.seed
        self._partitions = partitions
        values_per_row = training.shape.values / training.shape.rows
        self._seconds = [_SECONDS_PER_VALUE * values_per_row * size for size in partitions.sizes]
        self._has_epochs = most_epochs(partitions.rows) > 1
        self._keeps_features = self._has_epochs and values_per_row * partitions.rows <= _MOST_KEPT_VALUES
        self._features: dict[int, Handle[Prepared | None]] = {}
        self._at_risk = 0
        self.learnt: Handle[Learnt | None] = Ready(None)

    def run_epoch(self, epoch: int, held_out: Handle[Inputs], truth: Array) -> None:
        runner, sizes = self._runner, self._partitions.sizes
        order = stream(self._seed, "partitions", epoch).permutation(len(sizes)).tolist()
        in_turn, *rounds = [order] if self._has_epochs else plan_rounds(order, sizes)
        prepared = runner.paced(self._prepare(number, epoch) for number in in_turn)
        for number, rows in zip(in_turn, prepared, strict=True):
            before = self.learnt
            self.learnt = runner.submit(
                "network", steps.learn_in_turn, before, rows, self._seed, epoch, number,
                detail=f"epoch {epoch + 1}, partition {number + 1}", seconds=self._seconds[number] / 5,
            )  # fmt: skip
            before.wait()
            self._secure(1)
        for numbers in rounds:
            change = _sum_in_pairs(runner, runner.paced(map(self._learn_apart, numbers)))
            arguments = self.learnt, change, held_out, truth
            self.learnt = runner.submit("network", steps.merge, *arguments, detail="merge", seconds=0.3)
            self._secure(len(numbers))

    def _prepare(self, number: int, epoch: int) -> Handle[Prepared | None]:
        rows = self._features.get(number) or self._partitions.submit(
            self._runner, "features", steps.prepare, number, self._scaling, self._seed, epoch,
            seconds=self._seconds[number],
        )  # fmt: skip
        if self._keeps_features:
            self._features[number] = rows
        return rows

    def _learn_apart(self, number: int) -> Handle[Change | None]:
        arguments = self._scaling, self.learnt, self._seed, number
        return self._partitions.submit(
            self._runner, "network", steps.learn_apart, number, *arguments, seconds=self._seconds[number]
        )

    def _secure(self, partitions_done: int) -> None:
        self._at_risk += partitions_done
        if self._at_risk >= MOST_PARTITIONS_AT_RISK:
            self.learnt, self._at_risk = Ready(self.learnt.result()), 0


def plan_rounds(order: list[int], sizes: list[int]) -> list[list[int]]:
    """The partitions that are learnt in turn, and then those of each round."""
    rounds: list[list[int]] = [[]]
    done, room = 0, float(MOST_STEPS)
    for number in order:
        is_full = room < sizes[number] / 2 or (len(rounds) > 1 and len(rounds[-1]) == _WIDEST_ROUND)
        if is_full and rounds[-1]:
            rounds.append([])
            room = _ROUND_SHARE * done
        rounds[-1].append(number)
        done, room = done + sizes[number], room - sizes[number]
    return rounds


def _sum_in_pairs(runner: Runner, changes: Iterator[Handle[Change | None]]) -> Handle[Change | None]:
    """A binary tree of sums, each started as soon as it can be, so that few changes are in memory at once."""
    waiting: list[Handle[Change | None]] = []

    def add_last_two() -> None:
        waiting[-2:] = [runner.submit("network", steps.add_changes, *waiting[-2:], detail="sum", seconds=0.1)]

    for count, change in enumerate(changes, 1):
        waiting.append(change)
        while len(waiting) > count.bit_count():
            add_last_two()
    while len(waiting) > 1:
        add_last_two()
    return waiting[0]
