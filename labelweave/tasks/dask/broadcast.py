"""Sending a job's large arguments to the cluster, once for each content."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from weakref import WeakValueDictionary

from distributed import Future

from labelweave.tasks.dask.payloads import Packed, packed_size


@dataclass(frozen=True, eq=False)
class Shipment:
    future: Future
    size: int


class Shipments:
    """Arguments on the cluster. One stays while a handle that used it lives, or while it is recent.

    A shipment is a task, not scattered data: the scheduler keeps a task's input, so it outlives any worker.
    """

    def __init__(self, send: Callable[[Packed], Future], recent_bytes: float) -> None:
        self._send = send
        self._alive: WeakValueDictionary[str, Shipment] = WeakValueDictionary()
        self._recent: OrderedDict[str, Shipment] = OrderedDict()
        self._most_bytes = recent_bytes
        self._lock = Lock()

    def find(self, key: str) -> Shipment | None:
        with self._lock:
            return self._remember(key, shipment) if (shipment := self._alive.get(key)) else None

    def send(self, key: str, packed: Packed) -> Shipment:
        with self._lock:
            return self._remember(
                key, self._alive.get(key) or Shipment(self._send(packed), packed_size(packed))
            )

    def _remember(self, key: str, shipment: Shipment) -> Shipment:
        is_new = key not in self._recent
        self._alive[key] = self._recent[key] = shipment
        self._recent.move_to_end(key)
        if is_new:
            self._most_bytes = max(self._most_bytes, 2 * shipment.size)
            excess = sum(recent.size for recent in self._recent.values()) - self._most_bytes
            while excess > 0:
                excess -= self._recent.popitem(last=False)[1].size
        return shipment

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
