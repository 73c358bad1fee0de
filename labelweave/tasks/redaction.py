"""What Prefect may be told. It stores parameters, logs and messages in clear, for all its users to see."""

import os
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from labelweave.data.urls import redact

_SECRET_NAME = re.compile(
    r"(^|_)(password|secret|token|credentials?|api_?key|storage_options)$", re.IGNORECASE
)
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")
_BEFORE_A_NAME = re.compile(
    r"(column|label|setting|method|named|attribute|parameter)s?\)?:? ('[^']*'(, | and | or ))*$",
    re.IGNORECASE,
)
_MOST_ITEMS = 100
_MOST_CHARACTERS = 1000


def without_data(message: str, parameters: str = "") -> str:
    """The first line of a message, with the quoted parts hidden that could be cells of the user's data.

    A quoted part stays if the message calls it a name, or if it occurs in the run's `parameters`.
    """
    line = re.sub("“[^”]*”", "“…”", redact(message)).strip().partition("\n")[0][:_MOST_CHARACTERS]

    def hide(quoted: re.Match[str]) -> str:
        known = _BEFORE_A_NAME.search(line[: quoted.start()]) or quoted[0][1:-1] in parameters
        return quoted[0] if known else "'…'"

    return _QUOTED.sub(hide, line)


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
