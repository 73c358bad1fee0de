"""One BLAS thread for each piece of work.

The runner supplies the parallelism. This avoids oversubscription, and keeps rounding, and so
predictions, the same for every number of workers.
"""

from functools import cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController


@cache
def _libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (scipy has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Limit:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._original: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._original = [
                    (library, threads) for library, threads in counts if threads not in (1, None)
                ]
                for library, _ in self._original:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                for library, threads in self._original:
                    library.set_num_threads(threads)


_LIMIT = _Limit()


def single_threaded_blas() -> _Limit:
    """A context in which BLAS uses one thread. It is cheap enough to enter for a single row."""
    return _LIMIT
