"""What an encoder makes of some texts: a vector for each token, kept in one byte a number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel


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

    def vectors(self) -> Array:
        """Tokens × width, in single precision."""
        return self.codes * self.scales[:, None]

    def pooled(self) -> Array:
        """2 × texts × width: the mean of each text's tokens, and their maximum."""
        return _pool(self.codes, self.scales, self.starts)


def to_records(vectors: Array) -> list[bytes]:
    """The bytes of each text, from an encoder's output of texts × tokens × width."""
    tokens = np.empty(vectors.shape[:2], _record_type(vectors.shape[2]))
    tokens["scale"] = scales = np.maximum(np.abs(vectors).max(axis=2), 1e-12) / 127
    tokens["codes"] = np.rint(vectors / scales[..., None])
    return [text.tobytes() for text in tokens]


def _record_type(width: int) -> np.dtype:
    return np.dtype([("scale", "<f4"), ("codes", "i1", (width,))])


@kernel
def _pool(codes: Array, scales: Array, starts: Array) -> Array:
    pooled = np.zeros((2, len(starts) - 1, codes.shape[1]), np.float32)
    for row in range(len(starts) - 1):
        mean, most = pooled[0, row], pooled[1, row]
        most[:] = -np.inf
        for token in range(starts[row], starts[row + 1]):
            code, scale = codes[token], scales[token]
            for j in range(len(code)):
                value = np.float32(code[j]) * scale
                mean[j] += value
                most[j] = max(most[j], value)
        mean /= np.float32(starts[row + 1] - starts[row])
    return pooled
