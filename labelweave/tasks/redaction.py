"""What Prefect may be told. It stores parameters, logs and messages in clear, for all its users to see."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

_USER_INFO = re.compile(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:@]*:(?!\d*/)\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]+")
_SECRET_NAME = re.compile("password|passwd|secret|token|credential|api_?key|storage_options", re.IGNORECASE)
_MOST_ITEMS = 100
_MOST_CHARACTERS = 1000


def redact(text: str) -> str:
    """`text` without the user, password and query of any URL: signed links keep their secret in the query."""
    return _QUERY.sub(r"\1***", _USER_INFO.sub("***@", text))


def is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def describe(value: Any) -> Any:
    """Paths and small settings as JSON values. Of anything else, such as a table, only its type and shape."""
    if value is None or isinstance(value, (bool, int)):
        return value
    if isinstance(value, float):
        return value if abs(value) < float("inf") else str(value)
    if isinstance(value, (str, os.PathLike)):
        return redact(str(value))[:_MOST_CHARACTERS]
    if hasattr(value, "shape"):
        return f"<{type(value).__name__} {' × '.join(map(str, value.shape))}>"
    if isinstance(value, Mapping) and len(value) <= _MOST_ITEMS:
        return {redact(str(k)): "***" if is_secret(str(k)) else describe(v) for k, v in value.items()}
    if isinstance(value, (list, tuple)) and len(value) <= _MOST_ITEMS and not _is_rows(value):
        return [describe(item) for item in value]
    if is_dataclass(value) and type(value).__name__.endswith("Options"):
        return describe({field.name: getattr(value, field.name) for field in fields(value)})
    return f"<{type(value).__name__}>"


def _is_rows(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(isinstance(item, (list, tuple, Mapping)) for item in items)
