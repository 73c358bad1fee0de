"""One thread for each task, whatever a user's estimator would take for itself."""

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
    """Limits OpenMP and joblib in the calling thread. `Call` sees to BLAS."""
    with _openmp(len(sys.modules)).limit(limits=1), parallel_config(backend="sequential"):
        yield
