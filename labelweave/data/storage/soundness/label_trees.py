"""Checks of label trees, and of the parts of Weave that read a shortlist."""

from itertools import pairwise
from typing import Any

import numpy as np

from labelweave.core.stored import stored_name
from labelweave.data.storage.soundness.arrays import indices, numbers, require
from labelweave.data.storage.soundness.encoders import check_encoder

# These are fixed by the file format.
_SCORES, _SHORTLIST_SCORES, _NEAREST_LABELS, _ROW_SIGNS = 3, 5, 32, 2


def check_tree_stage(stage: Any, d: int, q: int) -> int:
    """Returns how many scores the stage gives each cell."""
    _check_tree(stage.tree, d, q)
    _sparse(stage.statistics, "centroids", d, q)
    _sparse(stage.statistics, "companions", q, q)
    indices(stage.statistics, "counts", 2**48, q)
    if stage.length is None:
        require(len(stage.tree.levels) == 1, stage, "tree")
        return _SCORES
    indices(stage, "length", q + 1, start=_NEAREST_LABELS)
    return _SHORTLIST_SCORES


def check_shortlist_stages(model: Any, n_scores: int, d: int, q: int) -> None:
    _check_calibration(model.calibration_, n_scores)
    for expert in model.panel_.experts:
        n_scores += _check_expert(expert, d, q)
    _check_calibration(model.panel_.calibration, n_scores)


def _check_expert(expert: Any, d: int, q: int) -> int:
    if stored_name(type(expert)) == "weave.second_tree":
        _check_tree(expert.tree, d, q)
        return 2
    require(stored_name(type(expert)) == "weave.meanings", expert, "type")
    width = check_encoder(expert.encoder)
    numbers(expert, "centre", width)
    numbers(expert, "names", q, width)
    numbers(expert, "centroids", q, width)
    return 4


def _check_tree(tree: Any, d: int, q: int) -> None:
    sizes = [numbers(level, "intercepts", None)[0] for level in tree.levels]
    require(sizes[-1:] == [q] and all(a <= b for a, b in pairwise([1, *sizes])), tree, "levels")
    for level, size in zip(tree.levels, sizes, strict=True):
        _sparse(level, "weights", d, size)
    require(len(np.unique(indices(tree, "order", q, q))) == q, tree, "order")


def _sparse(part: Any, name: str, rows: int, columns: int) -> None:
    numbers(part, name, rows, columns)
    indices(getattr(part, name), "indices", columns, None)


def _check_calibration(calibration: Any, n_scores: int) -> None:
    signs = n_scores + _ROW_SIGNS
    numbers(calibration, "limits", 2, signs)
    numbers(calibration, "means", signs)
    numbers(calibration, "weights", signs + 1, signs + 1)
