"""Reads and writes text and JSON at a path or URL. Writes are atomic."""

import json
import math
from pathlib import Path
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.io.files import atomic_path, display_name, exists, open_binary


def inside(folder: str | Path, name: str) -> str:
    return f"{str(folder).rstrip('/')}/{name}"


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def read_record(path: str | Path) -> dict[str, Any]:
    """The JSON object that an earlier run wrote with `write_json`, or {} if there is no such file."""
    if not exists(path):
        return {}
    with open_binary(path) as stream:
        try:
            record = json.load(stream)
        except ValueError:
            record = None
    if not isinstance(record, dict):
        raise UserError(f"{display_name(path)} is damaged. Restore it, or delete it to start afresh.")
    return record


def to_json(value: Any) -> str:
    """Strict JSON: a number that is undefined becomes null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
