"""CCkEL as an expert. Its trees are costly, so it is tried on one fold before it is fitted on the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.cckel import CCkEL
from labelweave.core.stored import stored
from labelweave.core.weave import costs
from labelweave.core.weave.calibration import blend_weights
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.forest import ForestExpert
from labelweave.core.weave.experts.kernel import KernelExpert
from labelweave.core.weave.experts.network import NetworkExpert
from labelweave.core.weave.experts.probing import Probe, is_costly
from labelweave.core.weave.inputs.scaling import STANDARDISED, Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

# The share of the other experts' squared error that it must remove, and by how many standard errors.
_LEAST_GAIN = 0.005
_LEAST_EVIDENCE = 3.0


@stored("weave.labelsets")
@dataclass
class FittedCCkEL:
    model: CCkEL

    def scores(self, inputs: Inputs) -> Array:
        # CCkEL's scores pass its threshold at 0.25.
        return 2 * self.model.predict_scores(_features(inputs))[None]


class CCkELExpert(Expert):
    name = "cckel"

    def cost(self, training: Training) -> float:
        return costs.cckel_seconds(training.shape, training.Y.shape[1])

    def cost_limit(self, training: Training) -> float:
        """All its fits together may cost as much as the network and the kernels. On small data, each may."""
        folds = training.splits.folds
        others = folds * NetworkExpert().cost(training) + 2 * KernelExpert(STANDARDISED).cost(training)
        return min(others, max(others, costs.NEGLIGIBLE_SECONDS) / (folds + 1))

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        """Scores the first fold only. Where that is costly, it waits to see whether the forest helps."""
        if (seconds := (training.splits.folds + 1) * self.cost(training)) > allowance:
            return None
        if is_costly(seconds, training, allowance) and ForestExpert().suits(training):
            return Probe(self.name, None, np.empty(0), probabilistic=(False,))
        return self._first_fold(training)

    def finish(
        self, training: Training, fitted: Candidate, earlier: list[Candidate], required: bool
    ) -> Candidate | None:
        if isinstance(fitted, Probe):
            if not (required or any(candidate.name == ForestExpert.name for candidate in earlier)):
                return None
            fitted = self._first_fold(training)
        (first_fold,) = fitted.out_of_fold
        if not (required or _improves_on(earlier, first_fold, training)):
            return None
        folds = [*range(1, training.splits.folds), None]
        *others, model = training.fit_folds("CCkEL", _fit_fold, folds, seconds=self.cost(training))
        held_out = training.splits.join([first_fold, *others])
        return Candidate(self.name, model, held_out.astype(np.float32)[None], probabilistic=(False,))

    def _first_fold(self, training: Training) -> Candidate:
        (scores,) = training.fit_folds("CCkEL", _fit_fold, [0], seconds=self.cost(training))
        return Candidate(self.name, None, scores[None], probabilistic=(False,))


def _improves_on(others: list[Candidate], first_fold: Array, training: Training) -> bool:
    """Whether moving the others' blend towards these scores for the first fold clearly lowers the error."""
    scores = np.concatenate([candidate.out_of_fold for candidate in others])
    blend = np.tensordot(blend_weights(scores, training.validation_labels), scores, axes=1)
    held = training.splits.fold_of_row[training.splits.validation_rows] == 0
    errors, direction = training.validation_labels[held] - blend[held], first_fold - blend[held]
    agreement = (errors * direction).sum(axis=1)
    if agreement.sum() <= _LEAST_EVIDENCE * np.sqrt((agreement**2).sum()):
        return False
    return bool(agreement.sum() ** 2 > _LEAST_GAIN * (errors**2).sum() * (direction**2).sum())


def _fit_fold(fold: int | None, inputs: Inputs, Y: Matrix, splits: Splits) -> Any:
    """A fold's held-out scores, or the expert fitted to all rows."""
    if fold is None:
        return _fit(inputs, Y)
    train, held = splits.split(fold)
    return _fit(inputs[train], Y[train]).scores(inputs[held])[0]


def _fit(inputs: Inputs, Y: Matrix) -> FittedCCkEL:
    return FittedCCkEL(CCkEL(order_ties=False).fit(_features(inputs), Y))


def _features(inputs: Inputs) -> Matrix:
    """Trees on sparse data are many times faster when they ask only whether a feature is there."""
    X = inputs.quantile_or_idf
    return (
        sparse.csr_array(((X.data > 0).astype(float), X.indices, X.indptr), X.shape)
        if inputs.is_sparse
        else X
    )
