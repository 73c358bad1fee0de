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
    for head in expert.heads:
        numbers(head, "centres", 2, width)
        numbers(head, "weights", numbers(head, "basis", 2, None, width)[1], q)
        numbers(head, "intercepts", q)
    return len(expert.heads)
