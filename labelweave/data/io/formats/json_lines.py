"""JSON Lines, and a JSON array of objects. A nested object's members become columns such as `user.plan`."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name
from labelweave.data.io.streams import open_text, share_read
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.cells import from_values, is_vector
from labelweave.data.schema.names import locate

# A record's place in the file, its size in characters, and its members.
Record = tuple[int, int, dict[str, Any]]


def read(location: Location, request: Request) -> Iterator[Table]:
    source = display_name(location)
    names: dict[str, None] = {}
    is_first = True
    with _open(location, request) as stream:
        unit, records = _records(stream, source)
        while (block := _next_block(records, request.rows)) or is_first:
            names |= dict.fromkeys(chain.from_iterable(members for _, _, members in block))
            if is_first and request.usual:
                _look_ahead(location, request, names)
            if len(names) > limits.TABLE_COLUMNS:
                raise UserError(f"{source} has over {limits.TABLE_COLUMNS:,} keys, which is the limit.")
            columns = (from_values([members.get(name) for _, _, members in block]) for name in names)
            places = np.array([place for place, _, _ in block], dtype=int)
            style = {"encoding": stream.encoding}
            # An array is read whole before its first record.
            share = share_read(stream) if unit == "line" else None
            yield Table(
                source, list(names), places, dict(enumerate(columns)), unit, style=style, share_read=share
            )
            is_first = False


def _open(location: Location, request: Request) -> Any:
    return open_text(location, request.options.encoding, request.usual.get("encoding"))


def _look_ahead(location: Location, request: Request, names: dict[str, None]) -> None:
    """A record may leave out its empty members, so a column is missing only if no record has it."""
    if None not in locate(request.expected, list(names)):
        return
    with _open(location, request) as stream:
        for _, _, members in _records(stream, display_name(location))[1]:
            if not members.keys() <= names.keys():
                names |= dict.fromkeys(members)
                if None not in locate(request.expected, list(names)):
                    return


def _next_block(records: Iterator[Record], rows: int) -> list[Record]:
    block, size = [], 0
    for record in records:
        block.append(record)
        size += record[1]
        if len(block) == rows or size > BLOCK_CHARACTERS:
            break
    return block


def _records(stream: IO[str], source: str) -> tuple[str, Iterator[Record]]:
    lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
    number, first = next(lines, (0, ""))
    if not first:
        raise UserError(f"{source} is empty.")
    if not first.lstrip().startswith("["):
        numbered = chain([(number, first)], lines)
        return "line", ((n, len(line), _members(_parse(line, source, n), source, n)) for n, line in numbered)
    text = first + stream.read(limits.JSON_ARRAY_BYTES)
    if stream.read(1):
        raise UserError(f"{source} is one JSON array over the limit of 1 GB. Save it as JSON Lines.")
    items = _parse(text, source, number)
    size = len(text) // max(1, len(items))
    return "record", ((n, size, _members(item, source, n, "record")) for n, item in enumerate(items, 1))


def _parse(text: str, source: str, line: int) -> Any:
    try:
        return json.loads(text.strip("\ufeff\x1e\n"))
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, character {error.colno}"
        cause = f"{error.msg.removesuffix(' at')}. Each line must hold one whole object"
    except (ValueError, RecursionError) as error:
        place, cause = f"line {line}", str(error)
    raise UserError(f"{source}, {place} is not valid JSON: {cause}.")


def _members(record: Any, source: str, place: int, unit: str = "line") -> dict[str, Any]:
    if type(record) is not dict:
        raise UserError(
            f"{source}, {unit} {place}: expected an object, and found {quote_cell(json.dumps(record))}."
        )
    return record if {dict, list}.isdisjoint(map(type, record.values())) else dict(_flatten(record, ""))


def _flatten(record: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if type(value) is dict or is_vector(value):
            yield from _flatten(value if type(value) is dict else dict(enumerate(value)), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
