"""An expert with one hidden layer. The labels share it, which is how rare ones learn from common ones."""

import time
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelweave.core.arrays import Array, Matrix, label_counts, squared_norms
from labelweave.core.distances import dense_products
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.logistic import log_losses
from labelweave.core.stored import derived, stored
from labelweave.core.weave import costs
from labelweave.core.weave.experts.backpropagation import UNITS, descend
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.row_sums import PRODUCT, Panels, aligned_zeros
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

# What an unknown cell holds in the labels that the functions below take.
_UNKNOWN = 2
_INPUT_LENGTH = 1.5
_INITIAL_SPREAD = 0.17
_MOST_EPOCHS = 16
# Training does not divide among workers, and by this many rows it has little left to learn.
MOST_STEPS = 10**6
_FEWEST_STEPS_PER_EPOCH = 1000
_STEPS_BETWEEN_CHECKS = 10_000
# Fold models are averaged if together they stay under this many weights; else one is fitted to all rows.
_MOST_AVERAGED_WEIGHTS = 5 * 10**6


@stored("weave.network")
@dataclass(eq=False)
class FittedNetwork:
    inputs: Array  # d × units
    hidden_bias: Array
    outputs: Array  # q × units
    output_bias: Array

    def scores(self, inputs: Inputs) -> Array:
        X = inputs.quantile_or_idf
        hidden = (
            dense_products(X, self.inputs) if inputs.is_sparse else self._panels.sum_over_features(X, PRODUCT)
        )
        # In single precision, the next product would let a score depend on the rows beside it.
        return expit(self._from_hidden(hidden.astype(float)))[None]

    @derived
    def _panels(self) -> Panels:
        return Panels(self.inputs)

    def log_odds(self, X: Matrix) -> Array:
        """For use in training, while the weights still change."""
        return self._from_hidden(X @ self.inputs)

    def _from_hidden(self, hidden: Array) -> Array:
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden) @ self.outputs.T + self.output_bias


@dataclass(frozen=True)
class _FoldFit:
    network: FittedNetwork | None
    held_out: Array
    epochs: int


@dataclass(frozen=True)
class Progress:
    """All that a descent has learnt, with which another can go on."""

    network: FittedNetwork
    squares: list[Array]  # of the gradients so far: for each feature, and for each label
    gain: float


def with_unknown(Y: Matrix, unknown: Matrix | None) -> Matrix:
    """The labels as `Descent` takes them."""
    return Y if unknown is None else Y + sparse.csr_array(unknown) * np.uint8(_UNKNOWN)


def most_epochs(rows: int) -> int:
    return min(_MOST_EPOCHS, max(1, round(MOST_STEPS / rows)))


class NetworkExpert(Expert):
    name = "network"

    def cost(self, training: Training) -> float:
        n, q = training.Y.shape
        passes = min(_MOST_EPOCHS / 2, most_epochs(n)) * max(1, _FEWEST_STEPS_PER_EPOCH / n)
        return costs.network_seconds(training.shape, q, passes)

    def fit(self, training: Training, allowance: float) -> Candidate:
        runner, inputs, Y, splits = training.runner, training.inputs, training.Y, training.splits
        Y = with_unknown(Y, training.unknown)
        shape = training.shape
        # On wide rows, averaging would take most of a prediction's time, for no gain.
        small = not shape.is_wide and splits.folds * shape.columns * UNITS <= _MOST_AVERAGED_WEIGHTS
        averaged = (splits.folds > 1 and small) or not splits.refits
        allowance /= splits.folds + (not averaged)
        seconds = self.cost(training)
        if splits.folds == 1 and not averaged:
            # As a task of its own, the second fit would queue behind the other experts and end alone.
            fit = runner.submit(
                "network", _fit_twice, inputs, Y, splits, allowance, seconds=2 * seconds
            ).result()
            return Candidate(self.name, fit.network, fit.held_out[None], (True,), skips_unknown=True)
        fits = runner.map(
            "network", _fit_fold, range(splits.folds), inputs, Y, splits,
            keep=averaged, allowance=allowance, unit="inner folds", seconds=seconds,
        ).result()  # fmt: skip
        if averaged:
            network = _average([fit.network for fit in fits if fit.network])
        else:
            epochs = round(np.mean([fit.epochs for fit in fits]))
            network = runner.submit(
                "network", _refit, inputs, Y, epochs, splits.seed, allowance, seconds=seconds
            ).result()
        return Candidate(
            self.name, network, splits.join([fit.held_out for fit in fits])[None], (True,), skips_unknown=True
        )


def _fit_twice(inputs: Inputs, Y: Matrix, splits: Splits, allowance: float) -> _FoldFit:
    fit = _fit_fold(0, inputs, Y, splits, keep=False, allowance=allowance)
    return replace(fit, network=_refit(inputs, Y, fit.epochs, splits.seed, allowance))


def _fit_fold(fold: int, inputs: Inputs, Y: Matrix, splits: Splits, keep: bool, allowance: float) -> _FoldFit:
    """Trains until the held-out loss has failed to fall twice running."""
    train, held = splits.split(fold)
    descent = Descent(inputs.quantile_or_idf, Y, train, stream(splits.seed, "network", fold), allowance)
    held_X, held_Y = inputs.quantile_or_idf[held], Y[held].toarray()
    counted = held_Y != _UNKNOWN if held_Y.max() == _UNKNOWN else True
    best, lowest = _FoldFit(None, np.empty(0), 0), np.inf
    for epoch in range(1, most_epochs(Y.shape[0]) + 1):
        in_time = descent.run_epoch()
        log_odds = descent.network.log_odds(held_X)
        loss = float(log_losses(log_odds, held_Y).sum(dtype=float, where=counted))
        if loss < lowest or not best.epochs:
            network = descent.network
            copy = FittedNetwork(*(weights.copy() for weights in vars(network).values())) if keep else None
            best, lowest = _FoldFit(copy, expit(log_odds), epoch), loss
        if epoch - best.epochs >= 2 or not in_time:
            break
    return best


def _refit(inputs: Inputs, Y: Matrix, epochs: int, seed: int, allowance: float) -> FittedNetwork:
    descent = Descent(inputs.quantile_or_idf, Y, np.arange(Y.shape[0]), stream(seed, "network"), allowance)
    for _ in range(epochs):
        if not descent.run_epoch():
            break
    return descent.network


def _average(networks: list[FittedNetwork]) -> FittedNetwork:
    """One wide network whose log-odds are the mean of theirs."""
    return FittedNetwork(
        np.hstack([network.inputs for network in networks]),
        np.hstack([network.hidden_bias for network in networks]),
        np.hstack([network.outputs for network in networks]) / len(networks),
        np.mean([network.output_bias for network in networks], axis=0),
    )


def _random_weights(rng: np.random.Generator, rows: int, spread: float) -> Array:
    weights = aligned_zeros(rows, UNITS)
    rng.random(dtype=np.float32, out=weights)
    weights -= 0.5
    weights *= np.float32(spread)
    return weights


def _aligned_copy(weights: Array) -> Array:
    copy = aligned_zeros(*weights.shape)
    copy[:] = weights
    return copy


def _as_lists(X: Matrix) -> tuple[Array, Array, Array]:
    """Where each row starts, its columns and its values. One list of columns serves all dense rows."""
    if sparse.issparse(X):
        return X.indptr.astype(np.int64), X.indices, X.data
    n, d = X.shape
    return np.arange(n + 1) * d, np.arange(d, dtype=np.int32), X.ravel()


class Descent:
    """Stochastic gradient descent with dropout, and an AdaGrad rate for each feature and each label."""

    def __init__(
        self, X: Matrix, Y: Matrix, rows: Array, rng: np.random.Generator, allowance: float,
        start: Progress | None = None,
    ) -> None:  # fmt: skip
        self._deadline = time.monotonic() + allowance
        self._X, self._Y, self._rows, self._rng = X, Y, rows, rng
        if start is not None:
            self.network = FittedNetwork(*map(_aligned_copy, vars(start.network).values()))
            self._squares, self._gain = [squares.copy() for squares in start.squares], start.gain
            return
        d, q = X.shape[1], Y.shape[1]
        gain = _INPUT_LENGTH / (float(np.sqrt(squared_norms(X[rows[:5000]]).mean())) or 1)
        self._gain = gain
        own = Y[rows]
        rates = (label_counts(own == 1) + 0.5) / (len(rows) - label_counts(own == _UNKNOWN) + 1)
        self.network = FittedNetwork(
            _random_weights(rng, d, _INITIAL_SPREAD * gain),
            np.zeros(UNITS, dtype=np.float32),
            _random_weights(rng, q, _INITIAL_SPREAD),
            logit(rates).astype(np.float32),
        )
        self._squares = [np.full(d + 1, 1e-3, dtype=np.float32), np.full(q, 0.1, dtype=np.float32)]

    @property
    def progress(self) -> Progress:
        return Progress(self.network, self._squares, self._gain)

    def run_epoch(self) -> bool:
        """Trains for one epoch, and returns False if time ran out."""
        passes = -(-_FEWEST_STEPS_PER_EPOCH // max(len(self._rows), 100))
        order = np.concatenate([self._rng.permutation(self._rows) for _ in range(passes)])
        for first in range(0, len(order), _STEPS_BETWEEN_CHECKS):
            check_cancelled()
            chance = self._rng.random(2**14, dtype=np.float32)
            # Copying the rows into their order costs far less than waiting for each from memory.
            rows = order[first : first + _STEPS_BETWEEN_CHECKS]
            labels = self._Y[rows]
            descend(
                *_as_lists(self._X[rows]), labels.indptr, labels.indices, labels.data != _UNKNOWN,
                chance, self._gain, *vars(self.network).values(), *self._squares,
            )  # fmt: skip
            if time.monotonic() > self._deadline:
                return False
        return True
