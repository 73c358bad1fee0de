"""Decorators that compile hot loops with numba: on first use, cached on disk, and without the GIL."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import is_jitted

from labelweave.core.parallel.compat import BARE_FUNCTION, cache_on_disk

_without_cache: set[str] = set()


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with the project's settings. Use as `@kernel` or `@kernel(fastmath=True)`."""
    compile_ = numba.njit(**{"nogil": True, "error_model": "numpy", **options, "cache": False})

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = compile_(function)
        if is_jitted(dispatcher) and options.get("cache", True):
            # numba drops a cached kernel when its own file changes, but not when one that it calls does.
            stamp = [(file.name, file.stat().st_mtime) for file in _imported_kernel_files(function)]
            if not cache_on_disk(dispatcher, stamp):
                _without_cache.add(function.__module__)
        return dispatcher

    return decorate if function is None else decorate(function)


# For kernels that only other kernels call and that never allocate. Without reference counts, handing
# them a tuple of arrays costs nothing, and without wrappers they compile much sooner.
INNER: dict[str, Any] = {"cache": False, **BARE_FUNCTION}
inner = kernel(**INNER)
inlined = kernel(**INNER, forceinline=True)


def _imported_kernel_files(function: Callable[..., Any]) -> list[Path]:
    """The other files whose kernels this function's module can reach."""
    reached, waiting = {function.__code__.co_filename}, [function]
    while waiting:
        for value in waiting.pop().__globals__.values():
            if is_jitted(value) and (file := value.py_func.__code__.co_filename) not in reached:
                reached.add(file)
                waiting.append(value.py_func)
    return sorted(map(Path, reached - {function.__code__.co_filename}))


@cache
def _announce() -> None:
    again = "Each run will, until NUMBA_CACHE_DIR names a folder that it may write to."
    how_often = again if _without_cache else "This happens once."
    logging.getLogger("labelweave").info(f"Compiling for this machine. {how_often}")


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("labelweave"):
            _announce()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
