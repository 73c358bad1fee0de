"""Cells of tags with punctuation between them, as lists of tags."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from labelweave.data.schema.cells import SPACES, without_point_zero
from labelweave.data.schema.names import fold

# In order of priority: a comma is often part of a tag, and a bar seldom is.
SEPARATORS = ("\n", "|", ";", "；", "、", "，", ",")


def split_tags(
    cells: list[str], known: Collection[str] = (), usual: str | None = None
) -> tuple[list[list[str]], str | None]:
    """The pieces of each cell, and the main separator.

    Cells are split at the main separator, and at later ones only if a piece is a tag elsewhere.
    The `known` tags, normalised by `fold`, stay whole. `usual` is the main separator of the training file.
    """
    rows = [[cell] for cell in cells]
    main, main_uses = None, 0
    for separator in SEPARATORS:
        pieces = {piece for row in rows for piece in row}
        joined = {piece for piece in pieces if separator in piece and fold(piece) not in known}
        uses = sum(separator in cell for cell in cells)
        if separator == usual:
            main, main_uses = separator, len(cells)
        elif not joined:
            continue
        elif main is None or (uses > main_uses and has_fewer_parts(pieces, re.escape(separator))):
            main, main_uses = separator, uses
        else:
            seen = {"", *known, *map(fold, pieces)}
            joined = {piece for piece in joined if seen.intersection(map(fold, piece.split(separator)))}
        rows = [
            [p for piece in row for p in (piece.split(separator) if piece in joined else [piece])]
            for row in rows
        ]
    return rows, main


def has_fewer_parts(pieces: Collection[str], pattern: str) -> bool:
    """Whether splitting leaves fewer different tags, as it does when a few tags come in many mixtures."""
    parts = {fold(part) for piece in pieces for part in re.split(pattern, piece)}
    return len(parts - {""}) < len(set(map(fold, pieces)) - {""})


def unbracketed(cell: str, known: Collection[str] = ()) -> str:
    """The inside of a list without quotes, such as [a, b] and PostgreSQL's {a,b}."""
    is_list = re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}", cell) and fold(cell) not in known
    return cell[1:-1] if is_list else cell


def tidy_rows(rows: Iterable[Iterable[str]]) -> list[list[str]]:
    """Each row's tags, tidied and without the empty ones."""
    cached = cache(tidy)
    return [[tag for tag in map(cached, row) if tag] for row in rows]


def tidy(tag: str) -> str:
    """A tag without extra spaces or outer quotes."""
    tag = " ".join(tag.strip(SPACES).split())
    if len(tag) > 1 and tag[0] == tag[-1] and tag[0] in "'\"":
        return tag[1:-1].strip()
    return without_point_zero(tag)
