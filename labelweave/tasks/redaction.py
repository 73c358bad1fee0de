"""Removing data and secrets from what goes to Prefect, which shows it in clear to all its users."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

from labelweave.core.errors import FOREIGN_FAILURE, MARKED, explain
from labelweave.data.io.urls import redact

_SECRET_NAME = re.compile(
    r"(^|_)(password|secret|token|credentials?|api_?key|storage_options)$", re.IGNORECASE
)
_HIDDEN = "“…”"
_MOST_ITEMS = 100
_MOST_CHARACTERS = 1000


def without_cells(text: str) -> str:
    return MARKED.sub(_HIDDEN, text)


def without_data(message: str) -> str:
    """The first line of a message, without data values, other libraries' error text or URL secrets."""
    hidden = FOREIGN_FAILURE.sub(rf"\1{_HIDDEN}", without_cells(message))
    return redact(hidden).strip().partition("\n")[0][:_MOST_CHARACTERS]


def log_line(record: logging.LogRecord) -> str:
    """A record's message without data, even if an error is among its arguments."""
    if not record.args or not isinstance(record.args, tuple):
        return without_data(record.getMessage())
    arguments = tuple(explain(part) if isinstance(part, BaseException) else part for part in record.args)
    return without_data(str(record.msg) % arguments)


def without_credentials(value: Any, clean: Callable[[str], str] = redact) -> Any:
    """A JSON value with `clean` applied to its strings, and with nothing under a key such as `password`."""
    if isinstance(value, dict):
        return {
            key: "***" if _SECRET_NAME.search(key) else without_credentials(v, clean)
            for key, v in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item, clean) for item in value]
    return clean(value) if isinstance(value, str) else value


def describe(value: Any) -> Any:
    """Paths and small settings as JSON values. Of anything else, such as a table, only its type and shape."""
    if value is None or isinstance(value, (bool, int)):
        return value
    if isinstance(value, float):
        return value if abs(value) < float("inf") else str(value)
    if isinstance(value, (str, os.PathLike)):
        return redact(str(value))[:_MOST_CHARACTERS]
    if hasattr(value, "npartitions"):
        return f"<Dask data frame, {value.npartitions} partitions>"
    if hasattr(value, "shape"):
        return f"<{type(value).__name__} {' × '.join(map(str, value.shape))}>"
    if isinstance(value, Mapping) and len(value) <= _MOST_ITEMS:
        return without_credentials({redact(str(key)): describe(item) for key, item in value.items()})
    if isinstance(value, (list, tuple)) and len(value) <= _MOST_ITEMS and not _is_rows(value):
        return [describe(item) for item in value]
    if is_dataclass(value) and type(value).__name__.endswith("Options"):
        return describe({name: item for name, item in vars(value).items() if item not in (None, (), {})})
    return f"<{type(value).__name__}>"


def _is_rows(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(isinstance(item, (list, tuple, Mapping)) for item in items)
