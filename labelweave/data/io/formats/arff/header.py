"""The part of an ARFF file before its rows, and the two ways in which it says what the labels are."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import IO

from defusedxml import DefusedXmlException, ElementTree

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name, open_binary

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:{QUOTED}|[^%'"]++|['"])*+""")
_ATTRIBUTE = re.compile(rf"""\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)""", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+(?:({QUOTED})\s*+|([^,'"][^,]*+|))(,|$)""")
_MEKA_COUNT = re.compile(r"(?<![^\s:'\"])-[Cc]\s+(-?[0-9]{1,9})")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


@dataclass
class Header:
    relation: str = ""
    names: list[str] = field(default_factory=list)
    levels: dict[int, list[str]] = field(default_factory=dict)
    strings: list[int] = field(default_factory=list)
    # The Java pattern of each date attribute, or "" for ISO 8601.
    dates: dict[int, str] = field(default_factory=dict)
    lines: int = 0


def read_header(stream: IO[str], source: str) -> Header:
    """Reads up to and including the @data line."""
    header = Header()
    known_levels: dict[str, list[str]] = {}
    for header.lines, line in enumerate(stream, 1):
        try:
            if attribute := _ATTRIBUTE.match(line):
                _declare(header, unquote(attribute[1]), attribute[2], known_levels)
                continue
            line = without_comment(line).strip()
            if line.lower() == "@data":
                _check(header)
                return header
            if line.lower().startswith("@relation"):
                header.relation = line
            elif line:
                raise ValueError(f"expected @relation, @attribute or @data, and found {quote_cell(line)}")
        except UnicodeError:
            raise
        except ValueError as error:
            raise UserError(f"{source}, line {header.lines}: {error}.") from None
    raise UserError(f"{source} ends at line {header.lines} with no @data line. Is it cut short?")


def meka_labels(header: Header, source: str) -> list[str]:
    """With `-C n` in the relation's name, the first n attributes are labels; with `-C -n`, the last."""
    found = _MEKA_COUNT.search(header.relation)
    count = int(found[1]) if found else 0
    if abs(count) > len(header.names):
        raise UserError(f"{source}: @relation says -C {count}, but there are {len(header.names)} attributes.")
    return header.names[:count] if count >= 0 else header.names[count:]


def mulan_labels(location: Location) -> list[str]:
    with open_binary(location) as stream:
        try:
            root = ElementTree.fromstring(stream.read(limits.LINE_BYTES))
        except (ElementTree.ParseError, DefusedXmlException, ValueError, LookupError) as error:
            raise UserError(f"{display_name(location)} is not a Mulan XML file: {error}") from error
    names = [node.get("name", "") for node in root.iter() if node.tag.rpartition("}")[2] == "label"]
    if not names:
        raise UserError(
            f'{display_name(location)} names no labels. It should hold <label name="..."/> lines.'
        )
    return names


def without_comment(line: str) -> str:
    found = _BEFORE_COMMENT.match(line) if "%" in line else None
    return found[0] if found else line


def split_values(text: str) -> list[str]:
    """The values between commas, with their quotes still on."""
    if "'" not in text and '"' not in text:
        return [value.strip() for value in text.split(",")]
    values, start = [], 0
    while found := _VALUE.match(text, start):
        values.append(found[1] or found[2].strip())
        if not found[3]:
            return values
        start = found.end()
    raise ValueError(f"a quote is not closed, or no comma follows it, at {quote_cell(text[start:])}")


def unquote(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    if "\\" not in value:
        return value[1:-1]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _declare(header: Header, name: str, kind: str, known_levels: dict[str, list[str]]) -> None:
    position = len(header.names)
    header.names.append(name)
    if position >= limits.SPARSE_COLUMNS:
        raise ValueError(f"the limit is {limits.SPARSE_COLUMNS:,} attributes")
    if kind in known_levels:
        header.levels[position] = known_levels[kind]
    elif kind not in _NUMERIC:
        written = without_comment(kind).strip()
        word, _, rest = written.replace("\t", " ").partition(" ")
        if written.startswith("{"):
            header.levels[position] = known_levels[kind] = _levels(written)
        elif word.lower() == "string":
            header.strings.append(position)
        elif word.lower() == "date":
            header.dates[position] = unquote(rest.strip())
        elif word.lower() not in _NUMERIC:
            raise ValueError(
                f"attribute {name!r} has the type {quote_cell(written)}, "
                "not numeric, string, date or {values}"
            )


def _levels(written: str) -> list[str]:
    if not written.endswith("}"):
        raise ValueError("the list of values has no closing }")
    levels = [unquote(value) for value in split_values(written[1:-1]) if value]
    if not levels or len(set(levels)) < len(levels):
        raise ValueError("the list of values is empty, or holds a value twice")
    return levels


def _check(header: Header) -> None:
    if not header.names:
        raise ValueError("@data comes before any @attribute")
    if len(set(header.names)) < len(header.names):
        ((repeated, _),) = Counter(header.names).most_common(1)
        raise ValueError(f"two attributes above are called {repeated!r}")
