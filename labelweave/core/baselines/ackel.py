"""ACkEL: RBF SVMs on the label combinations of actively chosen labelsets."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.baselines.labelsets import (
    KernelSums,
    Labelset,
    disjoint_labelsets,
    kernel_sums,
    label_patterns,
    overlapping_labelsets,
)
from labelweave.core.baselines.layout import Placement, as_csr, compact
from labelweave.core.distances import BLOCK_CELLS, squared_distances
from labelweave.core.memory import require_memory
from labelweave.core.metrics import row_counts
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.solvers.svm import kernel_svm
from labelweave.core.stored import stored
from labelweave.core.votes import VotingClassifier

THRESHOLDS = (0.3, 0.5, 0.7)


class _Machines(NamedTuple):
    """One labelset's SVMs, one for each of its c classes."""

    classes: Array  # c × k, the labels of each class
    coefficients: Matrix  # c × n
    intercepts: Array  # c
    training_winners: Array  # n


@stored("ACkEL")
class ACkEL(VotingClassifier):
    """Active k-labelsets ensemble (Wang, Kwong, Wang and Jia, Pattern Recognition 109, 2021).

    Each labelset has a one-against-all SVM for each label combination. A label's score is its share of the
    winning combinations' votes, which is 0 or 1 if `disjoint`, and the SVMs' margins order ties.
    Memory grows with n².

    Parameters
    ----------
    k : int, default=3
        Labels in a labelset.
    beta : float, default=0.7
        The weight of separability, against balance, in a labelset's quality.
    gamma : float or "scale", default="scale"
        The kernel is exp(−gamma‖x − x′‖²). "scale" is 1 / (the summed variance of the features).
    C : float, default=4.0
        The SVMs' penalty. The authors' demo has 1, at which rare combinations seldom win.
    disjoint : bool, default=False
        ⌊q / k⌋ labelsets that share no label, instead of q that overlap.
    unweighted : bool, default=False
        Score overlapping candidates by separability + balance, without `beta`, as the authors' code does.
    order_ties : bool, default=True
        Move each score slightly by the models' confidence, so that equal votes are ranked. Labels and
        review flags follow the votes alone.
    random_state : int, RandomState or None, default=None
        Governs the labelsets.
    n_jobs : int or None, default=None

    Attributes
    ----------
    labelsets_ : list of tuples of label numbers
    combinations_ : list of arrays of shape (classes, labels), one for each labelset
    support_ : matrix of shape (s, d)
    coefficients_, intercepts_ : matrix of shape (all classes, s), and array of shape (all classes,)
    gamma_ : float
        Like `support_`, it is for rows moved by `placement_`.
    threshold_ : float
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        **VotingClassifier._parameter_constraints,
        "k": [Interval(Integral, 1, None, closed="left")],
        "beta": [Interval(Real, 0, 1, closed="both")],
        "gamma": [Interval(Real, 0, None, closed="neither"), StrOptions({"scale"})],
        "C": [Interval(Real, 0, None, closed="neither")],
        "disjoint": ["boolean"],
        "unweighted": ["boolean"],
    }

    def __init__(
        self,
        *,
        k: int = 3,
        beta: float = 0.7,
        gamma: float | str = "scale",
        C: float = 4.0,
        disjoint: bool = False,
        unweighted: bool = False,
        order_ties: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.beta = beta
        self.gamma = gamma
        self.C = C
        self.disjoint = disjoint
        self.unweighted = unweighted
        self.order_ties = order_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        n, q = Y.shape
        needed = 8.0 * (n**2 + len(label_patterns(Y)[0]) ** 2)
        require_memory(needed, f"ACkEL on {n:,} rows", "Train on fewer rows, or use Weave or RAkEL.")
        self.placement_ = Placement.of(X)
        X = self.placement_(X)
        self.gamma_ = 1.0 if self.gamma == "scale" else float(self.gamma) * self.placement_.unit**2
        distances = runner.submit(
            "distances", _distances, X, seconds=n * (5e-9 * n + 5e-11 * stored_values(X))
        )
        K = runner.submit("kernel", _kernel_less_one, distances, self.gamma_, seconds=2e-9 * n**2)
        sums = runner.submit("kernel sums", kernel_sums, K, Y, seconds=1e-9 * n**2)
        settings = self.k, self.beta, self.disjoint, self.unweighted, resolve_seed(self.random_state)
        self.labelsets_ = runner.submit("labelsets", _choose, sums, *settings, seconds=1e-3 * q).result()
        machines = runner.map(
            "SVMs", _fit_machines, self.labelsets_, K, Y, float(self.C), unit="labelsets", seconds=2e-9 * n**2
        ).result()

        coefficients = sparse.vstack([part.coefficients for part in machines], format="csr")
        # With no support vector at all, any one row keeps the shapes whole.
        support = np.unique(coefficients.indices) if coefficients.nnz else [0]
        self.support_, self.coefficients_ = X[support], compact(coefficients[:, support])
        self.intercepts_ = np.concatenate([part.intercepts for part in machines])
        self.combinations_ = [part.classes for part in machines]
        self.threshold_ = 0.5
        if not self.disjoint:
            votes = self._votes(np.column_stack([part.training_winners for part in machines]))
            self.threshold_ = max(THRESHOLDS, key=lambda threshold: _row_f_measure(Y, votes >= threshold))
        self._fit_ties(np.bincount(np.concatenate(self.labelsets_), minlength=q))

    def _vote(self, X: Matrix, runner: Runner, with_confidence: bool) -> tuple[Array, Array | None]:
        n_support = self.support_.shape[0]
        pieces = blocks(X.shape[0], max(64, BLOCK_CELLS // n_support))
        cost = 1e-8 * n_support + 1e-10 * (stored_values(self.support_) + stored_values(self.coefficients_))
        found = runner.map(
            "SVM votes",
            _winners,
            pieces,
            X,
            self.placement_,
            self.support_,
            self.gamma_,
            self.coefficients_,
            self.intercepts_,
            self.combinations_,
            with_confidence,
            unit="rows",
            seconds=cost * X.shape[0] / len(pieces),
        ).result()
        votes = self._votes(np.vstack([winners for winners, _ in found]))
        if not with_confidence:
            return votes, None
        by_labelset = zip(*(confidence for _, confidence in found), strict=True)
        return votes, self._mean_by_label([np.hstack(parts) for parts in by_labelset])

    def _votes(self, winners: Array) -> Array:
        pairs = zip(self.combinations_, winners.T, strict=True)
        return self._mean_by_label([classes[winner].T for classes, winner in pairs])

    def _mean_by_label(self, parts: list[Array]) -> Array:
        """Each label's mean over the labelsets that hold it (n × q), from each labelset's k × n values."""
        votes, voters = np.zeros((self.n_labels_, parts[0].shape[1])), np.zeros(self.n_labels_)
        for labelset, part in zip(self.labelsets_, parts, strict=True):
            votes[list(labelset)] += part
            voters[list(labelset)] += 1
        return np.ascontiguousarray(votes.T / np.maximum(voters, 1))

    def _threshold(self) -> float:
        # A share equal to the threshold is on.
        return self.threshold_ - 1e-9


def _distances(X: Matrix) -> Array:
    n = X.shape[0]
    distances = np.empty((n, n), np.float32)
    for rows in blocks(n, 256):
        check_cancelled()
        distances[rows, : rows.stop] = squared_distances(X[rows], X[: rows.stop])
        distances[: rows.start, rows] = distances[rows, : rows.start].T
    np.fill_diagonal(distances, 0)
    return distances


def _kernel_less_one(distances: Array, gamma: float) -> Array:
    """The RBF kernel minus 1, which stays precise at a tiny gamma. An intercept absorbs the shift."""
    # Beyond this bound the kernel is 0 or 1 anyway, and single precision would overflow.
    K = distances * -min(gamma, 1e25)
    return np.expm1(K, out=K)


def _choose(
    sums: KernelSums, k: int, beta: float, disjoint: bool, unweighted: bool, seed: int
) -> list[Labelset]:
    rng = stream(seed, "labelsets")
    if disjoint:
        return disjoint_labelsets(sums, k, beta, rng)
    return overlapping_labelsets(sums, k, beta, unweighted, rng)


def _fit_machines(labelset: Labelset, K: Array, Y: Array, C: float) -> _Machines:
    classes, class_of = label_patterns(Y[:, labelset])
    coefficients, decisions = np.zeros((2, len(classes), len(Y)))
    intercepts = np.zeros(len(classes))
    # With two classes the second SVM would mirror the first, and a constant 0 picks the same winner.
    for number in range(len(classes) if len(classes) > 2 else len(classes) - 1):
        coefficients[number], intercepts[number], decisions[number] = kernel_svm(K, class_of == number, C)
    return _Machines(classes, as_csr(coefficients), intercepts, decisions.argmax(axis=0))


def _row_f_measure(Y: Array, on: Array) -> float:
    counts = row_counts(Y, on)
    precision, recall = counts.precision.mean(), counts.recall.mean()
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def _winners(
    rows: slice,
    X: Matrix,
    placement: Placement,
    support: Matrix,
    gamma: float,
    coefficients: Matrix,
    intercepts: Array,
    combinations: list[Array],
    with_confidence: bool,
) -> tuple[Array, list[Array]]:
    """The winning combinations, n × labelsets, and each labelset's confidence in its labels, k × n."""
    queries = placement(X[rows])
    decisions = (
        coefficients @ _kernel_less_one(squared_distances(support, queries), gamma) + intercepts[:, None]
    )
    parts = np.split(decisions, np.cumsum([len(classes) for classes in combinations])[:-1])
    confidence = list(map(_confidence, parts, combinations)) if with_confidence else []
    return np.column_stack([part.argmax(axis=0) for part in parts]), confidence


def _confidence(decisions: Array, classes: Array) -> Array:
    """Confidence in each label, from how far the best combination with it leads the best without it."""
    leads = [
        decisions[has].max(axis=0, initial=-np.inf) - decisions[~has].max(axis=0, initial=-np.inf)
        for has in classes.T == 1
    ]
    return expit(leads)
