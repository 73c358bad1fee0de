"""Scores as output: each row's best labels, and all its scores in a form that suits their number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Matrix, dense
from labelweave.core.label_matrices import top_labels

# A model that shortlists among more labels than this writes only the shortlist's scores.
MOST_SCORE_COLUMNS = 4000
SHORTLIST_COLUMNS = "scored_labels", "scores"
TOP_COLUMNS = "top_labels", "top_scores"


def score_columns(scores: Matrix, names: Sequence[str]) -> dict[str, pa.Array]:
    """A column `score_NAME` for each label; or, with very many, the shortlists as two columns of lists."""
    if _only_shortlist(scores):
        return dict(zip(SHORTLIST_COLUMNS, top_columns(scores, names, len(names)), strict=True))
    by_label = np.ascontiguousarray(dense(scores).T, dtype=float)
    return {f"score_{name}": pa.array(values) for name, values in zip(names, by_label, strict=True)}


def score_dicts(scores: Matrix, names: Sequence[str]) -> list[dict[str, float]]:
    """For each row, the scores that `score_columns` would write, by name."""
    if _only_shortlist(scores):
        rows = zip(*top_lists(scores, names, len(names)), strict=True)
        return [dict(zip(*row, strict=True)) for row in rows]
    return [dict(zip(names, row, strict=True)) for row in dense(scores).tolist()]


def top_columns(scores: Matrix, names: Sequence[str], k: int, decimals: int = 6) -> tuple[pa.Array, pa.Array]:
    """Each row's k best labels, best first, and their rounded scores."""
    top = top_labels(scores, k)
    starts, listed = top.starts.astype(np.int32), top.listed
    return (
        pa.ListArray.from_arrays(starts, pa.array(names, pa.string()).take(top.labels[listed])),
        pa.ListArray.from_arrays(starts, top.scores[listed].astype(float).round(decimals)),
    )


def top_lists(scores: Matrix, names: Sequence[str], k: int) -> tuple[list[list[str]], list[list[float]]]:
    """Each row's k best labels, best first, and their scores."""
    top = top_labels(scores, k)
    labels = [[names[label] for label in row if label >= 0] for row in top.labels.tolist()]
    return labels, [row[: len(own)] for row, own in zip(top.scores.tolist(), labels, strict=True)]


def names_by_row(flags: Matrix, names: Sequence[Any]) -> list[list[Any]]:
    """For each row, the names of the labels that are on."""
    found: list[list[Any]] = [[] for _ in range(flags.shape[0])]
    for row, label in zip(*(part.tolist() for part in flags.nonzero()), strict=True):
        found[row].append(names[label])
    return found


def _only_shortlist(scores: Matrix) -> bool:
    return sparse.issparse(scores) and scores.shape[1] > MOST_SCORE_COLUMNS
