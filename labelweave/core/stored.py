"""The classes that a model file may hold, each under a name that never changes.

An instance is stored as its `__dict__`, so attribute names are part of the file format. Values may be
None, booleans, numbers, text, arrays, sparse matrices, other stored classes, and lists, tuples and
text-keyed dicts of those.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from labelweave.core.methods import HOMES

C = TypeVar("C", bound=type)
T = TypeVar("T")

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[C], C]:
    """Lets a model file hold this class, under `name`. A public estimator takes its own class name."""

    def register(cls: C) -> C:
        if _CLASSES.setdefault(name, cls) is not cls:
            raise TypeError(f"Two classes are stored as {name!r}")
        _NAMES[cls] = name
        return cls

    return register


class derived(Generic[T]):
    """A cached property that is kept outside its instance, so it is never saved, hashed or sent.

    The instance must not change afterwards, and the value must not refer to it, or neither is freed.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._values: WeakKeyDictionary[Any, T] = WeakKeyDictionary()

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        if instance not in self._values:
            self._values[instance] = self._compute(instance)
        return self._values[instance]


def stored_name(cls: type) -> str | None:
    return _NAMES.get(cls)


def stored_name_at(module: str, class_name: str) -> str | None:
    """The stored name of the class that is defined in this module under this name, if it has one."""
    found = (name for cls, name in _NAMES.items() if cls.__name__ == class_name and cls.__module__ == module)
    return next(found, None)


def stored_class(name: str) -> type | None:
    """The class stored under `name`, imported if need be, or None if this version has none.

    A failed import raises ImportError, so that a broken install is not reported as a damaged file.
    """
    try:
        if name not in _CLASSES and name in HOMES:
            import_module(HOMES[name])
        if name not in _CLASSES:
            for module in HOMES.values():
                import_module(module)
    except Exception as error:
        raise ImportError(f"labelweave cannot load its code for {name} ({error}). Reinstall it.") from error
    return _CLASSES.get(name)


def stored_within(value: Any) -> Iterator[Any]:
    """Every instance of a stored class that `value` is or holds, even inside a user's pipeline or search."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) in _NAMES:
            yield value
        if isinstance(value, (list, tuple, dict)):
            waiting += value.values() if isinstance(value, dict) else value
        elif type(value) in _NAMES or hasattr(value, "get_params"):
            waiting += getattr(value, "__dict__", {}).values()
