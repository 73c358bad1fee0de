"""Classifier chains, alone and in an ensemble."""

from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.base import Ensemble
from labelweave.core.ensembles.learners import Learner, Subproblem
from labelweave.core.errors import UserError
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner
from labelweave.core.stored import stored


class _Chains(Ensemble):
    """Chains of binary models, or *links*. Links train in parallel, on true labels, and predict in order."""

    _keeps_probabilities = True

    def _draw_chains(self, n: int, q: int) -> tuple[Array, Array | None]:
        """Each chain's label order, and how often each row is in its sample (None if all are in once)."""
        raise NotImplementedError

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.orders_, samples = self._draw_chains(*Y.shape)
        learner, prepared = self._prepare(X, runner, n_extra=Y.shape[1])
        links = list(product(*map(range, self.orders_.shape)))
        seconds = learner.seconds(X) + 1e-9 * Y.size
        chains = {"orders": self.orders_, "samples": samples}
        models = runner.map(
            "train links", _fit_link, links, learner, prepared, Y, unit="links", seconds=seconds, **chains
        )
        self.models_ = learner.join(models.result())

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._mean_probabilities(X, runner, self.orders_.ravel(), chained=True)

    def _decide(self, scores: Array) -> Array:
        return scores >= 0.5


@stored("ClassifierChain")
class ClassifierChain(_Chains):
    """A classifier chain (Read et al., 2011): each label's model also sees the labels before it.

    A label's score (n × q) is its probability given the earlier decisions, and it is on from 0.5.

    Parameters
    ----------
    order : permutation of 0 … q − 1, "random" or None, default=None
        None is the order of the columns.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.

    Attributes
    ----------
    orders_ : array of shape (1, q)
    """

    _parameter_constraints: dict[str, Any] = {
        **Ensemble._parameter_constraints,
        "order": ["array-like", StrOptions({"random"}), None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        order: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.order = order

    def _draw_chains(self, n: int, q: int) -> tuple[Array, None]:
        if isinstance(self.order, str):
            return stream(resolve_seed(self.random_state), "order").permutation(q)[None], None
        order = np.arange(q) if self.order is None else np.asarray(self.order)
        if not np.array_equal(np.sort(order), np.arange(q)):
            raise UserError(f"order must list each label number from 0 to {q - 1} once.")
        return order.astype(np.int64)[None], None


@stored("ECC")
class ECC(_Chains):
    """An ensemble of classifier chains (Read et al., 2011), each with a random order and a bootstrap sample.

    A label's score (n × q) is its mean probability over the chains, and it is on from 0.5.

    Parameters
    ----------
    n_chains : int, default=10
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.

    Attributes
    ----------
    orders_ : array of shape (n_chains, q)
    """

    _parameter_constraints: dict[str, Any] = {
        **Ensemble._parameter_constraints,
        "n_chains": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_chains: int = 10,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.n_chains = n_chains

    def _draw_chains(self, n: int, q: int) -> tuple[Array, Array]:
        seed = resolve_seed(self.random_state)
        streams = [stream(seed, "chain", chain) for chain in range(self.n_chains)]
        orders = np.array([rng.permutation(q) for rng in streams])
        samples = [np.bincount(rng.integers(n, size=n), minlength=n) for rng in streams]
        return orders, np.array(samples, dtype=np.int32)


def _fit_link(
    link: tuple[int, int], learner: Learner, prepared: Any, Y: Array, orders: Array, samples: Array | None
) -> Any:
    chain, position = link
    weights = None if samples is None else samples[chain]
    classes = Y[:, orders[chain, position]]
    return learner.fit(prepared, Subproblem(link, classes, 2, weights, Y, orders[chain, :position]))
