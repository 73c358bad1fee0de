"""CCkEL as an expert. Its trees are costly, so it is tried on one fold before it is fitted on the rest."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.ensembles.cckel import CCkEL
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.weave.expert import Plan, Trial
from labelweave.core.weave.views import Views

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


def labelset_seconds(views: Views, Y: Array) -> float:
    """For one fit."""
    # Trees on sparse data grow deeper, and search longer at each node, the more columns there are.
    per_value = 3e-8 * (1 + views.plain.shape[1] / 1000) if views.is_sparse else 1e-7
    return Y.shape[1] * (stored_values(views.plain) * per_value + 1e-3)


def score_fold(fold: int, views: Views, Y: Array, plan: Plan) -> Array:
    train, held = plan.split(fold)
    return _fit(views[train], Y[train]).scores(views[held])[0]


def earns_its_place(first_fold: Array, blend: Array, Y: Array, plan: Plan) -> bool:
    """Whether moving the others' `blend` towards its scores on the first fold clearly lowers the error."""
    held = plan.fold_of_row[plan.judged] == 0
    errors, direction = Y[plan.judged[held]] - blend[held], first_fold - blend[held]
    agreement = (errors * direction).sum(axis=1)
    if agreement.sum() <= _LEAST_EVIDENCE * np.sqrt((agreement**2).sum()):
        return False
    return bool(agreement.sum() ** 2 > _LEAST_GAIN * (errors**2).sum() * (direction**2).sum())


def complete_trial(runner: Runner, first_fold: Array, views: Views, Y: Array, plan: Plan) -> Trial:
    others = [
        runner.submit("CCkEL", score_fold, fold, views, Y, plan, detail=f"inner fold {fold + 1}")
        for fold in range(1, plan.folds)
    ]
    expert = _fit(views, Y)
    held_out = plan.join([first_fold, *(fold.result() for fold in others)])
    return Trial("cckel", expert, held_out.astype(np.float32)[None], probabilistic=(False,))


def _fit(views: Views, Y: Array) -> LabelsetExpert:
    return LabelsetExpert(CCkEL().fit(_features(views), Y))


def _features(views: Views) -> Matrix:
    """Trees on sparse data are many times faster when they ask only whether a feature is there."""
    X = views.even
    return (
        sparse.csr_array(((X.data > 0).astype(float), X.indices, X.indptr), X.shape) if views.is_sparse else X
    )
