"""Random generators that depend on the seed and the task, never on the worker or the order of work."""

from numbers import Integral
from typing import Any
from zlib import crc32

import numpy as np
from sklearn.utils import check_random_state


def resolve_seed(random_state: Any) -> int:
    """One integer for a whole fit, from whatever scikit-learn accepts as `random_state`."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def stream(seed: int, *identity: int | str) -> np.random.Generator:
    """The generator of one piece of work, such as `stream(seed, "chain", 3)`."""
    words = [crc32(part.encode()) if isinstance(part, str) else int(part) for part in identity]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))
