"""Cells that spell a list or an object, in JSON or as Python and NumPy print them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_BRACKETS = ("[]", "{}", "()")
_ITEM = r"""'[^']*'|"[^"]*"|-?\d++(?:\.\d*+)?(?:e[-+]?\d++)?"""
_WITHOUT_COMMAS = re.compile(rf"\[\s*(?:(?:{_ITEM})\s*)*+\]")


def parse_literal(cell: str) -> list[Any] | dict[Any, Any] | None:
    if cell[:1] + cell[-1:] not in _BRACKETS:
        return None
    for parse in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            if isinstance(value, dict):
                return value
            if isinstance(value, (list, tuple, set)):
                return list(map(_inner, value))
    return None


def _inner(item: Any) -> Any:
    """A list from JSON, Parquet or a frame arrives with its own lists and objects as text."""
    if isinstance(item, str) and item.startswith(('["', "[]", "[null", "{'", '{"')):
        return item if (value := parse_literal(item)) is None else value
    return list(item) if isinstance(item, tuple) else item


def _python_literal(cell: str) -> object:
    # NumPy prints ['a' 'b'] and [1 2] without commas, and Python would read the first as one string.
    if _WITHOUT_COMMAS.fullmatch(cell):
        return [item.strip("'\"") for item in re.findall(_ITEM, cell)]
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(cell)
