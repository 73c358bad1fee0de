"""Choosing the rows that stand in for all others in Nyström's approximation of a kernel."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.seeds import stream


def choose_landmarks(X: Matrix, Y: Array, count: int, seed: int) -> Matrix:
    """The centres of the commonest labels, then random rows.

    A few random rows say little about wide sparse data; the centres add the directions that matter.
    """
    positives = Y.sum(axis=0, dtype=np.int64)
    common = np.argsort(-positives, kind="stable")[: min(count // 4, np.count_nonzero(positives))]
    centres = sparse.diags_array(1 / positives[common]) @ sparse.csr_array(Y[:, common].T, dtype=float) @ X
    rows = X[np.sort(stream(seed, "landmarks").permutation(len(Y))[: count - len(common)])]
    if sparse.issparse(X):
        return sparse.csr_array(sparse.vstack([centres, rows]), dtype=X.dtype).sorted_indices()
    return np.vstack([centres, rows]).astype(X.dtype)
