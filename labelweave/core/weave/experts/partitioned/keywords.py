"""A linear score from counts that merge: how much likelier each feature makes each label, beyond chance.

In memory, the first stage reads every row, and corrects the network where a few words settle a label.
On partitions it sees only the sample, and these counts do that work at almost no cost.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.distances import sparse_products
from labelweave.core.stored import stored
from labelweave.core.weave.experts.network import FittedNetwork
from labelweave.core.weave.inputs.partitions import ScaledRows
from labelweave.core.weave.inputs.scaling import Inputs

_STANDARD_ERRORS, _PRIOR_ROWS = 2, 5
# Past this many pairs of a feature and a label, the rarest are forgotten.
_MOST_PAIRS = 10**7


@dataclass(frozen=True)
class Cooccurrences:
    """Counts of rows: with each feature and label (d × q), with each feature, with each label, and in all."""

    pairs: Matrix
    features: Array
    labels: Array
    rows: int

    @classmethod
    def of(cls, rows: ScaledRows) -> "Cooccurrences | None":
        """None for dense rows. An unknown cell counts as no label, which lowers all its weights alike."""
        if not sparse.issparse(X := rows.X):
            return None
        repeats = np.bincount(rows.repeats, minlength=X.shape[0]).astype(np.float32)
        present = sparse.csr_array(((X.data > 0).astype(np.float32), X.indices, X.indptr), shape=X.shape)
        by_label = sparse.csr_array(rows.Y.T * repeats, dtype=np.float32)
        pairs = _pruned(sparse.csr_array((by_label @ present).T))
        return cls(
            pairs, (repeats @ present).astype(float), by_label.sum(axis=1).astype(float), len(rows.repeats)
        )

    def __add__(self, other: "Cooccurrences") -> "Cooccurrences":
        pairs = _pruned(self.pairs + other.pairs)
        return Cooccurrences(
            pairs, self.features + other.features, self.labels + other.labels, self.rows + other.rows
        )

    def weights(self) -> Matrix:
        """d × q: the share of a feature's rows that have the label, less what chance would explain."""
        pairs = self.pairs.tocoo()
        with_feature = self.features[pairs.row]
        expected = with_feature * self.labels[pairs.col] / self.rows
        excess = pairs.data - expected - _STANDARD_ERRORS * np.sqrt(expected) - 1
        values, kept = (excess / (with_feature + _PRIOR_ROWS)).astype(np.float32), excess > 0
        return sparse.csr_array((values[kept], (pairs.row[kept], pairs.col[kept])), shape=pairs.shape)


def _pruned(pairs: Matrix) -> Matrix:
    if pairs.nnz > _MOST_PAIRS:
        pairs.data[pairs.data <= np.partition(pairs.data, -_MOST_PAIRS)[-_MOST_PAIRS]] = 0
        pairs.eliminate_zeros()
    return pairs


@stored("weave.network_and_keywords")
@dataclass
class NetworkAndKeywords:
    network: FittedNetwork
    weights: Matrix  # d × q

    def scores(self, inputs: Inputs) -> Array:
        return np.array(
            [self.network.scores(inputs)[0], sparse_products(inputs.quantile_or_idf, self.weights)]
        )
