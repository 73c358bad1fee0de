"""Runs the feature steps, and joins their blocks into the matrix that an estimator takes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Matrix
from labelweave.core.encoders.matrix import TextMatrix
from labelweave.core.errors import UserError
from labelweave.core.runner import Handle, Ready, Runner, running
from labelweave.core.stored import stored
from labelweave.data.features.base import Feature, FeatureStep
from labelweave.data.features.column_step import ColumnStep
from labelweave.data.features.term_step import TermStep
from labelweave.data.features.text import with_row_length
from labelweave.data.features.typed import Features
from labelweave.data.features.views import VIEWS
from labelweave.data.features.views import View as View

# Blocks are joined in this order.
STEPS: list[type[FeatureStep]] = [ColumnStep, TermStep]


@stored("FeatureSteps")
class FeatureSteps:
    """Fits those of `STEPS` that suit the training rows, by the rules in `VIEWS[view]`, and applies them."""

    def __init__(self, view: View = "scaled") -> None:
        self.view = view
        self.steps: list[FeatureStep] = []

    def __getitem__(self, block_name: str) -> FeatureStep:
        return {step.block_name: step for step in self.steps}[block_name]

    def describe(self) -> list[Feature]:
        """One description for each column of the joined matrix."""
        return [feature for step in self.steps for feature in step.describe()]

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.describe()]

    @property
    def categorical_features(self) -> list[int]:
        """The columns that hold codes of categories."""
        if VIEWS[self.view].one_hot:
            return []
        return [column for column, feature in enumerate(self.describe()) if feature.kind == "category"]

    def fit_transform(self, features: Features, learnt: Sequence[FeatureStep] = ()) -> Matrix:
        """The `learnt` steps were fitted on other rows, and are taken as they are."""
        given = {type(step): step for step in learnt}
        with running() as runner:
            fitted = [
                (Ready(given[kind]), given[kind].transform(features, runner))
                if kind in given
                else kind.fit(features, VIEWS[self.view], runner)
                for kind in STEPS
                if kind.suits(features)
            ]
            self.steps = [step.result() for step, _ in fitted]
            X = self._join([block for _, block in fitted], runner)
        if not X.shape[1]:
            raise UserError("The training rows have nothing to learn from: no word or date varies usefully.")
        return self.with_texts(X, features)

    def transform(self, features: Features) -> Matrix:
        with running() as runner:
            X = self._join(list(self.blocks(features, runner).values()), runner)
        return self.with_texts(X, features)

    def with_texts(self, X: Matrix, features: Features) -> Matrix:
        """`X`, carrying the rows' texts if the estimator may have an encoder for them."""
        carries = features.texts and VIEWS[self.view].carries_texts
        return TextMatrix.of(X, list(features.texts.values())) if carries else X

    def blocks(self, features: Features, runner: Runner) -> dict[str, Handle[Matrix]]:
        """Each step's block for these rows, by name. The blocks stay where they were computed."""
        return {step.block_name: step.transform(features, runner) for step in self.steps}

    def _join(self, blocks: Sequence[Handle[Matrix]], runner: Runner) -> Matrix:
        unit_rows = VIEWS[self.view].unit_rows
        if len(blocks) == 1:
            return _side_by_side(blocks[0].result(), unit_rows=unit_rows)
        return runner.submit("join features", _side_by_side, *blocks, unit_rows=unit_rows).result()


def _side_by_side(*blocks: Matrix, unit_rows: bool) -> Matrix:
    """One matrix, which is sparse if any block is."""
    X = blocks[0]
    if len(blocks) > 1 and any(map(sparse.issparse, blocks)):
        X = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    elif len(blocks) > 1:
        X = np.hstack(blocks)
    if not sparse.issparse(X):
        return X
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    return with_row_length(X, 1) if unit_rows else X
