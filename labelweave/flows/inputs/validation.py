"""What the functions in `checks` know of the call that is being validated."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Validation:
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # Whether to look into the input files. The job finds the same faults when it reads them,
    # so this pays only where the user would otherwise wait for that.
    previews: bool = False


_current: ContextVar[Validation | None] = ContextVar("validation", default=None)


def current_validation() -> Validation:
    return _current.get() or Validation()


@contextmanager
def validating(validation: Validation) -> Iterator[None]:
    token = _current.set(validation)
    try:
        yield
    finally:
        _current.reset(token)
