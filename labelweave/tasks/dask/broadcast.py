"""Sending each large argument to the Dask cluster once, however many tasks use it."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from weakref import WeakValueDictionary

from distributed import Future

from labelweave.tasks.dask.payloads import Packed, packed_size


@dataclass(frozen=True, eq=False)
class Broadcast:
    future: Future
    size: int


class BroadcastCache:
    """The arguments on the cluster, by content hash. Each stays while it is in use or was used recently.

    They are sent as tasks, not with `Client.scatter`: the scheduler keeps a task's input, so it survives
    the death of any worker.
    """

    def __init__(self, send: Callable[[Packed], Future], recent_bytes: float) -> None:
        self._send = send
        self._alive: WeakValueDictionary[str, Broadcast] = WeakValueDictionary()
        self._recent: OrderedDict[str, Broadcast] = OrderedDict()
        self._most_bytes = recent_bytes
        self._lock = Lock()

    def find(self, key: str) -> Broadcast | None:
        with self._lock:
            return self._remember(key, broadcast) if (broadcast := self._alive.get(key)) else None

    def send(self, key: str, packed: Packed) -> Broadcast:
        with self._lock:
            return self._remember(
                key, self._alive.get(key) or Broadcast(self._send(packed), packed_size(packed))
            )

    def _remember(self, key: str, broadcast: Broadcast) -> Broadcast:
        is_new = key not in self._recent
        self._alive[key] = self._recent[key] = broadcast
        self._recent.move_to_end(key)
        if is_new:
            self._most_bytes = max(self._most_bytes, 2 * broadcast.size)
            excess = sum(recent.size for recent in self._recent.values()) - self._most_bytes
            while excess > 0:
                excess -= self._recent.popitem(last=False)[1].size
        return broadcast

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
