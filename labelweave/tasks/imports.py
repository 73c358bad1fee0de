"""Faster imports of large libraries, by pausing the garbage collector while they load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves the new objects to the oldest generation, without a sweep through them.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
