"""The network's training steps, one row at a time, so that sparse rows touch only their own weights."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import INNER, kernel

UNITS = 128
_INPUT_RATE, _OUTPUT_RATE = 0.06, 0.03
_BIAS_RATE_SHARE = 0.3
_INPUTS_KEPT, _UNITS_KEPT = 0.8, 0.5
_SMALL_ERROR = 0.01
_part = kernel(**INNER, forceinline=True, fastmath=True)


@kernel(fastmath=True)
def descend(
    starts: Array, columns: Array, values: Array, label_starts: Array, labels: Array, known: Array,
    chance: Array, gain: float, inputs: Array, hidden_bias: Array, outputs: Array, output_bias: Array,
    input_squares: Array, output_squares: Array,
) -> None:  # fmt: skip
    """One step of gradient descent for each row, in place.

    `known` says for each of the rows' `labels` whether it is true, and not unknown. `chance` is a table of
    uniform random numbers.
    """
    hidden, passed = np.empty(UNITS, np.float32), np.empty(UNITS, np.float32)
    back = np.empty(UNITS, np.float32)
    kept_columns, kept_values = np.zeros(len(inputs) + 4, np.uint32), np.zeros(len(inputs) + 4, np.float32)
    errors, learners = np.empty(len(outputs), np.float32), np.empty(len(outputs), np.uint32)
    same_columns = len(columns) < len(values)
    # Random numbers are read from a table, starting at a new place for each row.
    wrap, place = len(chance) - 1, 0
    for row in range(len(starts) - 1):
        place = (place * 5 + 12345) & wrap
        kept, first_column = np.uint64(0), starts[row] * same_columns
        for at in range(starts[row], starts[row + 1]):
            kept_columns[kept] = columns[np.uint64(at - first_column)]
            kept_values[kept] = values[np.uint64(at)] * np.float32(1 / _INPUTS_KEPT)
            kept += np.uint64(chance[np.uint64((place + at) & wrap)] < np.float32(_INPUTS_KEPT))
        count = np.int64(kept)
        _forward(inputs, hidden_bias, kept_columns, kept_values, count, hidden)
        for u in range(UNITS):
            on = (hidden[u] > 0) & (chance[np.uint64(place // 2 + u)] < np.float32(_UNITS_KEPT))
            passed[u] = np.float32(on) * np.float32(1 / _UNITS_KEPT)
            hidden[u] *= passed[u]
        _predict(outputs, output_bias, hidden, errors)
        for at in range(label_starts[row], label_starts[row + 1]):
            errors[labels[at]] = errors[labels[at]] - 1 if known[at] else 0
        learning = _thin_errors(errors, chance, place, learners)
        _learn_outputs(outputs, output_bias, output_squares, hidden, learners, learning, errors, back)
        for u in range(UNITS):
            back[u] *= passed[u]
        _learn_inputs(
            inputs, hidden_bias, input_squares, kept_columns, kept_values, count, np.float32(gain), back
        )


@_part
def _mean_square(values: Array) -> np.float32:
    total = np.float32(0)
    for u in range(UNITS):
        total += values[u] * values[u]
    return total / np.float32(UNITS)


@_part
def _forward(inputs: Array, bias: Array, columns: Array, values: Array, count: int, hidden: Array) -> None:
    for u in range(UNITS):
        hidden[u] = bias[u]
    # Four features at a time, padded with zeros, to write the hidden layer less often.
    values[count] = values[count + 1] = values[count + 2] = 0
    for i in range(0, count, 4):
        a, b, c, d = columns[i], columns[i + 1], columns[i + 2], columns[i + 3]
        xa, xb, xc, xd = values[i], values[i + 1], values[i + 2], values[i + 3]
        for u in range(UNITS):
            hidden[u] += xa * inputs[a, u] + xb * inputs[b, u] + xc * inputs[c, u] + xd * inputs[d, u]


@_part
def _sigmoid(log_odds: np.float32) -> np.float32:
    """The sigmoid to three digits, by a Taylor series and squaring, since `exp` would not be vectorised."""
    x = min(max(-log_odds, np.float32(-16)), np.float32(16)) * np.float32(1 / 32)
    one = power = np.float32(1)
    for term in range(5, 0, -1):
        power = one + power * x * np.float32(1 / term)
    for _ in range(5):
        power *= power
    return one / (one + power)


@_part
def _predict(outputs: Array, bias: Array, hidden: Array, probabilities: Array) -> None:
    # Four labels at a time, the last repeated if need be, to read the hidden layer less often.
    last = len(outputs) - 1
    for first in range(0, len(outputs), 4):
        a, b = np.uint32(first), np.uint32(min(first + 1, last))
        c, d = np.uint32(min(first + 2, last)), np.uint32(min(first + 3, last))
        za, zb, zc, zd = bias[a], bias[b], bias[c], bias[d]
        for u in range(UNITS):
            za += outputs[a, u] * hidden[u]
            zb += outputs[b, u] * hidden[u]
            zc += outputs[c, u] * hidden[u]
            zd += outputs[d, u] * hidden[u]
        probabilities[a], probabilities[b], probabilities[c], probabilities[d] = za, zb, zc, zd
    for label in range(len(outputs)):
        probabilities[label] = _sigmoid(probabilities[label])


@_part
def _thin_errors(errors: Array, chance: Array, place: int, learners: Array) -> np.int64:
    """Lists in `learners` the labels that learn from this row, and returns their number.

    Most errors are tiny. To save time, those are applied only at random, and scaled up to stay unbiased.
    """
    small, count = np.float32(_SMALL_ERROR), np.uint64(0)
    for c in range(len(errors)):
        size = abs(errors[c])
        errors[c] = np.copysign(max(size, small), errors[c])
        learners[count] = c
        count += np.uint64(chance[np.uint64((place + 7 * c) & (len(chance) - 1))] * small < size)
    return np.int64(count)


@_part
def _learn_outputs(
    outputs: Array,
    bias: Array,
    squares: Array,
    hidden: Array,
    learners: Array,
    count: int,
    errors: Array,
    back: Array,
) -> None:
    """Fills `back` with the gradient at the hidden layer."""
    activity = _mean_square(hidden)
    for u in range(UNITS):
        back[u] = 0
    for i in range(count):
        c = learners[i]
        error = errors[c]
        squares[c] += error * error * activity
        step = np.float32(_OUTPUT_RATE) * error / np.sqrt(squares[c])
        bias[c] -= step * np.float32(_BIAS_RATE_SHARE)
        for u in range(UNITS):
            weight = outputs[c, u]
            back[u] += error * weight
            outputs[c, u] = weight - step * hidden[u]


@_part
def _learn_inputs(
    inputs: Array,
    bias: Array,
    squares: Array,
    columns: Array,
    values: Array,
    count: int,
    gain: float,
    back: Array,
) -> None:
    """`gain` brings the rows to a standard length. The weights absorb it, so prediction need not know."""
    size, rate = _mean_square(back), np.float32(_INPUT_RATE)
    squares[-1] += size
    step = rate * np.float32(_BIAS_RATE_SHARE) / np.sqrt(squares[-1])
    for u in range(UNITS):
        bias[u] -= step * back[u]
    for i in range(count):
        column, value = columns[i], values[i] * gain
        squares[column] += value * value * size
        step = rate * gain * value / np.sqrt(squares[column])
        for u in range(UNITS):
            inputs[column, u] -= step * back[u]
