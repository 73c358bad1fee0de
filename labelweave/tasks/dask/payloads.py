"""Serialising tasks' arguments and results for Dask, without copying their arrays."""

import pickle
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

# A pickle, and then the memory of each array in it. A scheduler can hold these without labelweave.
Packed = list[np.ndarray]
_ALIGNMENT = 16


def pack(value: Any) -> Packed:
    """Pickles `value`, with its arrays as separate buffers that share their memory."""
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [np.frombuffer(part, np.uint8) for part in (header, *(buffer.raw() for buffer in buffers))]


def unpack(packed: Packed) -> Any:
    # Dask cuts a message into frames at any offset, and BLAS and compiled kernels need aligned memory.
    header, *buffers = packed
    usable = [b if b.flags.writeable and b.ctypes.data % _ALIGNMENT == 0 else b.copy() for b in buffers]
    return pickle.loads(header.data, buffers=usable)


def packed_size(packed: Packed) -> int:
    return sum(part.nbytes for part in packed)


@dataclass(frozen=True, eq=False)
class Payload:
    """A value on a worker, and its size. The repr hides it, since Dask logs the arguments of failed tasks."""

    value: Any = field(repr=False)
    size: int

    def __sizeof__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return load_payload, (pack(self.value),)


def as_payload(value: Any) -> Payload:
    return Payload(value, size_of(value))


def load_payload(packed: Packed) -> Payload:
    return Payload(unpack(packed), packed_size(packed))


def size_of(value: Any) -> int:
    """The bytes that sending `value` would take, or 0 if it cannot leave this process."""
    try:
        return packed_size(pack(value))
    except (pickle.PicklingError, TypeError):
        return 0
