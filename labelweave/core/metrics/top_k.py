"""Precision and nDCG of each row's k best labels, plain and propensity-scored.

The propensity-scored forms (Jain, Prabhu and Varma, KDD 2016) count a rare label for more than a common one.
They are divided by the best value that any ranking could reach, so they too lie between 0 and 1.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import top_labels, values_at
from labelweave.core.metrics.inputs import truth_and_scores
from labelweave.core.validation import check_sparse_labels

USUAL_K = (1, 3, 5)
TOP_K_METRICS = tuple(
    f"{scored}{kind}_at_{k}" for scored in ("", "ps_") for kind in ("precision", "ndcg") for k in USUAL_K
)


def inverse_propensities(label_counts: Any, n_rows: int, A: float = 0.55, B: float = 1.5) -> Array:
    """The weight of each label, from how many of the `n_rows` training rows have it."""
    C = max(np.log(max(n_rows, 1)) - 1, 0) * (B + 1) ** A
    return 1 + C * (np.asarray(label_counts, dtype=float) + B) ** -A


def precision_at_k(Y: Any, scores: Any, k: int, weights: Any = None) -> float:
    """The share of true labels among each row's k best. `weights` make it propensity-scored."""
    return top_k_metrics(Y, scores, weights, [k])[f"{'' if weights is None else 'ps_'}precision_at_{k}"]


def ndcg_at_k(Y: Any, scores: Any, k: int, weights: Any = None) -> float:
    """The discounted gain of each row's k best, over the ideal. `weights` make it propensity-scored."""
    return top_k_metrics(Y, scores, weights, [k])[f"{'' if weights is None else 'ps_'}ndcg_at_{k}"]


def top_k_metrics(Y: Any, scores: Any, weights: Any = None, ks: Sequence[int] = USUAL_K) -> dict[str, float]:
    """`precision_at_K` and `ndcg_at_K`; and with `weights` from `inverse_propensities`, their `ps_` forms."""
    if not all(isinstance(k, Integral) and k >= 1 for k in ks):
        raise UserError(f"k is a whole number of labels, 1 or more, not {min(ks)!r}.")
    Y, scores, _ = truth_and_scores(Y, scores)
    Y = check_sparse_labels(Y, Y.shape[0])
    sizes = np.diff(Y.indptr)
    top, tagged = top_labels(scores, max(ks)), int(np.count_nonzero(sizes))
    hits = np.zeros(top.labels.shape)
    hits[top.listed] = values_at(Y, top.listed.nonzero()[0], top.labels[top.listed])
    found = {f"precision_at_{k}": _ratio(hits[:, :k].sum(), k * tagged) for k in ks}
    found |= {f"ndcg_at_{k}": _ratio(_ndcg_sum(hits, sizes, k), tagged) for k in ks}
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        gains, best = hits * _checked(weights, Y)[top.labels], _best_gains(Y, weights, max(ks))
        found |= {f"ps_precision_at_{k}": _ratio(gains[:, :k].sum(), best[:, :k].sum()) for k in ks}
        found |= {
            f"ps_ndcg_at_{k}": _ratio(_ndcg_sum(gains, sizes, k), _ndcg_sum(best, sizes, k)) for k in ks
        }
    return found


def _checked(weights: Array, Y: Matrix) -> Array:
    if weights.shape != (Y.shape[1],) or not (np.isfinite(weights) & (weights > 0)).all():
        raise UserError(f"The weights must be {Y.shape[1]:,} numbers above 0, one for each label.")
    return weights


def _best_gains(Y: Matrix, weights: Array, k: int) -> Array:
    """The weights of each row's true labels, largest first."""
    return top_labels(sparse.csr_array((weights[Y.indices], Y.indices, Y.indptr), shape=Y.shape), k).scores


def _ndcg_sum(gains: Array, sizes: Array, k: int) -> float:
    """The sum over the rows of their discounted gains, each over that of a perfect unweighted ranking."""
    discounts = 1 / np.log2(np.arange(2, k + 2))
    ideal = np.cumsum(discounts)[np.clip(sizes, 1, k) - 1]
    return float((gains[:, :k] @ discounts[: gains.shape[1]] / ideal).sum())


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
