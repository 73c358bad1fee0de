"""How hot loops are compiled: on first use, once per machine, and without the GIL."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with the project's settings. Use as `@kernel` or `@kernel(fastmath=True)`."""
    compile_ = numba.njit(**{"cache": True, "nogil": True, "error_model": "numpy", **options})
    return compile_ if function is None else compile_(function)


@cache
def _announce() -> None:
    logging.getLogger("labelweave").info("Compiling for this machine. This happens once.")


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("labelweave"):
            _announce()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
