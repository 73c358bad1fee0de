"""Growing a tree for each inner fold and one for all rows, and reading the held-out rows with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.labeltree.growth import Lesson, grow_tree, label_centroids, level_sizes
from labelweave.core.labeltree.tree import LabelTree
from labelweave.core.runner import Gathered, Handle
from labelweave.core.weave.first_stage import FirstStageOutput
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.shortlist.stage import LabelStatistics, TreeStage, unit_rows
from labelweave.core.weave.training import Training

T = TypeVar("T")
_ROWS_PER_BLOCK, _SECONDS_PER_BLOCK = 2048, 0.2


@dataclass(frozen=True)
class FoldTrees:
    """For each inner fold, a tree that has not seen it; and the last of them, trained on with its fold."""

    by_fold: list[Handle[LabelTree]]
    final: Handle[LabelTree]

    @classmethod
    def grow(cls, training: Training, identity: str, is_flat: bool = False) -> "FoldTrees":
        runner, splits, q = training.runner, training.splits, training.Y.shape[1]
        X = _unit_rows(training)
        rows_of_label, sizes = sparse.csr_array(training.Y.T), (q,) if is_flat else level_sizes(q)
        trees = []
        for fold in range(splits.folds):
            held = splits.fold_of_row == fold
            lesson = Lesson(rows_of_label, held, fold == splits.folds - 1, sizes, splits.seed, identity)
            centroids = runner.submit("label centroids", _centroids, X, lesson, seconds=3e-5 * q)
            trees += grow_tree(runner, X, training.shape.values, lesson, centroids)
        return cls(trees[:-1], trees[-1])


def fit_tree_stage(training: Training, length: int | None) -> tuple[TreeStage, FirstStageOutput]:
    """The stage fitted on all rows, and its out-of-fold output for the validation rows."""
    runner, splits = training.runner, training.splits
    trees = FoldTrees.grow(training, "tree", is_flat=length is None)

    def statistics(rows: Array | slice) -> Handle[LabelStatistics]:
        seconds = 3e-8 * training.shape.values
        return runner.submit(
            "label statistics", _statistics, training.inputs, training.Y, rows, seconds=seconds
        )

    stages = [
        runner.submit(
            "label tree", TreeStage, tree, statistics(splits.split(fold)[0]), length, detail="stage"
        )
        for fold, tree in enumerate(trees.by_fold)
    ]
    final, outputs = statistics(slice(None)), read_held_out(training, "shortlist", TreeStage.read, stages)
    shortlists = [part.shortlist for part in outputs if part.shortlist is not None]
    output = replace(
        outputs[0],
        scores=splits.join([part.scores for part in outputs], axis=1),
        degrees=splits.join([part.degrees for part in outputs]),
        shortlist=splits.join(shortlists) if shortlists else None,
    )
    return TreeStage(trees.final.result(), final.result(), length), output


def read_held_out(
    training: Training, stage: str, read: Callable[[Any, Inputs], T], models: list[Handle[Any]]
) -> list[T]:
    """`read(model, inputs)` for blocks of each fold's rows in turn, with that fold's model."""
    splits, parts = training.splits, []
    for fold, model in enumerate(models):
        held = splits.split(fold)[1]
        shortlist = training.shortlist
        if shortlist is not None:
            shortlist = shortlist[splits.fold_of_row[splits.validation_rows] == fold]
        parts.append(
            training.runner.map(
                stage, _read_block, blocks(len(held), _ROWS_PER_BLOCK), read, model, training.inputs, held,
                shortlist, unit="held-out rows", seconds=_SECONDS_PER_BLOCK,
            )
        )  # fmt: skip
    return [block for part in parts for block in part.result()]


def _unit_rows(training: Training) -> Handle[Matrix]:
    if isinstance(inputs := training.inputs, Gathered):
        # Each worker joins its own copy from the shards, which must not pass through this process.
        return Gathered(inputs.parts, partial(_joined_unit_rows, inputs.join))
    return training.runner.on_each_worker("unit rows", unit_rows, inputs)


def _joined_unit_rows(join: Callable[[list[Any]], Inputs], parts: list[Any]) -> Matrix:
    return unit_rows(join(parts))


def _read_block(
    rows: slice, read: Callable[[Any, Inputs], T], model: Any, inputs: Inputs, held: Array,
    shortlist: Array | None,
) -> T:  # fmt: skip
    return read(model, replace(inputs[held[rows]], shortlist=None if shortlist is None else shortlist[rows]))


def _centroids(X: Matrix, lesson: Lesson) -> Matrix:
    """Held rows would steer their own labels to where the tree finds them, so only new labels use them."""
    rows = lesson.rows_of_label.copy()
    is_new = rows @ (~lesson.held).astype(float) == 0
    rows.data &= ~lesson.held[rows.indices] | np.repeat(is_new, np.diff(rows.indptr))
    rows.eliminate_zeros()
    return label_centroids(X, rows)


def _statistics(inputs: Inputs, Y: Matrix, rows: Array | slice) -> LabelStatistics:
    kept = np.zeros(Y.shape[0], np.uint8)
    kept[rows] = 1
    return LabelStatistics.of(unit_rows(inputs), sparse.diags_array(kept, dtype=np.uint8, format="csr") @ Y)
