"""Keeping a task to one thread, even if a user's estimator asks for more."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from joblib import parallel_config
from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _openmp(modules_loaded: int) -> ThreadpoolController:
    # The search is slow, and only an import can bring a new library.
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def no_nested_threads() -> Iterator[None]:
    """Limits OpenMP and joblib in the calling thread. `Call` limits BLAS."""
    with _openmp(len(sys.modules)).limit(limits=1), parallel_config(backend="sequential"):
        yield
