"""What Prefect may be told. It stores parameters, logs and messages in clear, for all its users to see."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.urls import redact

_SECRET_NAME = re.compile(
    r"(^|_)(password|secret|token|credentials?|api_?key|storage_options)$", re.IGNORECASE
)
# What `quote_cell` and `explain` put around text that may hold data.
_MARKED = re.compile("“[^”]*”?")
# A failure that is kept as text gives a foreign error's type, and then its words.
_FOREIGN_FAILURE = re.compile(r"(\w*(?:Error|Exception): ).*", re.DOTALL)
_HIDDEN = "“…”"
_MOST_ITEMS = 100
_MOST_CHARACTERS = 1000


def without_cells(text: str) -> str:
    return _MARKED.sub(_HIDDEN, text)


def without_data(message: str) -> str:
    """The first line of a message, without cells, the words of others' errors, or the secrets of URLs."""
    hidden = _FOREIGN_FAILURE.sub(rf"\1{_HIDDEN}", without_cells(message))
    return redact(hidden).strip().partition("\n")[0][:_MOST_CHARACTERS]


def explain(error: BaseException) -> str:
    """An error as text, in which `without_data` can tell which words are not labelweave's own."""
    if not isinstance(error, UserError):
        kind = f"{type(error).__name__}: "
        return kind + (str(error) if _FOREIGN_FAILURE.match(kind) else _mark(str(error)))
    foreign = sorted(set(_foreign_words(error)), key=len, reverse=True)
    # Cells are matched too, so that nothing inside one is marked a second time.
    parts = re.compile("|".join([*map(re.escape, foreign), _MARKED.pattern]))
    return parts.sub(lambda part: _mark(part[0]) if part[0] in foreign else part[0], str(error))


def remember_causes(error: BaseException) -> None:
    """Lets `explain` work on an error that has come from another process, perhaps without its causes."""
    if isinstance(error, UserError):
        vars(error)["foreign_words"] = list(_foreign_words(error))


def log_line(record: logging.LogRecord) -> str:
    """A record's message without data, even if an error is among its arguments."""
    if not record.args or not isinstance(record.args, tuple):
        return without_data(record.getMessage())
    arguments = tuple(explain(part) if isinstance(part, BaseException) else part for part in record.args)
    return without_data(str(record.msg) % arguments)


def _foreign_words(error: BaseException) -> Iterator[str]:
    """The messages of the errors, other than ours, that led to `error`."""
    link: BaseException | None = error
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield from getattr(link, "foreign_words", ())
        if not isinstance(link, UserError) and str(link):
            yield str(link)
        link = link.__cause__ or link.__context__


def _mark(words: str) -> str:
    return "“" + re.sub("[“”]", '"', words) + "”"


def without_credentials(value: Any) -> Any:
    """A JSON value with its URLs redacted, and with nothing under a key such as `password`."""
    if isinstance(value, dict):
        return {
            key: "***" if _SECRET_NAME.search(key) else without_credentials(v) for key, v in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
    return redact(value) if isinstance(value, str) else value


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
        return without_credentials({redact(str(key)): describe(item) for key, item in value.items()})
    if isinstance(value, (list, tuple)) and len(value) <= _MOST_ITEMS and not _is_rows(value):
        return [describe(item) for item in value]
    if is_dataclass(value) and type(value).__name__.endswith("Options"):
        return describe({name: item for name, item in vars(value).items() if item not in (None, (), {})})
    return f"<{type(value).__name__}>"


def _is_rows(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(isinstance(item, (list, tuple, Mapping)) for item in items)
