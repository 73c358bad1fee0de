"""Random k-labelsets."""

from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.labelsets import LabelsetEnsemble
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.votes import VotingClassifier


@stored("RAkEL")
class RAkEL(LabelsetEnsemble, VotingClassifier):
    """RAkEL (Tsoumakas, Katakis and Vlahavas, 2011): label powerset models on random labelsets.

    A label's score (n × q) is the share of its models that vote for it, and it is on from 0.5. Unlike the
    paper's, the first overlapping labelsets are drawn so as to cover every label.

    Parameters
    ----------
    k : int, default=3
        The size of a labelset, at most q.
    n_labelsets : int, default=None
        How many overlapping labelsets; None is 2q. At most as many as there are distinct ones.
    disjoint : bool, default=False
        Cut the shuffled labels into blocks of `k` instead. One label left over joins the last block.
    order_ties : bool, default=True
        Move each score slightly by the models' confidence, so that equal votes are ranked. Labels and
        review flags follow the votes alone.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.
    """

    _parameter_constraints: dict[str, Any] = {
        **LabelsetEnsemble._parameter_constraints,
        **VotingClassifier._parameter_constraints,
        "k": [Interval(Integral, 1, None, closed="left")],
        "n_labelsets": [Interval(Integral, 1, None, closed="left"), None],
        "disjoint": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        k: int = 3,
        n_labelsets: int | None = None,
        disjoint: bool = False,
        order_ties: bool = True,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.k = k
        self.n_labelsets = n_labelsets
        self.disjoint = disjoint
        self.order_ties = order_ties

    def training_summary(self) -> dict[str, Any]:
        left_out = int((self.ballots_.voters == 0).sum())
        note = f"{left_out} labels are in no labelset and are never predicted. Raise n_labelsets or k."
        return {"notes": [note] if left_out else []}

    def _fit(self, X: Matrix, Y: Matrix, runner: Runner) -> None:
        super()._fit(X, Y, runner)
        self._fit_ties(self.ballots_.voters)

    def _choose_labelsets(self, Y: Matrix, runner: Runner) -> list[Array]:
        q = Y.shape[1]
        k = min(int(self.k), q)
        rng = stream(resolve_seed(self.random_state), "labelsets")
        count = q // k if self.disjoint else min(self.n_labelsets or 2 * q, comb(q, k))
        # The model has a table of labelsets by labels, which is copied when it is sent or saved.
        require_memory(
            3.0 * count * q, f"RAkEL with {count:,} labelsets of {q:,} labels", "Use --method weave."
        )
        shuffled = rng.permutation(q)
        if self.disjoint:
            return np.split(shuffled, range(k, q - (k > 1), k))
        covering = np.resize(shuffled, (-(-q // k), k))[:count]
        chosen = {frozenset(labelset.tolist()): labelset for labelset in covering}
        while len(chosen) < count:
            labelset = rng.permutation(q)[:k].copy()
            chosen.setdefault(frozenset(labelset.tolist()), labelset)
        return list(chosen.values())

    def _decide(self, scores: Array) -> Array:
        return scores >= 0.5
