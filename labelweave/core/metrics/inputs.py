"""Checks the true labels, and the labels or scores compared with them, and gives both one form."""

from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Matrix, dense
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import as_floats, cell_rows, cell_values, keep_cells, values_at
from labelweave.core.validation import check_labels, check_sparse_labels, split_sparse_unknown, split_unknown


def truth_and_labels(Y: Any, labels: Any) -> tuple[Matrix, Matrix, Matrix | None]:
    """True labels, predicted labels and any unknown cells. All are sparse if the predicted labels are."""
    check = check_sparse_labels if sparse.issparse(labels) else check_labels
    Y, unknown = _truth_like(Y, labels)
    labels = _shaped_like(Y, check(labels, np.shape(labels)[0]), "predicted labels")
    return Y, _without(labels, unknown, 0), unknown


def truth_and_scores(Y: Any, scores: Any) -> tuple[Matrix, Matrix, Matrix | None]:
    """True labels, scores and any unknown cells. All are sparse if the scores are.

    An unknown cell ranks below all others: it is not stored, or it alone is -∞.
    """
    Y, unknown = _truth_like(Y, scores)
    scores = _shaped_like(
        Y, _sorted_csr(scores) if sparse.issparse(scores) else as_floats(dense(scores)), "scores"
    )
    if np.isnan(cell_values(scores).min(initial=0)):
        raise UserError(f"The scores of row {(scores != scores).nonzero()[0][0] + 1} include NaN.")
    if unknown is not None and not sparse.issparse(scores):
        scores = np.maximum(scores, np.finfo(scores.dtype).min)
    return Y, _without(scores, unknown, -np.inf), unknown


def _truth_like(Y: Any, other: Any) -> tuple[Matrix, Matrix | None]:
    if sparse.issparse(other):
        return split_sparse_unknown(Y)
    Y, unknown = split_unknown(Y)
    return check_labels(Y, np.shape(Y)[0]), unknown


def _sorted_csr(scores: Any) -> Matrix:
    if not isinstance(scores, sparse.csr_array) or not scores.has_canonical_format:
        scores = sparse.csr_array(scores, copy=True)
        scores.sum_duplicates()
    return scores


def _shaped_like(Y: Matrix, other: Matrix, name: str) -> Matrix:
    other = other[:, None] if other.ndim == 1 else other
    if other.shape != Y.shape:
        raise UserError(f"The true labels have shape {Y.shape}, but the {name} have shape {other.shape}.")
    return other


def _without(M: Matrix, unknown: Matrix | None, fill: float) -> Matrix:
    if unknown is None:
        return M
    if sparse.issparse(M):
        return keep_cells(M, ~values_at(unknown, cell_rows(M), M.indices))
    return np.ascontiguousarray(np.where(unknown, M.dtype.type(fill), M))
