"""Builds Arrow arrays from cells, and converts them to text."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import Array

TEXT = pa.large_string()
SPACES = " \t\r\n\v\f\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff"
MISSING = (
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n",
    "?", "-", "--", "–", "—", ".",
)  # fmt: skip
# These could be categories, but among numbers or dates they can only be gaps.
NOT_A_VALUE = (
    *MISSING, "missing", "unknown", "undefined", "(blank)", "n.d.", "k.a.", "tbd", "..", "...", "---",
    "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "0000-00-00", "0000-00-00 00:00:00",
)  # fmt: skip
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#nv")
# The members that say how sure an object such as {"name": "bug", "score": 0.9} is.
SCORE_MEMBERS = ("score", "confidence", "probability", "prob", "value")
_SHORTEST_VECTOR = 8
YES = ("true", "yes", "y", "t", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si", "sim", "waar")
NO = ("false", "no", "n", "f", "falsch", "nein", "faux", "non", "falso", "não", "onwaar", "nee")
_EMPTY, _NULL, _TRIM = pa.scalar("", TEXT), pa.scalar(None, TEXT), pc.TrimOptions(SPACES)


def from_values(values: Sequence[Any]) -> pa.Array:
    """A column from Python values of any mix of types: floats if it has only numbers, or else text."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str}:
            return pa.array(values, TEXT)
        if kinds == {int} or kinds <= {int, float}:
            return pa.array(values)
    except (pa.ArrowInvalid, OverflowError, UnicodeError):
        pass  # Integers past 64 bits, or half an emoji: both can still be text.
    texts = map(value_text, values)
    return pa.array([text and text.encode(errors="replace") for text in texts], TEXT)


def slices_of(content: Array, offsets: Array) -> pa.Array:
    """The text between consecutive `offsets` into UTF-8 bytes, without a copy."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(content)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def value_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple, set, frozenset, np.ndarray)):
        items = sorted(value, key=str) if isinstance(value, (set, frozenset)) else value
        return json.dumps([value_text(item) for item in items], ensure_ascii=False)
    if isinstance(value, dict):
        is_scored = any(isinstance(value.get(member), (int, float)) for member in SCORE_MEMBERS)
        is_scored |= len(value) > 1 and all(isinstance(member, int) for member in value.values())
        is_scored |= isinstance(value.get("name"), (bool, float))
        # Issue trackers export each tag as an object with a name.
        return value_text(value["name"]) if "name" in value and not is_scored else str(_plain(value))
    if pd.isna(value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)


def _plain(value: Any) -> Any:
    """`value` without NumPy's types, so that its text can be parsed again."""
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, (list, np.ndarray)):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def is_vector(value: Any) -> bool:
    """Whether a cell holds an embedding, whose numbers are each a column, rather than a list of tags."""
    is_long = isinstance(value, (list, np.ndarray)) and len(value) >= _SHORTEST_VECTOR
    return is_long and any(isinstance(item, (float, np.floating)) for item in value)


def without_point_zero(code: str) -> str:
    """Turns 7.0 back into 7. pandas writes whole numbers that way once their column has a gap."""
    return code[:-2] if code.endswith(".0") and code[:-2].isdigit() else code


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as they were written, with "" for an empty one."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary_decode())
    if not (is_text(cells) or pa.types.is_integer(cells.type)):
        cells = pa.array(map(value_text, cells.to_pylist()), TEXT, size=len(cells))
    text = cells if cells.type == TEXT else cells.cast(TEXT)
    return text.fill_null(_EMPTY) if text.null_count else text


def trimmed(cells: pa.Array, missing: Sequence[str] = MISSING) -> pa.Array:
    """The cells as text without outer spaces, and null for every spelling of a missing value."""
    return _trimmed(cells, tuple(missing), _NULL)


def trimmed_texts(cells: pa.Array) -> Array:
    """As `trimmed`, but Python strings, with "" for a missing value."""
    return to_numpy(_trimmed(cells, MISSING, _EMPTY))


def _trimmed(cells: pa.Array, missing: tuple[str, ...], gap: pa.Scalar) -> pa.Array:
    # Options and scalars are made once, since making them takes longer than trimming a few cells.
    text = pc.call_function("utf8_trim", [as_text(cells)], _TRIM)
    is_missing = pc.call_function("is_in", [pc.ascii_lower(text)], _lookup_of(missing))
    return pc.if_else(is_missing, gap, text) if is_missing.true_count else text


@lru_cache(32)
def _lookup_of(values: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(values, TEXT))


def is_text(cells: pa.Array) -> bool:
    kind = cells.type
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_numeric(cells: pa.Array) -> bool:
    kind = cells.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_dated(cells: pa.Array) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def matches(text: pa.Array, pattern: str) -> Array:
    """Which cells match the whole of `pattern`, in any case."""
    return to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True).fill_null(False))


def distinct(text: pa.Array) -> tuple[list[str], Array]:
    """The distinct values, and each cell's index among them. Null counts as ""."""
    encoded = (text.fill_null("") if text.null_count else text).dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices)


def to_numpy(cells: pa.Array) -> Array:
    return cells.to_numpy(zero_copy_only=False)
