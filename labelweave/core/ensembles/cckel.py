"""Compensation-based correlated k-labelsets."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix, blocks, label_counts, take_rows
from labelweave.core.ensembles.labelsets import LabelsetEnsemble, list_positives
from labelweave.core.memory import require_memory
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.votes import VotingClassifier

_PAIRS_PER_BLOCK = 1 << 20


@stored("CCkEL")
class CCkEL(LabelsetEnsemble, VotingClassifier):
    """CCkEL (Xiao, Shao, Xu, Yang and Yu, 2024), for imbalanced labels.

    Each label and the k − 1 labels most like it are a labelset, with a label powerset model. A label's
    share of votes s is multiplied by a compensation C from 1 to 2 that grows with its imbalance. The
    score (n × q) is C·s/2, and the label is on when C·s > 0.5.

    The voting and the formula for C are reconstructed from the paper's text. Unlike the paper, a label
    that most rows have is not compensated.

    Parameters
    ----------
    k : int, default=None
        The size of a labelset, at most q. None is a third of the labels, and at least 3.
    lambda1 : float, default=0.02
        How steeply compensation grows with the imbalance ratio.
    lambda2 : float, default=4
        The imbalance ratio at which compensation starts.
    order_ties : bool, default=True
        Move each score slightly by the models' confidence, so that equal votes are ranked. Labels and
        review flags follow the votes alone.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`. With `C45`, nothing is left to chance.

    Attributes
    ----------
    labelsets_ : list of q arrays
    compensation_ : array of shape (q,)
    """

    _parameter_constraints: dict[str, Any] = {
        **LabelsetEnsemble._parameter_constraints,
        **VotingClassifier._parameter_constraints,
        "k": [Interval(Integral, 1, None, closed="left"), None],
        "lambda1": [Interval(Real, 0, None, closed="left")],
        "lambda2": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        k: int | None = None,
        lambda1: float = 0.02,
        lambda2: float = 4.0,
        order_ties: bool = True,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.k = k
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.order_ties = order_ties

    def _fit(self, X: Matrix, Y: Matrix, runner: Runner) -> None:
        super()._fit(X, Y, runner)
        self.compensation_ = compensation(label_counts(Y), Y.shape[0], self.lambda1, self.lambda2)
        self._fit_ties(self.ballots_.voters, self.compensation_ / 2)

    def _choose_labelsets(self, Y: Matrix, runner: Runner) -> Array:
        n, q = Y.shape
        k = min(q, self.k or max(q // 3, 3))
        # At worst, each model has a class and a leaf for most rows.
        needed = 24.0 * q * k + 48.0 * q * min(n, 2 ** min(k, 40))
        require_memory(
            needed, f"CCkEL with {q:,} labelsets of {k:,} labels", "Set a smaller k, or use --method weave."
        )
        seconds = 2e-8 * Y.nnz + 1e-7 * q * q
        return runner.submit("choose labelsets", correlated_labelsets, Y, k, seconds=seconds).result()

    def _vote(self, X: Matrix, runner: Runner, with_confidence: bool) -> tuple[Array, Array | None]:
        shares, confidence = super()._vote(X, runner, with_confidence)
        return shares * (self.compensation_ / 2), confidence

    def _threshold(self) -> float:
        return 0.25


def correlated_labelsets(Y: Matrix, k: int) -> Array:
    """Each label and the k − 1 others of largest Jaccard index with it, q × k.

    Ties go to the label nearest in frequency, which spreads the votes over rare and common labels alike,
    then to the commoner one, and then to the one that occurs with more others. Column order comes last.
    """
    by_row = Y if sparse.issparse(Y) else sparse.csr_array(Y)
    positives = list_positives(by_row)
    counts, q = np.diff(positives.indptr).astype(np.int64), Y.shape[1]
    company = positives @ np.diff(by_row.indptr).astype(np.int64)
    preferred = np.lexsort((-company, -counts))
    labelsets = []
    for part in blocks(q, _PAIRS_PER_BLOCK // q):
        both = (take_rows(positives, part) @ by_row).toarray()
        jaccard = both / np.maximum(counts[part, None] + counts - both, 1)
        np.fill_diagonal(jaccard[:, part], np.inf)
        gap = np.abs(counts[part, None] - counts[preferred])
        labelsets.append(preferred[np.lexsort((gap, -jaccard[:, preferred]))[:, :k]])
    return np.vstack(labelsets)


def compensation(positives: Array, n_rows: int, lambda1: float, lambda2: float) -> Array:
    """The factor on each label's votes, from its number of positive rows."""
    imbalance = (n_rows - positives) / np.maximum(positives, 1)
    compensated = (positives > 0) & (imbalance >= max(lambda2, 1))
    return np.where(compensated, 1 + expit(lambda1 * (imbalance - lambda2)), 1.0)
