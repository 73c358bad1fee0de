"""One reader for each format. Each has `read(source, request)`, which yields at least one `Table`."""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.io.databases.address import Address, is_database
from labelweave.data.io.files import Location, display_name, downloaded, is_folder, open_binary
from labelweave.data.io.formats.folders import is_table_folder
from labelweave.data.io.streams import COMPRESSED_SUFFIXES, open_unpacked
from labelweave.data.io.table import Request, Table

__all__ = ["format_of", "is_location", "is_table_folder", "plain_name", "read_tables"]

# The module of each format, where it has another name.
_MODULES = {
    "csv": "delimited",
    "tsv": "delimited",
    "xlsx": "workbook",
    "jsonl": "json_lines",
    "arff": "arff.reader",
}
_SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "xlsx": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "arff": (".arff",),
    "libsvm": (".svm", ".libsvm", ".svmlight"),
}
_OPENINGS = {
    "arff": rb"(?i)(\s*%.*\n)*\s*@relation\s",
    "jsonl": rb'\s*\[?\s*\{\s*"',
    # Lines without labels may come first, unless they could be the header of a table.
    "fasttext": rb"([^\t,;\n]*\n){0,20}(.*[ \t])?__label__\S",
    "libsvm": rb"(#.*\n)*(\d+ \d+ \d+\s*\n)?([\d, ]*\r?\n)*[\d,]*( +\d+:[-+.\deE]+)+ *(#|\r?\n|$)",
}


def read_tables(source: Any, request: Request) -> Iterator[Table]:
    """The rows of a file, database or data frame, in blocks. A `Table` is its own only block."""
    if isinstance(source, Table):
        yield source
        return
    if not is_location(source):
        yield from _read("frame", source, request)
        return
    if is_database(source):
        yield from _read("database", source, request)
        return
    with downloaded(source) as location:
        yield from _read(format_of(location, request), location, request)


def _read(kind: str, source: Any, request: Request) -> Iterator[Table]:
    reader = import_module(f"{__name__}.{_MODULES.get(kind, kind)}")
    for number, table in enumerate(reader.read(source, request)):
        table.style["format"] = kind
        encoding = table.style.get("encoding", "utf")
        if not number and not request.options.encoding and not encoding.startswith("utf"):
            table.notes.append(
                f"{table.source} is not Unicode, and its code page is a guess: {encoding}. "
                "If letters look wrong, name the right one with --encoding."
            )
        yield table


def is_location(source: Any) -> bool:
    return isinstance(source, (str, os.PathLike))


def plain_name(location: Location) -> PurePosixPath:
    """The file's name without a suffix of compression. A table's is `NAME.sql`."""
    if is_database(location):
        return PurePosixPath(f"{(Address.of(str(location)).table or 'query').replace('/', ' ')}.sql")
    name = PurePosixPath(PurePosixPath(display_name(location).replace(os.sep, "/")).name)
    return name.with_suffix("") if name.suffix.lower() in COMPRESSED_SUFFIXES else name


def format_of(location: Location, request: Request) -> str:
    if request.options.format:
        return request.options.format
    if is_folder(location):
        return "parquet"
    with open_binary(location) as stream:
        opening = stream.read(16)
    magic = opening[:4]
    if opening == b"SQLite format 3\0":
        name = display_name(location)
        raise UserError(
            f"{name} is a SQLite database. Name a table in it, as in sqlite:///{name}?table=NAME."
        )
    if not magic:
        raise UserError(f"{display_name(location)} is empty.")
    if magic == b"PAR1":
        return "parquet"
    is_archive = display_name(location).lower().endswith(".zip")
    if magic == b"\xd0\xcf\x11\xe0" or (magic == b"PK\x03\x04" and not is_archive):
        return "xlsx"
    for kind, suffixes in _SUFFIXES.items():
        if plain_name(location).suffix.lower() in suffixes:
            return kind
    with open_unpacked(location) as stream:
        opening = stream.read(2**16).removeprefix(b"\xef\xbb\xbf")
    # A fastText file without labels is plain lines, so only the training file's format can identify it.
    plain = "fasttext" if request.usual.get("format") == "fasttext" else "csv"
    return next((kind for kind, pattern in _OPENINGS.items() if re.match(pattern, opening)), plain)
