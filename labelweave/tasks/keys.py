"""Names for tasks: equal only if the function, the content of the arguments and the code are equal."""

import hashlib
import io
import pickle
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
from scipy import sparse

import labelweave
from labelweave.core.fingerprint import Fingerprints

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
_PLAIN = (type(None), bool, int, float, str, bytes, slice, range, np.generic, list, tuple, dict)
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@cache
def source_version() -> str:
    """Changes with any edit of labelweave, released or not."""
    root = Path(labelweave.__file__).parent
    return _hash_files(sorted(root.rglob("*.py"), key=Path.as_posix))


@cache
def code_version() -> str:
    return " ".join([source_version(), sys.version.split()[0], *map(version, _NUMERICAL_LIBRARIES)])


class Keys(Fingerprints):
    """Fingerprints that also cover the code behind a value, such as a user's own estimator.

    A value whose code or content cannot be pinned down gets a name that matches nothing.
    """

    def __init__(self) -> None:
        super().__init__()
        self._versions: dict[str, str] = {}

    def _feed(self, value: Any, digest: Any) -> None:
        if isinstance(value, _PLAIN) or _is_plain_array(value):
            super()._feed(value, digest)
        elif isinstance(value, (FunctionType, type)):
            digest.update(self._code(value).encode())
        elif is_dataclass(value) and type(value).__module__.startswith("labelweave."):
            self._feed(
                (type(value), vars(value) if hasattr(value, "__dict__") else value.__getstate__()), digest
            )
        else:
            digest.update(self._pickled(value))

    def _pickled(self, value: Any) -> bytes:
        def stand_in(part: Any) -> str | None:
            if isinstance(part, (FunctionType, type)):
                return self._code(part)
            return self(part) if _is_plain_array(part) else None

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
        if "<" in name:  # A lambda or a closure: its name does not say what it does.
            return uuid4().hex
        if module not in self._versions:
            self._versions[module] = _module_version(module)
        return f"{module}.{name} {self._versions[module]}"


def _is_plain_array(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufU"
    return sparse.issparse(value) and value.format in ("csr", "csc")


def _module_version(name: str) -> str:
    package = name.partition(".")[0]
    if package == "labelweave" or package in sys.stdlib_module_names:
        return ""
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None or not Path(file).is_file():  # A notebook or a prompt.
        return uuid4().hex
    if file.startswith(_INSTALLED):
        return f"{getattr(sys.modules[package], '__version__', '')} {Path(file).stat().st_mtime_ns}"
    return _hash_files(_own_sources())


def _own_sources() -> list[Path]:
    """Every loaded source file that is not an installed library's: a user's class may call any of them."""
    modules = [m for name, m in sys.modules.copy().items() if name.partition(".")[0] != "labelweave"]
    files = {getattr(module, "__dict__", {}).get("__file__") for module in modules}
    own = [
        Path(f) for f in files if isinstance(f, str) and f.endswith(".py") and not f.startswith(_INSTALLED)
    ]
    return sorted(path for path in own if path.is_file())


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
