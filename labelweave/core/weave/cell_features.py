"""What the calibration's logistic model reads of each cell, compiled so that one row costs little."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, kernel

# So many features come from the blend. Two more follow for each score, and then its two interactions, if any.
BLEND_FEATURES = 11
_CELLS_IN_CACHE = 256
_single = np.float32


@kernel
def blend_rows(scores: Array, blend: Array) -> Array:
    """3 × n × q, from m × n × q: each cell's blend, and its row's largest and summed blend, clipped."""
    m, n, q = scores.shape
    blends = np.zeros((3, n, q), dtype=np.float32)
    for i in range(n):
        for k in range(m):
            for c in range(q):
                blends[0, i, c] += blend[k] * scores[k, i, c]
        top, total = _single(0), 0.0
        for c in range(q):
            top, total = max(top, _clip(blends[0, i, c])), total + _clip(blends[0, i, c])
        for c in range(q):
            blends[1, i, c], blends[2, i, c] = top, total
    return blends


@kernel
def cell_features(
    scores: Array, blends: Array, rates: Array, typical: float, probabilistic: Array, interactions: bool
) -> Array:
    """Features × cells, from the cells' scores (m × cells), blends (3 × cells) and labels' rates.

    `typical` is the mean logarithm of all labels' rates.
    """
    features = np.empty(
        (BLEND_FEATURES + (4 if interactions else 2) * len(scores), len(rates)), dtype=np.float32
    )
    _fill(scores, blends, rates, typical, probabilistic, np.int64(0), len(rates), features)
    return features


@kernel
def weighted_features(
    scores: Array, blends: Array, rates: Array, typical: float, probabilistic: Array, weights: Array
) -> Array:
    """`weights @ cell_features(...)`, summed in one fixed order."""
    sums = np.zeros(len(rates), dtype=np.float32)
    features = np.empty((len(weights), _CELLS_IN_CACHE), dtype=np.float32)
    for first in range(0, len(rates), _CELLS_IN_CACHE):
        part = sums[first : first + _CELLS_IN_CACHE]
        _fill(scores, blends, rates, typical, probabilistic, first, len(part), features)
        for k in range(len(features)):
            for j in range(len(part)):
                part[j] += weights[k] * features[k, j]
    return sums


@kernel
def _fill(
    scores: Array, blends: Array, rates: Array, typical: float, probabilistic: Array,
    first: int, count: int, out: Array,
) -> None:  # fmt: skip
    # Each loop writes few rows, since the compiler vectorises none that writes many.
    rates, blended, tops, totals = rates[first:], blends[0, first:], blends[1, first:], blends[2, first:]
    for j in range(count):
        prior = _log(rates[j] / (_single(1) - rates[j])) - _single(typical)
        out[0, j], out[1, j] = prior, prior * prior
    for j in range(count):
        out[2, j], out[3, j] = tops[j], totals[j]
    for j in range(count):
        out[4, j], out[5, j] = _clip(blended[j]), np.sqrt(_clip(blended[j]))
    for j in range(count):
        share = _clip(blended[j])
        out[6, j], out[7, j] = share / (tops[j] + _single(0.02)), _log(_single(1.02) - share)
    for j in range(count):
        out[9, j] = _surprise(blended[j], rates[j])
    for j in range(count):
        out[8, j], out[10, j] = out[0, j] * out[4, j], out[0, j] * out[9, j]
    for k in range(len(scores)):
        own, plain, curved = scores[k, first:], out[BLEND_FEATURES + 2 * k], out[BLEND_FEATURES + 2 * k + 1]
        for j in range(count):
            plain[j] = _clip(own[j])
        if probabilistic[k]:
            for j in range(count):
                curved[j] = _log((plain[j] + _single(3e-4)) / (_single(1.01) - plain[j]))
        else:
            for j in range(count):
                curved[j] = _surprise(own[j], rates[j])
        if len(out) > BLEND_FEATURES + 2 * len(scores):
            by_prior = BLEND_FEATURES + 2 * len(scores) + k
            for j in range(count):
                out[by_prior, j], out[by_prior + len(scores), j] = (
                    out[0, j] * curved[j],
                    out[9, j] * curved[j],
                )


@inlined
def _clip(score: np.float32) -> np.float32:
    """To the range from 0 to 1. NaN stays NaN, so that it is refused and not read as "no"."""
    return _single(0) if score < 0 else _single(1) if score > 1 else score


@inlined
def _surprise(score: np.float32, rate: np.float32) -> np.float32:
    """The inverse hyperbolic sine of a score's excess. A small score says more of a rare label."""
    excess = (score - rate) / (_single(0.1) * np.sqrt(rate) + _single(0.004))
    return np.copysign(_log(abs(excess) + np.sqrt(excess * excess + _single(1))), excess)


@inlined
def _log(value: np.float32) -> np.float32:
    """The logarithm of a positive number, by a series, since `np.log` would not be vectorised."""
    # Split off a power of two, leaving a factor between √½ and √2.
    bits = _single(value).view(np.int32)
    power = np.int32(bits - 0x3F3504F3) >> 23
    factor = np.int32(bits - (power << 23)).view(np.float32)
    ratio = (factor - _single(1)) / (factor + _single(1))
    series = _single(0)
    for term in range(9, 0, -2):
        series = series * (ratio * ratio) + _single(2 / term)
    return ratio * series + _single(np.int32(power)) * _single(0.6931471805599453)
