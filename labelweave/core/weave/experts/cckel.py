"""CCkEL as an expert. Its trees are costly, so it is tried on one fold before it is fitted on the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.cckel import CCkEL
from labelweave.core.stored import stored
from labelweave.core.weave.scaling import Views
from labelweave.core.weave.splits import Plan, Trial
from labelweave.core.weave.training import Training

# The share of the other experts' squared error that it must remove, and by how many standard errors.
_LEAST_GAIN = 0.005
_LEAST_EVIDENCE = 3.0


@stored("weave.labelsets")
@dataclass
class LabelsetExpert:
    model: CCkEL

    def scores(self, views: Views) -> Array:
        # CCkEL's scores pass its threshold at 0.25.
        return 2 * self.model.predict_scores(_features(views))[None]


def labelset_seconds(training: Training) -> float:
    """For one fit."""
    shape = training.shape
    # Trees on sparse data grow deeper, and search longer at each node, the more columns there are.
    per_value = 3e-8 * (1 + shape.columns / 1000) if shape.is_sparse else 1e-7
    return training.Y.shape[1] * (shape.values * per_value + 1e-3)


def score_first_fold(training: Training) -> Array:
    return training.fit_folds("CCkEL", _fit_fold, [0], seconds=labelset_seconds(training))[0]


def earns_its_place(first_fold: Array, blend: Array, training: Training) -> bool:
    """Whether moving the others' `blend` towards its scores on the first fold clearly lowers the error."""
    held = training.plan.fold_of_row[training.plan.judged] == 0
    errors, direction = training.judged_labels[held] - blend[held], first_fold - blend[held]
    agreement = (errors * direction).sum(axis=1)
    if agreement.sum() <= _LEAST_EVIDENCE * np.sqrt((agreement**2).sum()):
        return False
    return bool(agreement.sum() ** 2 > _LEAST_GAIN * (errors**2).sum() * (direction**2).sum())


def complete_trial(training: Training, first_fold: Array) -> Trial:
    folds = [*range(1, training.plan.folds), None]
    *others, expert = training.fit_folds("CCkEL", _fit_fold, folds, seconds=labelset_seconds(training))
    held_out = training.plan.join([first_fold, *others])
    return Trial("cckel", expert, held_out.astype(np.float32)[None], probabilistic=(False,))


def _fit_fold(fold: int | None, views: Views, Y: Matrix, plan: Plan) -> Any:
    """A fold's held-out scores, or the expert fitted to all rows."""
    if fold is None:
        return _fit(views, Y)
    train, held = plan.split(fold)
    return _fit(views[train], Y[train]).scores(views[held])[0]


def _fit(views: Views, Y: Matrix) -> LabelsetExpert:
    return LabelsetExpert(CCkEL(order_ties=False).fit(_features(views), Y))


def _features(views: Views) -> Matrix:
    """Trees on sparse data are many times faster when they ask only whether a feature is there."""
    X = views.even
    return (
        sparse.csr_array(((X.data > 0).astype(float), X.indices, X.indptr), X.shape) if views.is_sparse else X
    )
