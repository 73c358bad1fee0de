"""Checks of a text encoder, and of the heads that Weave fits on it."""

from typing import Any

import numpy as np

from labelweave.core.encoders.encoder import MOST_TOKENS, Encoder
from labelweave.data.storage.soundness.arrays import indices, numbers, require

_LONGEST = 64 * MOST_TOKENS


def check_encoder(encoder: Any) -> int:
    """Checks an encoder, whose graph may only compute, and returns its width."""
    require(isinstance(encoder, Encoder), encoder, "type")
    for name in ("graph", "tokenizer"):
        content = getattr(encoder, name)
        require(content.dtype == np.uint8 and content.ndim == 1, encoder, name)
    require(isinstance(encoder.name, str) and isinstance(encoder.source, str), encoder, "name")
    indices(encoder, "most_tokens", _LONGEST, start=1)
    encoder.check()
    return int(encoder.width)


def check_encoder_expert(expert: Any, d: int, q: int) -> int:
    """Returns how many scores it gives each cell."""
    width = check_encoder(expert.encoder)
    basis, attention, names = expert.kernel.basis, expert.attention, expert.names
    for part in (basis.anchors, attention, names):
        numbers(part, "centre", width)
    _, anchors = numbers(basis.anchors, "tokens", width, None)
    numbers(basis, "origin", width + anchors)
    m, _ = numbers(basis, "means", None, width)
    numbers(basis, "matches", m, anchors)
    numbers(expert.kernel, "weights", m, q)
    numbers(expert.kernel, "intercepts", q)
    numbers(attention, "vectors", width, q)
    numbers(attention, "biases", q)
    numbers(names, "wholes", q, width)
    numbers(names, "words", q, width)
    numbers(names, "typical", 2, q)
    numbers(names, "rarity", q)
    return 2 + int(names.n_scores)
