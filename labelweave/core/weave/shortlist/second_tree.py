"""An expert for shortlists: another tree, whose clusters differ, so that it errs on other labels."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.labeltree.tree import LabelTree
from labelweave.core.stored import stored
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.shortlist.fold_trees import FoldTrees, read_held_out
from labelweave.core.weave.shortlist.stage import as_score, unit_rows
from labelweave.core.weave.training import Training


@stored("weave.second_tree")
@dataclass
class FittedTree:
    tree: LabelTree

    def scores(self, inputs: Inputs) -> Array:
        return _scores(self.tree, inputs)


class TreeExpert(Expert):
    name = "tree"

    def cost(self, training: Training) -> float:
        return 3e-7 * training.shape.values * training.Y.nnz / training.Y.shape[0]

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        if self.cost(training) * training.splits.folds > allowance:
            return None
        trees = FoldTrees.grow(training, "second tree")
        held_out = training.splits.join(
            read_held_out(training, "second tree", _scores, trees.by_fold), axis=1
        )
        return Candidate(self.name, FittedTree(trees.final.result()), held_out, (False, False))


def _scores(tree: LabelTree, inputs: Inputs) -> Array:
    assert inputs.shortlist is not None
    _, losses, margins = tree.search(unit_rows(inputs), inputs.shortlist, inputs.shortlist.shape[1])
    return np.array([as_score(margins), np.sqrt(losses)])
