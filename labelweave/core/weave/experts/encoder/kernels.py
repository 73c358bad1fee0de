"""Kernel ridge regression on the encoder's tokens, with exact leave-one-out scores.

The mean of a text's tokens blurs single words. So each text is also described by how closely any of its
tokens matches each of some anchor tokens: a bag of words in which synonyms count.
"""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.states import TokenStates, unit
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.ridge import DualRidge
from labelweave.core.stored import stored
from labelweave.core.weave.experts.encoder.names import NameMatcher
from labelweave.core.weave.experts.encoder.sample import Sample

_ANCHORS, _CANDIDATES, _SAME_WORD = 1024, 3072, 0.7
_PENALTY = 0.5
# Products of unit vectors on this grid are exact in single precision, in whichever order they are summed.
# The weights cancel heavily, so any rounding would make a score depend on the rows beside it.
_GRID = 2048
_ROWS_PER_BLOCK = 512


@stored("weave.encoder.anchors")
@dataclass
class Anchors:
    centre: Array  # the mean token of the training rows
    tokens: Array  # width × anchors

    @classmethod
    def of(cls, states: TokenStates, names: NameMatcher, seed: int) -> "Anchors":
        """The labels' names, and tokens of the training texts that are unlike each other."""
        order = stream(seed, "anchors").permutation(len(states.scales))[:_CANDIDATES]
        drawn = unit(states.codes[order] * states.scales[order, None] - names.centre)
        repeats = np.tril(drawn @ drawn.T > _SAME_WORD, -1).sum(axis=1)
        chosen = drawn[np.argsort(repeats, kind="stable")[:_ANCHORS]]
        named = names.words[names.words.any(axis=1)][:_ANCHORS]
        return cls(names.centre, _on_grid(np.vstack([named, chosen]).T))

    def describe(self, states: TokenStates) -> Array:
        """For each text, its mean token and then its best match with each anchor."""
        best = states.row_maxima(_on_grid(states.directions(self.centre)) @ self.tokens)
        return np.hstack([states.means(), np.maximum(best, 0) ** 2])


@stored("weave.encoder.basis")
@dataclass
class TextBasis:
    """The m rows that the kernel is taken against. It is an RBF on the means, plus linear on the matches."""

    anchors: Anchors
    origin: Array  # the rows' mean description
    means: Array  # m × width
    matches: Array  # m × anchors

    @classmethod
    def of(cls, anchors: Anchors, described: Array) -> "TextBasis":
        origin = described.mean(axis=0)
        return cls(anchors, origin, *_two_directions(described - origin, len(anchors.centre)))

    def similarities(self, described: Array) -> Array:
        means, matches = _two_directions(described - self.origin, len(self.anchors.centre))
        return np.exp(means @ self.means.T - 1) + matches @ self.matches.T


@stored("weave.encoder.kernel")
@dataclass
class KernelHead:
    basis: TextBasis
    weights: Array  # m × q, in double precision
    intercepts: Array

    def scores(self, states: TokenStates) -> Array:
        """n × q."""
        return self.basis.similarities(self.basis.anchors.describe(states)) @ self.weights + self.intercepts


def fit_kernel(
    states: TokenStates, Y: Matrix, names: NameMatcher, sample: Sample
) -> tuple[KernelHead, Array]:
    """The head, and scores for the validation rows from fits that saw neither them nor their groups."""
    rows, anchors = sample.kernel_rows, Anchors.of(states, names, sample.seed)
    described = states.by_blocks(anchors.describe, rows)
    basis = TextBasis.of(anchors, described)
    similarities = np.empty((len(rows), len(rows)), np.float32)
    for part in blocks(len(rows), _ROWS_PER_BLOCK):
        check_cancelled()
        similarities[part] = basis.similarities(described[part])
    ridge, targets = DualRidge(similarities, _PENALTY, overwrite=True), Y[rows].astype(np.float32).toarray()
    fit = ridge.solve(targets)
    head = KernelHead(basis, np.ascontiguousarray(fit.weights, float), fit.intercept.astype(float))
    if len(rows) < len(states):
        return head, states.by_blocks(head.scores, sample.validation_rows)
    groups = None if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    return head, ridge.leave_one_out(targets, fit, groups)[sample.validation_rows]


def _two_directions(described: Array, width: int) -> list[Array]:
    return [_on_grid(unit(part)) for part in np.hsplit(described, [width])]


def _on_grid(vectors: Array) -> Array:
    return np.ascontiguousarray(np.rint(vectors * _GRID) / _GRID, np.float32)
