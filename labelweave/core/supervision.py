"""Fits any estimator with unknown cells, row weights and rules, or says which of them it cannot honour."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.errors import UserError
from labelweave.core.methods import advice_for_single_label
from labelweave.core.rules import Rules
from labelweave.core.validation import has_unknown, require_room_for_labels


@dataclass(frozen=True)
class Supervision:
    """All that an estimator is told of n training rows, besides their features.

    `Y` is sparse or dense, with NaN in the cells that are unknown.
    """

    Y: Matrix
    weights: Array | None = None
    rules: Rules | None = None

    def check(self, estimator: Any) -> None:
        """Raises if `estimator` would have to ignore any of it, or has no room for it."""
        name = type(estimator).__name__
        require_room_for_labels(estimator, self.Y.shape)
        if has_unknown(self.Y) and not getattr(estimator, "_takes_unknown_cells", False):
            raise UserError(
                f"{name} cannot learn from labels that are partly unknown. Use --method weave, or give "
                "--blank-labels skip to leave those rows out, or --blank-labels no to read the cells as 'no'."
            )
        if self.weights is not None and not has_fit_parameter(estimator, "sample_weight"):
            raise UserError(f"{name} cannot weight rows. Use --method weave, or leave out --weight.")
        if self.rules and self.rules.has_targets and not has_fit_parameter(estimator, "rules"):
            raise UserError(
                f"{name} has no out-of-fold probabilities, so it cannot hold a recall or precision from the "
                "rules. Use --method weave, or give those labels a [threshold] instead."
            )

    def fit(self, estimator: Any, X: Matrix, **extras: Any) -> Any:
        """The fitted estimator. One of ours is fitted in place, and any other is copied first."""
        self.check(estimator)
        if self.weights is not None:
            extras["sample_weight"] = self.weights
        if not isinstance(estimator, MultiLabelClassifier):
            with advice_for_single_label(estimator):
                return clone(estimator).fit(X, dense(self.Y).astype(np.int64), **extras)
        if self.rules and has_fit_parameter(estimator, "rules"):
            extras["rules"] = self.rules
        estimator.fit(X, self.Y, **extras)
        if self.rules and "rules" not in extras:
            estimator.rules_ = self.rules
        return estimator
