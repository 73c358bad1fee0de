"""Which rows a person should check."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.label_matrices import cell_values, row_sums
from labelweave.core.metrics import row_counts
from labelweave.core.stored import stored
from labelweave.core.weave.unknown_cells import share_with_labels

_REVIEWED_SHARE = 0.1
# A row that expects fewer wrong labels than this is never reviewed for doubt alone.
_LEAST_DOUBT = 0.1
# The cut is chosen among many, so it must hold with room to spare.
# The spare hits keep a lucky run of a few dozen tags from passing.
_STANDARD_ERRORS = 1.0
_SPARE_HITS = 2
_NEARLY_ALL = 0.9


def expects_labels(Y: Matrix) -> bool:
    """Whether so nearly all rows have a label that a row which gets none is more likely misread."""
    share = (Y.sum(axis=1) > 0).mean() if sparse.issparse(Y) else share_with_labels(Y)
    return bool(share >= _NEARLY_ALL)


@stored("weave.review")
@dataclass
class Review:
    """Marks rows whose doubt is above `cutoff` and, if it `expects_labels`, rows that get none."""

    for_precision: bool
    cutoff: float
    expects_labels: bool = False

    def doubt(self, probabilities: Matrix, labels: Matrix) -> Array:
        """The expected number of wrong labels; or, for a target precision, the expected share of wrong tags.

        A row with no tag then has the chance that it should have one.
        """
        if not self.for_precision:
            return abs(labels - probabilities).sum(axis=1)
        tags = row_sums(labels)
        wrong_share = (labels - labels * probabilities).sum(axis=1) / np.maximum(tags, 1)
        return np.where(
            tags > 0, wrong_share, 1 - (1 - cell_values(probabilities).reshape(len(tags), -1)).prod(1)
        )


def fit_review(probabilities: Matrix, labels: Matrix, Y: Matrix, target_precision: float | None) -> Review:
    """From out-of-fold predictions. A target that cannot be met gives a cutoff of −1: every row is marked."""
    review = Review(target_precision is not None, -1.0, expects_labels(Y))
    doubt = review.doubt(probabilities, labels)
    if target_precision is None:
        review.cutoff = max(_LEAST_DOUBT, float(np.quantile(doubt, 1 - _REVIEWED_SHARE)))
        return review
    order = np.argsort(doubt, kind="stable")
    right, wrong, _ = row_counts(Y, labels)
    tags, hits = (right + wrong)[order].cumsum(), right[order].cumsum()
    spare = hits - target_precision * tags - _SPARE_HITS
    holds = (tags > 0) & (
        spare >= _STANDARD_ERRORS * np.sqrt(tags * target_precision * (1 - target_precision))
    )
    # A cut cannot part rows of equal doubt.
    holds &= np.append(np.diff(doubt[order]) > 0, True)
    if holds.any():
        review.cutoff = float(doubt[order][np.flatnonzero(holds)[-1]])
    return review
