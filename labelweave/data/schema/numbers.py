"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5 €, (12) or 12%."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import Array
from labelweave.data.schema.cells import matches, to_numpy

_GROUPING = r" '’\x{a0}\x{2009}\x{202f}"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?)|zł)"
_PADDING = r"[ \x{a0}\x{202f}]*"
_INFINITY = r"[-+]?(inf|infinity|∞)"


def _form(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{thousands}{_GROUPING}]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    return rf"[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"


_WITH_POINT, _WITH_COMMA = _form(".", ","), _form(",", ".")
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def looks_like_number(text: pa.Array) -> Array:
    return matches(_bare(text), f"{_WITH_POINT}|{_WITH_COMMA}|{_INFINITY}")


def common_unit(text: pa.Array) -> str | None:
    """The unit that follows the number in every cell, such as the kg of "12 kg"."""
    units = pc.replace_substring_regex(text, r"^[-+−]?[\d.,]*\d\pZ?", "").unique()
    is_unit = len(units) == 1 and matches(units, r"[\pL°][\pL/²³]{0,7}")[0]
    return units[0].as_py() if is_unit and matches(text, r"[-+−]?[\d.,]*\d.+").all() else None


def without_unit(text: pa.Array, unit: str | None) -> pa.Array:
    return pc.replace_substring_regex(text, rf"\pZ?\Q{unit}\E$", "") if unit else text


def decimal_marks(text: pa.Array) -> set[str]:
    """The decimal marks that some cell leaves no doubt about."""
    if not _is_plain(text):
        text = _bare(pc.replace_substring_regex(text, r"(\d)\pZ?[\pL°][\pL/²³]*$", r"\1"))
    point, comma = matches(text, _WITH_POINT), matches(text, _WITH_COMMA)
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def parse_numbers(text: pa.Array, settle: Callable[[int], str]) -> Array:
    """Floats, with NaN for a cell that is null or no number.

    `settle` gets the first row that could be read with either decimal mark, and says which it is.
    """
    try:
        plain = to_numpy(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        plain = None
    bare = text if plain is not None else _bare(text)
    doubtful = matches(bare, _EITHER)
    mark = settle(int(doubtful.argmax())) if doubtful.any() else "point"
    if plain is not None and mark == "point":
        return plain
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    comma &= ~point | (mark == "comma")
    with_point = pc.if_else(comma, pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."), bare)
    digits = pc.replace_substring_regex(with_point, f"[,{_GROUPING}]", "")
    numbers = to_numpy(pc.if_else(point | comma, digits, None).cast(pa.float64()))
    numbers = np.where(matches(bare, _INFINITY), np.inf, numbers)
    return np.where(matches(text, ".*%.*"), numbers / 100, numbers)


def _is_plain(text: pa.Array) -> bool:
    return bool(matches(text.drop_null(), r"[-+]?[\d.,]+(e[-+]?\d+)?").all())


def _bare(text: pa.Array) -> pa.Array:
    """Without currency or percent signs, and with any way of writing a negative made a leading minus."""
    if _is_plain(text):
        return text
    text = pc.if_else(matches(text, "[！-～]+"), pc.utf8_normalize(text, "NFKC"), text)
    for pattern, replacement in (
        ("[−–]", "-"),
        ("^'", ""),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        (rf"^([-+]?){_CURRENCY}{_PADDING}", r"\1"),
        (rf"{_PADDING}({_CURRENCY}|%)$", ""),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
