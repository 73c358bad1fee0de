"""Checkpoint keys, which are equal only if the function, its arguments and the source code are equal."""

import hashlib
import io
import pickle
import platform
import site
import sys
import sysconfig
from dataclasses import is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any
from uuid import uuid4

import numpy as np

import labelweave
from labelweave.core.parallel.fingerprint import Fingerprints, is_plain_array

NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
_LEAST_SUMMED_BYTES = 50_000
_PLAIN = (type(None), bool, int, float, str, bytes, slice, range, np.generic, list, tuple, dict)
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@cache
def source_version() -> str:
    """Changes with any edit of labelweave, released or not."""
    root = Path(labelweave.__file__).parent
    return _hash_files(sorted(root.rglob("*.py"), key=Path.as_posix))


@cache
def library_versions() -> dict[str, str]:
    return {"Python": platform.python_version(), **{name: version(name) for name in NUMERICAL_LIBRARIES}}


@cache
def code_version() -> str:
    return " ".join([source_version(), *library_versions().values()])


class Keys(Fingerprints):
    """Fingerprints that also cover the code behind a value, such as a user's own estimator.

    A value whose code or content cannot be hashed gets a random key, so it is never reused.
    """

    def __init__(self) -> None:
        super().__init__()
        self._versions: dict[str, str] = {}
        self._sums: dict[int, int] = {}
        # The user's own packages that values were seen to need, which workers may not have.
        self.own_packages: set[str] = set()

    def _array(self, array: np.ndarray) -> str:
        # A sum is far cheaper than a hash, and shows that a remembered array was changed in place.
        if array.nbytes > _LEAST_SUMMED_BYTES:
            content = array.ravel(order="K").view(np.uint8)
            words = len(content) // 8 * 8
            total = int(content[:words].view(np.uint64).sum()) + int(content[words:].sum())
            if self._sums.get(id(array)) != total:
                self._known.pop(id(array), None)
            self._sums[id(array)] = total
        return super()._array(array)

    def _feed(self, value: Any, digest: Any) -> None:
        if type(value) is list and set(map(type, value)) <= {str, int, float}:
            digest.update(repr(value).encode())  # Such as a name or a rate for each label, in one step.
        elif isinstance(value, _PLAIN) or is_plain_array(value):
            super()._feed(value, digest)
        elif isinstance(value, (FunctionType, type)):
            digest.update(self._code(value).encode())
        elif is_dataclass(value) and type(value).__module__.startswith("labelweave."):
            self._feed((type(value), object.__getstate__(value)), digest)
        else:
            digest.update(self._pickled(value))

    def _pickled(self, value: Any) -> bytes:
        def stand_in(part: Any) -> str | None:
            if isinstance(part, (FunctionType, type)):
                return self._code(part)
            return self(part) if is_plain_array(part) else None

        stream = io.BytesIO()
        pickler = pickle.Pickler(stream, protocol=5)
        pickler.persistent_id = stand_in  # type: ignore[method-assign,assignment]
        pickler.fast = True  # No memo, so that the bytes do not depend on which equal objects are shared.
        try:
            pickler.dump(value)
        except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
            return uuid4().bytes
        return hashlib.sha256(stream.getbuffer()).digest()

    def _code(self, code: Any) -> str:
        module, name = str(code.__module__), code.__qualname__
        if module not in self._versions:
            self._versions[module] = _module_version(module)
            if _is_own(module) and module != "__main__":
                self.own_packages.add(module.partition(".")[0])
        if "<" in name:  # A lambda or a closure: its name does not say what it does.
            return uuid4().hex
        return f"{module}.{name} {self._versions[module]}"


def _file_of(module: str) -> str:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


def _is_own(module: str) -> bool:
    """Whether a loaded module is the user's own source, and not part of an installed library."""
    file = _file_of(module)
    foreign = module.partition(".")[0] != "labelweave" and not file.startswith(_INSTALLED)
    return foreign and file.endswith(".py") and Path(file).is_file()


def _module_version(module: str) -> str:
    package, file = module.partition(".")[0], _file_of(module)
    if _is_own(module):  # It may call any other of the user's modules.
        return _hash_files(sorted({Path(_file_of(name)) for name in list(sys.modules) if _is_own(name)}))
    if package == "labelweave" or package in sys.stdlib_module_names:
        return ""
    if not Path(file).is_file():  # A notebook or a prompt.
        return uuid4().hex
    return f"{getattr(sys.modules.get(package), '__version__', '')} {Path(file).stat().st_mtime_ns}"


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
