"""A runner that does equal work once, so that the candidates of a search share what they have in common."""

import pickle
from collections import OrderedDict
from types import FunctionType, ModuleType
from typing import Any

import psutil
from scipy import sparse

from labelweave.core.memory import memory_limit
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.core.runner import Handle, Ready, SerialRunner, Task

# Roughly what an entry takes besides its arrays.
_ENTRY_BYTES = 1000
_SCALARS = (type(None), bool, int, float, str, bytes)


class ReusingRunner(SerialRunner):
    """A serial runner that caches results, and skips any task whose function and arguments it has seen.

    The least recently used results are dropped beyond `most_bytes`. By default, one such runner on
    each core would together take a quarter of the machine's memory.
    """

    def __init__(self, most_bytes: float | None = None) -> None:
        if most_bytes is None:
            most_bytes = memory_limit()[0] / 4 / (psutil.cpu_count() or 1)
        self.most_bytes = most_bytes
        self.held_bytes = 0
        self._results: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._keys = _TaskKeys()

    def start(self, task: Task) -> Handle[Any]:
        try:
            key = self._keys((task.call, task.arguments))
        except (pickle.PicklingError, TypeError, AttributeError):
            return super().start(task)
        if key in self._results:
            self._results.move_to_end(key)
            return Ready(self._results[key][0])
        handle = super().start(task)
        self._keep(key, handle.result())
        return handle

    def _keep(self, key: str, result: Any) -> None:
        size = _ENTRY_BYTES + _size(result, set())
        if size > self.most_bytes:
            return
        self._results[key] = result, size
        self.held_bytes += size
        if not isinstance(result, _SCALARS):
            self._keys.origins.setdefault(id(result), key)
        while self.held_bytes > self.most_bytes:
            _, (dropped, size) = self._results.popitem(last=False)
            self._keys.origins.pop(id(dropped), None)
            self.held_bytes -= size


class _TaskKeys(Fingerprints):
    """Fingerprints a cached result by the key of its task, which saves hashing a large array again."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[int, str] = {}

    def _feed(self, value: Any, digest: Any) -> None:
        if id(value) in self.origins:
            digest.update(f"result({self.origins[id(value)]})".encode())
        elif isinstance(value, FunctionType) and "<" in value.__qualname__:
            raise TypeError("The name of a lambda or a closure does not say what it does.")
        else:
            super()._feed(value, digest)


def _size(value: Any, seen: set[int]) -> int:
    """The bytes in the arrays that `value` holds."""
    if isinstance(value, (*_SCALARS, type, FunctionType, ModuleType)) or id(value) in seen:
        return 8
    seen.add(id(value))
    if hasattr(value, "nbytes") and not sparse.issparse(value):
        return int(value.nbytes)
    if isinstance(value, (list, tuple)):
        return sum(_size(part, seen) for part in value)
    if isinstance(value, dict):
        return sum(_size(part, seen) for part in value.values())
    if hasattr(value, "__dict__"):
        return _size(vars(value), seen)
    # A compiled object, such as one of scikit-learn's trees, shows its arrays only to pickle.
    try:
        return len(pickle.dumps(value))
    except (pickle.PicklingError, TypeError):
        return _ENTRY_BYTES
