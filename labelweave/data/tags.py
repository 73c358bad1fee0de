"""Cells of tags, however they are separated, as lists of tags."""

import ast
import json
import re
import warnings
from collections.abc import Collection
from contextlib import suppress

from labelweave.data.cells import MISSING, SPACES, value_text, without_point_zero
from labelweave.data.names import fold

# Strongest first: a tag may well hold a comma, and hardly a bar.
_SEPARATORS = ("\n", "|", ";", "；", "、", "，", ",")
_BRACKETS = ("[]", "{}", "()")
_NOT_TAGS = frozenset((*MISSING, "set()"))


def split_tags(cells: list[str], separator: str | None, known: Collection[str] = ()) -> list[list[str]]:
    """The tags in each of the different `cells` of a column. A `known` tag, given folded, is kept whole."""
    cells = [cell.strip(SPACES) for cell in cells]
    lists = [None if fold(cell) in known else _as_list(cell) for cell in cells]
    loose = [[_unbracketed(cell, known)] for cell, tags in zip(cells, lists, strict=True) if tags is None]
    loose = [cell.split(separator) for (cell,) in loose] if separator else _split_unaided(loose, known)
    pieces = iter(loose)
    rows = [next(pieces) if tags is None else tags for tags in lists]
    rows = [[tag for tag in map(_tidy, tags) if tag] for tags in rows]
    # "NA" is a gap when it only ever stands alone, and a tag when it is seen beside another.
    gaps = _NOT_TAGS.difference(known, (fold(tag) for tags in rows if len(tags) > 1 for tag in tags))
    return [[tag for tag in tags if tag.lower() not in gaps] for tags in rows]


def _split_unaided(rows: list[list[str]], known: Collection[str]) -> list[list[str]]:
    """Splits at the strongest separator in use, and at weaker ones only between tags seen elsewhere."""
    is_first = True
    for separator in _SEPARATORS:
        pieces = {piece for row in rows for piece in row}
        joined = {piece for piece in pieces if separator in piece and fold(piece) not in known}
        if not joined:
            continue
        if not is_first:
            seen = {"", *known, *map(fold, pieces)}
            joined = {piece for piece in joined if seen.intersection(map(fold, piece.split(separator)))}
        rows = [
            [p for piece in row for p in (piece.split(separator) if piece in joined else [piece])]
            for row in rows
        ]
        is_first = False
    return rows


def _as_list(cell: str) -> list[str] | None:
    if cell[:1] + cell[-1:] not in _BRACKETS:
        return None
    for parse in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = parse(cell)
            if isinstance(items, dict):
                items = [tag for tag, is_on in items.items() if is_on]
            if isinstance(items, (list, tuple, set)):
                return [value_text(item) or "" for item in items]
    return None


def _python_literal(cell: str) -> object:
    # NumPy prints ['a' 'b'] and [1 2] without commas, and Python would read the first as one string.
    if re.fullmatch(r"""\[\s*(?:(?:'[^']*'|"[^"]*"|\d++)\s*)*+\]""", cell):
        return [item.strip("'\"") for item in re.findall(r"""'[^']*'|"[^"]*"|\d+""", cell)]
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(cell)


def _unbracketed(cell: str, known: Collection[str]) -> str:
    """Lists without quotes, such as [a, b] and PostgreSQL's {a,b}."""
    is_list = re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}", cell) and fold(cell) not in known
    return cell[1:-1] if is_list else cell


def _tidy(tag: str) -> str:
    tag = " ".join(tag.strip(SPACES).split())
    if len(tag) > 1 and tag[0] == tag[-1] and tag[0] in "'\"":
        return tag[1:-1].strip()
    return without_point_zero(tag)
