"""An expert with one hidden layer. The labels share it, which is how rare ones learn from common ones."""

import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelweave.core.arrays import Array, Matrix, squared_norms, stored_values
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.seeds import stream
from labelweave.core.stored import stored
from labelweave.core.weave.backpropagation import UNITS, descend
from labelweave.core.weave.expert import Plan, Trial
from labelweave.core.weave.views import Views

_INPUT_LENGTH = 1.5
_INITIAL_SPREAD = 0.17
_MOST_EPOCHS = 16
_FEWEST_STEPS_PER_EPOCH = 1000
_STEPS_BETWEEN_CHECKS = 10_000
# Fold models are averaged if together they stay under this many weights; else one is fitted to all rows.
_MOST_AVERAGED_WEIGHTS = 5 * 10**6


@stored("weave.network")
@dataclass
class Network:
    inputs: Array  # d × units
    hidden_bias: Array
    outputs: Array  # q × units
    output_bias: Array

    def scores(self, views: Views) -> Array:
        # Dense products in single precision would let a score depend on the rows beside it.
        X = views.even
        hidden = (X @ self.inputs).astype(float) if views.is_sparse else X.astype(float) @ self.inputs
        return expit(self._from_hidden(hidden))[None]

    def log_odds(self, X: Matrix) -> Array:
        return self._from_hidden(X @ self.inputs)

    def _from_hidden(self, hidden: Array) -> Array:
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden) @ self.outputs.T + self.output_bias


@dataclass(frozen=True)
class _Fitted:
    network: Network | None
    held_out: Array
    epochs: int


def network_seconds(views: Views, Y: Array) -> float:
    """For one fit."""
    work = stored_values(views.even) + 2 * Y.size + 30 * len(Y)
    return 2e-8 * work * _MOST_EPOCHS / 2 * max(1, _FEWEST_STEPS_PER_EPOCH / len(Y))


def try_network(runner: Runner, views: Views, Y: Array, plan: Plan, allowance: float) -> Trial:
    X = views.even
    small = plan.folds * X.shape[1] * UNITS <= _MOST_AVERAGED_WEIGHTS
    averaged = (plan.folds > 1 and small) or not plan.refits
    allowance /= plan.folds + (not averaged)
    seconds = network_seconds(views, Y)
    fits = runner.map(
        "network", _fit_fold, range(plan.folds), X, Y, plan, averaged, allowance,
        unit="inner folds", seconds=seconds,
    ).result()  # fmt: skip
    if averaged:
        network = _average([fit.network for fit in fits if fit.network])
    else:
        epochs = round(np.mean([fit.epochs for fit in fits]))
        network = runner.submit(
            "network", _refit, X, Y, epochs, plan.seed, allowance, seconds=seconds
        ).result()
    return Trial("network", network, plan.join([fit.held_out for fit in fits])[None], probabilistic=(True,))


def _fit_fold(fold: int, X: Matrix, Y: Array, plan: Plan, keep: bool, allowance: float) -> _Fitted:
    """Trains until the held-out loss has failed to fall twice running."""
    train, held = plan.split(fold)
    training = _Training(X, Y, train, stream(plan.seed, "network", fold), allowance)
    held_X, held_Y = X[held], Y[held]
    best, lowest = _Fitted(None, np.empty(0), 0), np.inf
    for epoch in range(1, _MOST_EPOCHS + 1):
        in_time = training.run_epoch()
        log_odds = training.network.log_odds(held_X)
        loss = float((np.logaddexp(0, log_odds) - held_Y * log_odds).sum())
        if loss < lowest or not best.epochs:
            network = training.network
            copy = Network(*(weights.copy() for weights in vars(network).values())) if keep else None
            best, lowest = _Fitted(copy, expit(log_odds), epoch), loss
        if epoch - best.epochs >= 2 or not in_time:
            break
    return best


def _refit(X: Matrix, Y: Array, epochs: int, seed: int, allowance: float) -> Network:
    training = _Training(X, Y, np.arange(len(Y)), stream(seed, "network"), allowance)
    for _ in range(epochs):
        if not training.run_epoch():
            break
    return training.network


def _average(networks: list[Network]) -> Network:
    """One wide network whose log-odds are the mean of theirs."""
    return Network(
        np.hstack([network.inputs for network in networks]),
        np.hstack([network.hidden_bias for network in networks]),
        np.hstack([network.outputs for network in networks]) / len(networks),
        np.mean([network.output_bias for network in networks], axis=0),
    )


class _Training:
    """Stochastic gradient descent with dropout, and an AdaGrad rate for each feature and each label."""

    def __init__(self, X: Matrix, Y: Array, rows: Array, rng: np.random.Generator, allowance: float) -> None:
        self._deadline = time.monotonic() + allowance
        self._Y, self._rows, self._rng = Y, rows, rng
        (n, d), q = X.shape, Y.shape[1]
        if sparse.issparse(X):
            self._rows_of_X = X.indptr.astype(np.int64), X.indices, X.data
        else:
            # One list of columns serves every row.
            self._rows_of_X = np.arange(n + 1) * d, np.arange(d, dtype=np.int32), X.ravel()
        gain = _INPUT_LENGTH / (float(np.sqrt(squared_norms(X[rows[:5000]]).mean())) or 1)
        self._gain = gain
        rates = (Y[rows].sum(axis=0) + 0.5) / (len(rows) + 1)
        self.network = Network(
            (rng.random((d, UNITS), dtype=np.float32) - 0.5) * np.float32(_INITIAL_SPREAD * gain),
            np.zeros(UNITS, dtype=np.float32),
            (rng.random((q, UNITS), dtype=np.float32) - 0.5) * np.float32(_INITIAL_SPREAD),
            logit(rates).astype(np.float32),
        )
        self._squares = np.full(d + 1, 1e-3, dtype=np.float32), np.full(q, 0.1, dtype=np.float32)

    def run_epoch(self) -> bool:
        """False if time ran out."""
        passes = -(-_FEWEST_STEPS_PER_EPOCH // max(len(self._rows), 100))
        order = np.concatenate([self._rng.permutation(self._rows) for _ in range(passes)])
        for first in range(0, len(order), _STEPS_BETWEEN_CHECKS):
            check_cancelled()
            chance = self._rng.random(2**14, dtype=np.float32)
            descend(
                *self._rows_of_X, self._Y, order[first : first + _STEPS_BETWEEN_CHECKS], chance, self._gain,
                *vars(self.network).values(), *self._squares,
            )  # fmt: skip
            if time.monotonic() > self._deadline:
                return False
        return True
