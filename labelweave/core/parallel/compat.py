"""Every use of numba's internals in `compiled`. Check these before raising numba's version cap."""

from typing import Any

# Options of `njit` that leave out reference counting, and the wrappers for calls from Python and C.
BARE_FUNCTION = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def cache_on_disk(dispatcher: Any, stamp: list[Any]) -> bool:
    """Caches a kernel until its file or `stamp` changes. False if numba can write to no folder."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        return False
    if stamp:
        index = dispatcher._cache._cache_file
        index._source_stamp = index._source_stamp, stamp
    return True
