"""A fitted label tree: a linear machine at each node, and the labels at the bottom."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.labeltree.clustering import cluster_starts
from labelweave.core.labeltree.products import parts
from labelweave.core.labeltree.search import descend
from labelweave.core.stored import derived, stored

_BEAM = 10


@stored("labeltree.level")
@dataclass(eq=False)
class Level:
    """The nodes at one depth. They are divided evenly, in order, among those of the level above."""

    weights: Matrix  # d × nodes, with sorted indices
    intercepts: Array

    def __len__(self) -> int:
        return len(self.intercepts)


@stored("labeltree")
@dataclass(eq=False)
class LabelTree:
    levels: list[Level]
    # The label of each node of the last level.
    order: Array

    @derived
    def _places(self) -> Array:
        """The node of each label, and then −1 for the label −1."""
        return np.append(np.argsort(self.order), -1).astype(np.int32)

    @derived
    def label_weights(self) -> Matrix:
        """q × d: the weights of each label's own machine."""
        return sparse.csr_array(self.levels[-1].weights.T)[self._places[:-1]]

    def search(self, X: Matrix, forced: Array, count: int) -> tuple[Array, Array, Array]:
        """`count` labels for each row, with the losses of their paths and their own margins.

        A row's `forced` labels come first, in their order, and −1 among them is passed over.
        """
        n, rows = X.shape[0], parts(X)
        nodes, losses, above = np.zeros((n, 1), np.int32), np.zeros((n, 1), np.float32), 1
        # The beam must have room for twice the labels that are asked for.
        beam = max(_BEAM, -(-2 * count * len(self.levels[-2]) // len(self.order))) if self.levels[1:] else 1
        for level in self.levels:
            is_last = level is self.levels[-1]
            by_node = nodes.argsort(axis=1)
            nodes, losses, margins = descend(
                *rows, *parts(level.weights), level.intercepts, cluster_starts(len(level), above),
                np.take_along_axis(nodes, by_node, 1), np.take_along_axis(losses, by_node, 1),
                self._places[forced] if is_last else np.empty((n, 0), np.int32),
                count if is_last else min(beam, len(level)),
            )  # fmt: skip
            above = len(level)
        return self.order[nodes], losses, margins
