"""Label powerset models on several labelsets, and their votes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, label_counts
from labelweave.core.ensembles.base import Ensemble
from labelweave.core.ensembles.confidence import label_confidence
from labelweave.core.ensembles.learners import FittedModels, Learner, Subproblem
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.trees.layout import read_only


@stored("Ballots")
@dataclass
class Ballots:
    """The tables that turn the class predicted by each labelset model into votes for labels.

    A class is stored as one training row that belongs to it. Masking that row's labels with the model's
    labelset gives the class's labels, so the storage does not grow with the size of a labelset.
    """

    holds: Array  # models × q, packed into bits: whether the model's labelset has the label
    repeats: Array  # how often each model votes
    voters: Array  # for each label, the number of votes that it can get
    first_class: Array  # where each model's classes start in `example`
    example: Array  # for each class, a row of `patterns`
    patterns: Matrix  # the labels of the example rows
    rates: Array  # the share of training rows with each label; None in a model that cannot order ties


class LabelsetEnsemble(Ensemble):
    """Fits a label powerset model on each labelset. A subclass chooses the labelsets.

    Attributes
    ----------
    labelsets_ : list of arrays
        The labels of each labelset, repeats included.
    ballots_ : Ballots
    """

    _takes_sparse_labels = True

    def _choose_labelsets(self, Y: Matrix, runner: Runner) -> Iterable[Array]:
        raise NotImplementedError

    def _fit(self, X: Matrix, Y: Matrix, runner: Runner) -> None:
        learner, prepared = self._prepare(X, runner)
        positives = runner.submit("index labels", list_positives, Y, seconds=2e-8 * Y.nnz)
        self.labelsets_ = [np.sort(labelset) for labelset in self._choose_labelsets(Y, runner)]
        distinct = Counter(tuple(labelset.tolist()) for labelset in self.labelsets_)
        fitted = runner.map(
            "train labelsets",
            _fit_labelset,
            list(distinct),
            learner,
            prepared,
            positives,
            unit="labelsets",
            seconds=learner.seconds(X) * np.sqrt([len(labelset) for labelset in distinct]),
        ).result()
        self.models_ = learner.join([model for model, _ in fitted])
        self.ballots_ = _ballots(distinct, [examples for _, examples in fitted], Y)

    def _vote(self, X: Matrix, runner: Runner, with_confidence: bool) -> tuple[Array, Array | None]:
        width = self.n_labels_ + len(self.ballots_.repeats)
        if not with_confidence:
            return self._by_blocks(runner, _votes, X, ballots=self.ballots_, width=width), None
        width += 0 if self._uses_trees else len(self.ballots_.example)
        both = self._by_blocks(runner, _votes_and_confidence, X, ballots=self.ballots_, width=width)
        return both[:, 0], both[:, 1]


def _votes(X: Matrix, models: FittedModels, ballots: Ballots) -> Array:
    return _vote_shares(models.winners(X), ballots)


def _votes_and_confidence(X: Matrix, models: FittedModels, ballots: Ballots) -> Array:
    """The vote shares and the confidence that orders their ties, stacked as n × 2 × q."""
    predicted = models.leaf_predictions(X)
    return np.stack([_vote_shares(predicted.winners, ballots), label_confidence(predicted, ballots)], axis=1)


def _vote_shares(winners: Array, ballots: Ballots) -> Array:
    """For each row and label, the share of the models covering that label that vote for it."""
    patterns = ballots.patterns
    tables = (ballots.holds, ballots.repeats, ballots.first_class, ballots.example)
    votes = np.zeros((len(winners), len(ballots.voters)))
    _count_votes(winners, *map(read_only, (*tables, patterns.indptr, patterns.indices)), votes)
    return votes / np.maximum(ballots.voters, 1)


def list_positives(Y: Matrix) -> Matrix:
    """`Y` as a sparse q × n matrix: the rows that carry each label."""
    by_label = (Y if sparse.issparse(Y) else sparse.csr_array(Y)).tocsc()
    ones = np.ones(len(by_label.indices), np.int32)
    return sparse.csr_array((ones, by_label.indices, by_label.indptr), shape=Y.shape[::-1])


def powerset_classes(positives: Matrix, labelset: Array) -> tuple[Array, Array]:
    """Each row's powerset class, and an example row of each. Commoner classes come first, to win ties."""
    return _group_rows(
        read_only(positives.indptr), read_only(positives.indices), labelset, positives.shape[1]
    )


def _fit_labelset(labelset: tuple[int, ...], learner: Learner, prepared: Any, positives: Matrix) -> Any:
    classes, examples = powerset_classes(positives, np.array(labelset))
    return learner.fit(prepared, Subproblem(labelset, classes, len(examples))), examples


def _ballots(distinct: Counter[tuple[int, ...]], examples: list[Array], Y: Matrix) -> Ballots:
    n, q = Y.shape
    holds, voters = np.zeros((len(distinct), q), dtype=bool), np.zeros(q, np.int64)
    for model, (labelset, repeats) in enumerate(distinct.items()):
        labels = np.array(labelset)
        holds[model, labels] = True
        voters[labels] += repeats
    rows, used = np.concatenate(examples), np.zeros(n, dtype=bool)
    used[rows] = True
    return Ballots(
        np.packbits(holds, axis=1, bitorder="little"),
        np.array(list(distinct.values())),
        voters,
        np.cumsum([0, *map(len, examples[:-1])]),
        (used.cumsum() - 1).astype(np.uint32)[rows],
        Y[used],
        label_counts(Y) / n,
    )


@kernel
def _group_rows(starts: Array, rows: Array, labelset: Array, n: int) -> tuple[Array, Array]:
    most_groups = 1
    for label in labelset:
        most_groups += starts[label + 1] - starts[label]
    group, successor = np.zeros(n, np.int64), np.zeros(most_groups, np.int64)
    n_groups = 1
    for label in labelset:
        # The rows with this label leave each group for a new one.
        first_new = n_groups
        for row in rows[starts[label] : starts[label + 1]]:
            if successor[group[row]] < first_new:
                successor[group[row]] = n_groups
                n_groups += 1
            group[row] = successor[group[row]]

    size, next_class = np.zeros(n_groups, np.int64), np.zeros(n + 2, np.int64)
    for row in range(n):
        size[group[row]] += 1
    for count in size:
        next_class[n - count + 1] += count > 0
    for rarity in range(n + 1):
        next_class[rarity + 1] += next_class[rarity]
    classes, examples = np.empty(n, np.uint32), np.empty(next_class[-1], np.uint32)
    class_of_group = successor
    class_of_group[:] = -1
    for row in range(n):
        if class_of_group[group[row]] < 0:
            rarity = n - size[group[row]]
            class_of_group[group[row]], examples[next_class[rarity]] = next_class[rarity], row
            next_class[rarity] += 1
        classes[row] = class_of_group[group[row]]
    return classes, examples


@kernel
def _count_votes(
    winners: Array,
    holds: Array,
    repeats: Array,
    first_class: Array,
    example: Array,
    starts: Array,
    labels: Array,
    votes: Array,
) -> None:
    for row in range(len(winners)):
        for model in range(len(repeats)):
            pattern = example[first_class[model] + winners[row, model]]
            for place in range(np.uint64(starts[pattern]), np.uint64(starts[pattern + 1])):
                label = np.uint32(labels[place])
                votes[row, label] += repeats[model] * (holds[model, label >> 3] >> (label & 7) & 1)
