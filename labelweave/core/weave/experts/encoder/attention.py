"""An attention head for each label, over the frozen tokens: label-specific features for text.

A token's score is its product with the label's vector. The row's log-odds are the mean of those scores,
weighted by their softmax, so a label can rest on one word of a long text. The vector starts as the
label's name.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.states import TokenStates
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import check_cancelled
from labelweave.core.stored import stored
from labelweave.core.weave.calibration import smoothed_rates
from labelweave.core.weave.experts.encoder.names import NameMatcher

_DROPOUT, _MASKS = 0.2, 512
_STEP, _BIAS_STEP = 0.035, 0.02
_MOMENTUM, _MEMORY = 0.8, 0.98
_MOST_PASSES, _FEWEST_PASSES, _ROWS_SEEN = 12, 4, 40_000
_STEPS_PER_PASS, _FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 32, 8, 64
_SHARED = 0.3
_NAME_LENGTH = 16


@stored("weave.encoder.attention")
@dataclass
class Attention:
    centre: Array  # the mean token of the training rows
    vectors: Array  # width × q
    biases: Array

    def log_odds(self, states: TokenStates) -> Array:
        """n × q."""
        return _attend(states.directions(self.centre) @ self.vectors, states.starts)[0] + self.biases

    def weights(self, states: TokenStates) -> Array:
        """Tokens × q: the share of each label's attention that a token has within its text."""
        return _attend(states.directions(self.centre) @ self.vectors, states.starts)[1]


def passes(n: int) -> int:
    return int(np.clip(_ROWS_SEEN // n, _FEWEST_PASSES, _MOST_PASSES))


def fit_attention(states: TokenStates, Y: Matrix, rows: Array, names: NameMatcher, seed: int) -> Attention:
    """Fits on `rows`, by stochastic gradient descent with dropout."""
    random, centre = stream(seed, "attention"), names.centre
    start = np.ascontiguousarray(_NAME_LENGTH * names.trust * names.words.T, np.float32)
    head = Attention(centre, start, np.zeros(Y.shape[1], np.float32))
    typical = head.log_odds(states[random.permutation(rows)[:128]]).mean(axis=0)
    head.biases += logit(smoothed_rates(Y[rows])) - typical
    masks = ((random.random((_MASKS, len(centre))) > _DROPOUT) / (1 - _DROPOUT)).astype(np.float32)
    size = int(np.clip(len(rows) // _STEPS_PER_PASS, _FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS))
    orders = [random.permutation(rows) for _ in range(passes(len(rows)))]
    batches = [order[part] for order in orders for part in blocks(len(rows), size)]
    velocity, squares = np.zeros_like(start), np.zeros((2, Y.shape[1]), np.float32)
    for step, batch in enumerate(batches):
        check_cancelled()
        seen = states[batch]
        tokens, starts = seen.directions(centre), seen.starts
        tokens *= masks[random.integers(_MASKS, size=len(tokens))]
        scores = tokens @ head.vectors
        means, weights = _attend(scores, starts)
        errors = expit(means + head.biases)
        _backpropagate(errors, Y.indptr, Y.indices, batch, scores, means, weights, starts)
        gradient, bias_gradient = tokens.T @ weights, errors.sum(axis=0)
        latest = np.array([np.einsum("ij,ij->j", gradient, gradient) / len(centre), bias_gradient**2])
        squares += max(1 - _MEMORY, 1 / (step + 1)) * (latest - squares)
        # A label's step is scaled by its own gradients, as in Adam, but also by everyone's. Otherwise
        # a label with hardly any rows would take full steps away from its name.
        sizes = (1 - step / len(batches)) / np.sqrt(
            squares + _SHARED * squares.mean(axis=1, keepdims=True) + 1e-12
        )
        _descend(head.vectors, velocity, gradient, _STEP * sizes[0])
        head.biases -= _BIAS_STEP * sizes[1] * bias_gradient
    return head


def _attend(scores: Array, starts: Array) -> tuple[Array, Array]:
    """Each row's softmax-weighted mean of its tokens' scores (n × q), and the weights (tokens × q)."""
    # Scores are products with unit vectors, and stay well inside these limits.
    weights = np.exp(scores.clip(-60, 60))
    return _weighted_means(scores, weights, starts), weights


@kernel
def _weighted_means(scores: Array, weights: Array, starts: Array) -> Array:
    """Also scales each row's `weights` to a sum of 1, in place."""
    q = scores.shape[1]
    means = np.zeros((len(starts) - 1, q), np.float32)
    for row in range(len(means)):
        total, mean = np.zeros(q, np.float32), means[row]
        for token in range(starts[row], starts[row + 1]):
            weight = weights[token]
            for label in range(q):
                total[label] += weight[label]
        for token in range(starts[row], starts[row + 1]):
            weight, score = weights[token], scores[token]
            for label in range(q):
                weight[label] /= total[label]
                mean[label] += weight[label] * score[label]
    return means


@kernel
def _backpropagate(
    errors: Array, label_starts: Array, labels: Array, batch: Array, scores: Array, means: Array,
    weights: Array, starts: Array,
) -> None:  # fmt: skip
    """Turns probabilities into `errors`, and `weights` into the loss's gradient by each token's score."""
    for i, row in enumerate(batch):
        error, mean = errors[i], means[i]
        for at in range(label_starts[row], label_starts[row + 1]):
            error[labels[at]] -= 1
        for token in range(starts[i], starts[i + 1]):
            weight, score = weights[token], scores[token]
            for label in range(len(error)):
                weight[label] *= error[label] * (np.float32(1) + score[label] - mean[label])


@kernel
def _descend(vectors: Array, velocities: Array, gradients: Array, sizes: Array) -> None:
    for j in range(len(vectors)):
        vector, velocity, gradient = vectors[j], velocities[j], gradients[j]
        for label in range(len(sizes)):
            velocity[label] += np.float32(1 - _MOMENTUM) * (gradient[label] - velocity[label])
            vector[label] -= sizes[label] * velocity[label]
