"""The network's training steps, one row at a time, so that sparse rows touch only their own weights."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.compiled import kernel

UNITS = 128
_INPUT_RATE, _OUTPUT_RATE = 0.06, 0.03
_BIAS_RATE_SHARE = 0.3
_INPUTS_KEPT, _UNITS_KEPT = 0.8, 0.5
_SMALL_ERROR = 0.01


@kernel(fastmath=True)
def descend(
    starts: Array, columns: Array, values: Array, Y: Array, order: Array, chance: Array, gain: float,
    inputs: Array, hidden_bias: Array, outputs: Array, output_bias: Array,
    input_squares: Array, output_squares: Array,
) -> None:  # fmt: skip
    hidden, passed = np.empty(UNITS, np.float32), np.empty(UNITS, np.float32)
    back = np.empty(UNITS, np.float32)
    kept_columns, kept_values = np.zeros(len(inputs) + 4, np.uint32), np.zeros(len(inputs) + 4, np.float32)
    same_columns = len(columns) < len(values)
    # Random numbers are read from a table, starting at a new place for each row.
    wrap, place = len(chance) - 1, 0
    for row in order:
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
        _learn_outputs(outputs, output_bias, output_squares, hidden, Y[row], chance, place, back)
        for u in range(UNITS):
            back[u] *= passed[u]
        _learn_inputs(
            inputs, hidden_bias, input_squares, kept_columns, kept_values, count, np.float32(gain), back
        )


@kernel(fastmath=True, inline="always")
def _mean_square(values: Array) -> np.float32:
    total = np.float32(0)
    for u in range(UNITS):
        total += values[u] * values[u]
    return total / np.float32(UNITS)


@kernel(fastmath=True, inline="always")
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


@kernel(fastmath=True, inline="always")
def _learn_outputs(
    outputs: Array,
    bias: Array,
    squares: Array,
    hidden: Array,
    labels: Array,
    chance: Array,
    place: int,
    back: Array,
) -> None:
    """Fills `back` with the gradient at the hidden layer."""
    one, small = np.float32(1), np.float32(_SMALL_ERROR)
    activity = _mean_square(hidden)
    for u in range(UNITS):
        back[u] = 0
    for c in range(len(outputs)):
        log_odds = bias[c]
        for u in range(UNITS):
            log_odds += outputs[c, u] * hidden[u]
        error = one / (one + np.exp(min(-log_odds, np.float32(30)))) - np.float32(labels[c])
        # Most labels are plainly off. Their small errors are applied seldom, and larger to make up.
        if abs(error) < small:
            if chance[np.uint64((place + 7 * c) & (len(chance) - 1))] * small >= abs(error):
                continue
            error = small if error > 0 else -small
        squares[c] += error * error * activity
        step = np.float32(_OUTPUT_RATE) * error / np.sqrt(squares[c])
        bias[c] -= step * np.float32(_BIAS_RATE_SHARE)
        for u in range(UNITS):
            back[u] += error * outputs[c, u]
            outputs[c, u] -= step * hidden[u]


@kernel(fastmath=True, inline="always")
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
