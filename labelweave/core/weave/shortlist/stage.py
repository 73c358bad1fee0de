"""The first stage for many labels: a label tree, the labels' centroids, and which labels go together."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, label_counts
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.labeltree.growth import label_centroids
from labelweave.core.labeltree.products import best_columns, largest_products, products_at
from labelweave.core.labeltree.tree import LabelTree
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.weave.first_stage import FirstStageOutput
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.shortlist.cells import spread
from labelweave.core.weave.shortlist.sizes import NEAREST_LABELS

# The places of the stage's scores. The last two are given only with a shortlist.
MARGIN, NEARNESS, COMPANY, ROOT_LOSS, LOG_COUNT = range(5)
_LABELS_OF_A_FEATURE, _COMPANIONS = 160, 32
# A label with few rows says less about its companions, as if it had so many more rows without them.
_EMPTY_ROWS = 2


def unit_rows(inputs: Inputs) -> Matrix:
    """The features as the tree reads them: sparse, with rows of about unit length."""
    if inputs.is_sparse:
        return inputs.quantile_or_idf
    return sparse.csr_array(inputs.standardised / np.float32(np.sqrt(inputs.standardised.shape[1])))


def as_score(margins: Array) -> Array:
    """Margins on the scale of a regression on 0 and 1."""
    return (margins.clip(-3, 3) + 1) / 2


@stored("weave.label_statistics")
@dataclass
class LabelStatistics:
    centroids: Matrix  # d × q, with each feature's strongest labels only
    companions: Matrix  # q × q: the chance of the column's label on a row that has the row's
    counts: Array

    @classmethod
    def of(cls, X: Matrix, Y: Matrix) -> "LabelStatistics":
        rows_of_label, counts = sparse.csr_array(Y.T), label_counts(Y)
        by_feature = sparse.csr_array(label_centroids(X, rows_of_label).T)
        identity = sparse.eye_array(X.shape[1], format="csr")
        together = largest_products(rows_of_label, Y, _COMPANIONS + 1)
        given = np.repeat(np.arange(len(counts)), np.diff(together.indptr))
        together.data *= (given != together.indices) / (counts[given] + _EMPTY_ROWS)
        together.eliminate_zeros()
        return cls(largest_products(identity, by_feature, _LABELS_OF_A_FEATURE), together, counts)


@stored("weave.tree_stage")
@dataclass
class TreeStage:
    """Scores `length` labels for each row: those with the nearest centroids, and the tree's best others.

    With no `length`, the tree has one level, and every label is scored.
    """

    tree: LabelTree
    statistics: LabelStatistics
    length: int | None

    def read(self, inputs: Inputs, runner: Runner | None = None) -> FirstStageOutput:
        return self.read_with_degrees(inputs, runner)[0]

    def read_with_degrees(
        self, inputs: Inputs, runner: Runner | None = None, all_labels: bool = True
    ) -> tuple[FirstStageOutput, Array, Array]:
        """Also μ and ν for each cell that is scored.

        Half of μ is how well the row's nearness to the label's centroid fits its pseudo-class, and half how
        near it is to any centroid. ν is 1 − μ, times how much the row's other labels speak against the class.
        """
        X, statistics = unit_rows(inputs), self.statistics
        labels, losses, margins = self._search(X)
        nearness = products_at(X, statistics.centroids, labels).clip(0, 1)
        likely = np.exp(-2 * losses.clip(max=20))
        likely /= likely.sum(axis=1, keepdims=True)
        company = products_at(spread(likely, labels, len(statistics.counts)), statistics.companions, labels)
        scores = [as_score(margins), nearness, company]

        on, nearest = scores[MARGIN] >= THRESHOLD, nearness.max(axis=1, keepdims=True)
        relative = nearness / np.maximum(nearest, 1e-9)
        mu = (np.where(on, relative, 1 - relative) + np.sqrt(nearest)) / 2
        nu = (1 - mu) * np.where(on, company.max(axis=1, keepdims=True) - company, company)
        rows, unsure = np.arange(len(on)), np.abs(margins).argmin(axis=1)
        degrees = np.column_stack([mu[rows, unsure], nu[rows, unsure], mu.mean(axis=1), nearest == 0])
        if self.length is None:
            return FirstStageOutput(np.array(scores), degrees), mu, nu
        scores += [np.sqrt(losses), np.log(statistics.counts[labels] + 0.5)]
        return FirstStageOutput(np.array(scores, np.float32), degrees, labels), mu, nu

    def linear_view(self, inputs: Inputs) -> tuple[Matrix, Matrix]:
        return unit_rows(inputs), self.tree.label_weights

    def _search(self, X: Matrix) -> list[Array]:
        """Each row's labels in ascending order, with their paths' losses and their margins."""
        if self.length is None:
            q = len(self.tree.order)
            return list(self.tree.search(X, np.tile(np.arange(q, dtype=np.int32), (X.shape[0], 1)), q))
        found = self.tree.search(X, best_columns(X, self.statistics.centroids, NEAREST_LABELS), self.length)
        order = found[0].argsort(axis=1)
        return [np.take_along_axis(part, order, axis=1) for part in found]
