"""Finding columns by what the user typed, or by what they were called in another file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from labelweave.core.errors import UserError
from labelweave.data.schema.cells import SPACES

_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_COPY = re.compile(r"(.*) \([0-9]+\)")


def fold(text: str) -> str:
    """Normalises case, spacing and Unicode form, so that names can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).strip(SPACES).casefold().split())


def name_key(name: str) -> str:
    return fold(name.replace("_", " "))


def natural_order(text: str) -> str:
    """A sort key that puts part2 before part10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20) + digits[0], text)


def numbered_name(position: int) -> str:
    return f"column{position + 1}"


def unique_names(header: Iterable[str]) -> list[str]:
    """A name for every column: a blank one is numbered, and a second "Labels" is "Labels (2)"."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for position, written in enumerate(header):
        name = first = " ".join(written.strip(SPACES).split()) or numbered_name(position)
        while name in names:
            copies[first] = copies.get(first, 1) + 1
            name = f"{first} ({copies[first]})"
        names[name] = None
    return list(names)


def repeated_name(name: str) -> str | None:
    """The name that this one is a numbered repeat of: "Labels" for "Labels (2)"."""
    return found[1] if (found := _COPY.fullmatch(name)) else None


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The position of each wanted name. An exact match comes before one that differs in case or spacing."""
    if not wanted:
        return []
    exact = {name: position for position, name in enumerate(names)}
    found = [exact.get(name) for name in wanted]
    if None not in found:
        return found
    taken = set(found)
    loose = {name_key(name): position for name, position in reversed(exact.items()) if position not in taken}
    return [
        loose.pop(name_key(name), None) if position is None else position
        for name, position in zip(wanted, found, strict=True)
    ]


def select(patterns: Sequence[str], names: Sequence[str], option: str, source: str) -> list[int]:
    """The positions of the columns that names, lists, globs, numbers or spans such as 5-9 stand for."""
    found: list[int] = []
    for pattern in patterns:
        if whole := _select(pattern, names):
            found += whole
            continue
        for part in pattern.split(","):
            if not (positions := _select(part.strip(), names)):
                raise UserError(f"{source} has no column {part.strip()!r} for {option}.{hint(part, names)}")
            found += positions
    return sorted(set(found))


def select_one(pattern: str, names: Sequence[str], option: str, source: str) -> int:
    if pattern in names:
        return names.index(pattern)
    found = select([pattern], names, option, source)
    if len(found) > 1:
        raise UserError(f"{option} takes one column, and {pattern!r} is {listing(names[p] for p in found)}.")
    return found[0]


def glob(pattern: str, names: Sequence[str]) -> list[int]:
    return [position for position, name in enumerate(names) if fnmatchcase(fold(name), fold(pattern))]


def hint(typed: str, names: Sequence[str]) -> str:
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(typed, names[:5000], n=1))
    return f"{guess} Its columns are {listing(names, 20)}."


def listing(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _select(pattern: str, names: Sequence[str]) -> list[int]:
    (position,) = locate([pattern], names)
    if position is not None:
        return [position, *(p for p, name in enumerate(names) if repeated_name(name) == names[position])]
    if span := _SPAN.fullmatch(pattern):
        first, last = int(span[1]), int(span[2] or span[1])
        return list(range(first - 1, last)) if first >= 1 and last <= len(names) else []
    return glob(pattern, names)
