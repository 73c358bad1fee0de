"""Converts fitted objects to JSON plus one buffer of array bytes, and back.

JSON's own values stand for themselves. Anything else is an object with one of the keys that `_PARTS`
lists. Unpacking makes only those things and the classes of `core.stored`, and calls none of their code.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.stored import stored_class, stored_name

_ALIGNMENT = 64
_PLAIN_KINDS = "biufU"
_SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}
_JSON_TYPES = {type(None), bool, int, str}
_PARTS = ("float", "tuple", "dict", "array", "texts", "sparse", "class", "foreign")


class UnknownClass(Exception):
    """A stored class that this version does not have."""


class Packer:
    """Makes JSON values. It collects array bytes in `chunks` and unknown objects in `foreign`."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.foreign: list[Any] = []
        self.size = 0
        self._arrays: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in _PLAIN_KINDS:
            value = value.item()
        kind = type(value)
        if kind in _JSON_TYPES:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            kinds = set(map(type, value))
            is_json = kinds <= _JSON_TYPES or (kinds == {float} and math.isfinite(sum(value)))
            return value if is_json else [self.pack(item) for item in value]
        if kind is tuple:
            return {"tuple": self.pack(list(value))}
        if kind is dict and all(isinstance(key, str) for key in value):
            return {"dict": self._members(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in _PLAIN_KINDS:
            return self._array(value)
        if kind is np.ndarray and value.ndim == 1 and all(isinstance(item, str) for item in value):
            return {"texts": value.tolist()}
        if sparse.issparse(value):
            value = value if value.format in _SPARSE else value.tocsr()
            parts = self.pack([value.data, value.indices, value.indptr])
            return {"sparse": value.format, "shape": self.pack(list(value.shape)), "parts": parts}
        if name := stored_name(kind):
            return {"class": name, "state": self._members(vars(value))}
        self.foreign.append(value)
        return {"foreign": len(self.foreign) - 1}

    def _members(self, members: dict[str, Any]) -> dict[str, Any]:
        return {name: self.pack(member) for name, member in members.items()}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if id(array) not in self._arrays:
            # The order is kept, since a compiled kernel is made for one of them.
            order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
            flat = np.ravel(array.astype(array.dtype.newbyteorder("<"), copy=False), order)
            packed = {"array": flat.dtype.str, "shape": list(array.shape), "order": order, "at": self.size}
            padding = -flat.nbytes % _ALIGNMENT
            self.chunks += [np.ascontiguousarray(flat).view(np.uint8).data, bytes(padding)]
            self.size += flat.nbytes + padding
            self._arrays[id(array)] = array, packed
        return self._arrays[id(array)][1]


class Unpacker:
    """Reverses `Packer`. Raises `UnknownClass`, or ValueError, TypeError or LookupError for damage."""

    def __init__(self, content: np.ndarray, foreign: Callable[[], list[Any]]) -> None:
        self._content, self._foreign_objects = content, foreign

    def unpack(self, node: Any) -> Any:
        if type(node) is list:
            return node if {list, dict}.isdisjoint(map(type, node)) else [self.unpack(item) for item in node]
        if type(node) is not dict:
            return node
        (part,) = node.keys() & _PARTS
        return getattr(self, f"_{part}")(node)

    def _float(self, node: Any) -> float:
        return float(node["float"])

    def _tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.unpack(node["tuple"]))

    def _dict(self, node: Any) -> dict[str, Any]:
        return {name: self.unpack(member) for name, member in dict(node["dict"]).items()}

    def _texts(self, node: Any) -> np.ndarray:
        return np.array(list(map(str, node["texts"])), dtype=object)

    def _array(self, node: Any) -> np.ndarray:
        dtype = np.dtype(str(node["array"]))
        if dtype.kind not in _PLAIN_KINDS or node["at"] < 0:
            raise ValueError(f"it holds an array of {dtype}")
        end = node["at"] + math.prod(node["shape"]) * dtype.itemsize
        return self._content[node["at"] : end].view(dtype).reshape(node["shape"], order=node["order"])

    def _sparse(self, node: Any) -> Any:
        matrix = _SPARSE[node["sparse"]](tuple(self.unpack(node["parts"])), shape=tuple(node["shape"]))
        matrix.check_format()
        return matrix

    def _class(self, node: Any) -> Any:
        if (cls := stored_class(str(node["class"]))) is None:
            raise UnknownClass(node["class"])
        instance: Any = object.__new__(cls)
        vars(instance).update(self._dict({"dict": node["state"]}))
        return instance

    def _foreign(self, node: Any) -> Any:
        return self._foreign_objects()[node["foreign"]]
