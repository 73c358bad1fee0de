"""Choosing the rows that stand in for all others in Nyström's approximation of a kernel."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Matrix, label_counts
from labelweave.core.parallel.seeds import stream


def choose_landmarks(X: Matrix, Y: Matrix, count: int, seed: int) -> Matrix:
    """The centres of the commonest labels, then random rows.

    A few random rows say little about wide sparse data; the centres add the directions that matter.
    """
    positives = label_counts(Y)
    common = np.argsort(-positives, kind="stable")[: min(count // 4, np.count_nonzero(positives))]
    centres = sparse.diags_array(1 / positives[common]) @ sparse.csr_array(Y[:, common].T, dtype=float) @ X
    rows = X[np.sort(stream(seed, "landmarks").permutation(Y.shape[0])[: count - len(common)])]
    if sparse.issparse(X):
        return sparse.csr_array(sparse.vstack([centres, rows]), dtype=X.dtype).sorted_indices()
    return np.vstack([centres, rows]).astype(X.dtype)
