"""What an encoder makes of some texts: a vector for each token, kept in one byte a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, blocks
from labelweave.core.parallel.compiled import kernel

_TOKENS_PER_BLOCK = 4096


@dataclass(frozen=True)
class TokenStates:
    """Token t has the vector `codes[t] * scales[t]`. Text i has the tokens `starts[i]` to `starts[i + 1]`."""

    codes: Array  # tokens × width, int8
    scales: Array  # tokens, float32
    starts: Array

    @classmethod
    def from_records(cls, records: Sequence[bytes], width: int) -> "TokenStates":
        tokens = np.frombuffer(b"".join(records), _record_type(width))
        lengths = [len(record) // tokens.itemsize for record in records]
        return cls(tokens["codes"].copy(), tokens["scale"].copy(), np.cumsum([0, *lengths]))

    @classmethod
    def join(cls, parts: Sequence["TokenStates"]) -> "TokenStates":
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        return cls(np.vstack([p.codes for p in parts]), np.concatenate([p.scales for p in parts]), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Array | slice) -> "TokenStates":
        lengths = np.diff(self.starts)[rows]
        starts = np.append(0, lengths.cumsum())
        tokens = np.repeat(self.starts[:-1][rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return TokenStates(self.codes[tokens], self.scales[tokens], starts)

    def by_blocks(self, function: Callable[["TokenStates"], Array], rows: Array | None = None) -> Array:
        """`function` of these `rows`, or of all, a few at a time. Its last axis but one is the rows'."""
        rows = np.arange(len(self)) if rows is None else rows
        parts = blocks(len(rows), _TOKENS_PER_BLOCK * len(self) // len(self.scales))
        return np.concatenate([function(self[rows[part]]) for part in parts], axis=-2)

    def vectors(self) -> Array:
        """Tokens × width, in single precision."""
        return self.codes * self.scales[:, None]

    def directions(self, centre: Array) -> Array:
        """The tokens less `centre`, at length 1."""
        return _directions(self.codes, self.scales, centre)

    def means(self) -> Array:
        """Texts × width: the mean of each text's tokens."""
        return _means(self.codes, self.scales, self.starts)

    def row_maxima(self, values: Array) -> Array:
        """From some values for each token, the largest within each text."""
        return _maxima(values, self.starts)


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, at length 1. Zeros stay zeros."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def to_records(vectors: Array) -> list[bytes]:
    """The bytes of each text, from an encoder's output of texts × tokens × width."""
    tokens = np.empty(vectors.shape[:2], _record_type(vectors.shape[2]))
    tokens["scale"] = scales = np.maximum(np.abs(vectors).max(axis=2), 1e-12) / 127
    tokens["codes"] = np.rint(vectors / scales[..., None])
    return [text.tobytes() for text in tokens]


def _record_type(width: int) -> np.dtype:
    return np.dtype([("scale", "<f4"), ("codes", "i1", (width,))])


@kernel
def _maxima(values: Array, starts: Array) -> Array:
    maxima = np.full((len(starts) - 1, values.shape[1]), -np.inf, np.float32)
    for row in range(len(maxima)):
        most = maxima[row]
        for token in range(starts[row], starts[row + 1]):
            value = values[token]
            for j in range(len(most)):
                most[j] = max(most[j], value[j])
    return maxima


@kernel
def _means(codes: Array, scales: Array, starts: Array) -> Array:
    means = np.zeros((len(starts) - 1, codes.shape[1]), np.float32)
    for row in range(len(means)):
        mean, count = means[row], np.float32(starts[row + 1] - starts[row])
        for token in range(starts[row], starts[row + 1]):
            code, scale = codes[token], scales[token] / count
            for j in range(len(code)):
                mean[j] += np.float32(code[j]) * scale
    return means


@kernel(fastmath=True)
def _directions(codes: Array, scales: Array, centre: Array) -> Array:
    directions = np.empty(codes.shape, np.float32)
    for token in range(len(codes)):
        direction, code, scale, size = directions[token], codes[token], scales[token], np.float32(1e-12)
        for j in range(len(code)):
            direction[j] = np.float32(code[j]) * scale - centre[j]
            size += direction[j] * direction[j]
        shrink = np.float32(1) / np.sqrt(size)
        for j in range(len(code)):
            direction[j] *= shrink
    return directions
