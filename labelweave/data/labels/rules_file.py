"""Reads the file of rules into plain values, which a model keeps. No label is looked up here."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io.files import display_name
from labelweave.data.io.streams import open_text

RELATIONS = ("implies", "excludes")
LEVELS = ("threshold", "recall", "precision")
_TOP_KEYS = ("hierarchy", "alone")
_MOST_CHARACTERS = 5_000_000


def read_rules(given: str | Mapping[str, Any]) -> dict[str, Any]:
    """The rules in a TOML file, or in a dict of the same form. Each relation has a list of labels."""
    source = "The rules" if isinstance(given, Mapping) else display_name(given)
    written = given if isinstance(given, Mapping) else _parse(given, source)
    rules: dict[str, Any] = {}
    for key, value in written.items():
        if key == "hierarchy":
            if not isinstance(value, str) or not value.strip():
                raise UserError(f'{source}: hierarchy is the separator in quotes, as in hierarchy = "/".')
            rules[key] = value
        elif key == "alone":
            rules[key] = _names(value, f"{source}: alone")
        elif key in (*RELATIONS, *LEVELS):
            rules[key] = _section(key, value, source)
        else:
            choices = ", ".join([*_TOP_KEYS, *(f"[{name}]" for name in (*RELATIONS, *LEVELS))])
            raise UserError(f"{source}: there is no kind of rule {quote_cell(key)}. Choose from: {choices}.")
    if not any(rules.values()):
        raise UserError(f"{source}: there is no rule. Write one, or leave out --rules.")
    return {key: value for key, value in rules.items() if value}


def _parse(path: str, source: str) -> dict[str, Any]:
    with open_text(path) as stream:
        text = stream.read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise UserError(f"{source} has over {_MOST_CHARACTERS:,} characters, too many for a file of rules.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{source} is not valid TOML: {error}. Labels go in straight quotes, as in "
            '"billing/refund" = ["billing"], and each is named once in a section.'
        ) from error


def _section(kind: str, entries: Any, source: str) -> dict[str, Any]:
    if not isinstance(entries, Mapping):
        raise UserError(f"{source}: [{kind}] is a section, with a line for each label.")
    section: dict[str, Any] = {}
    for label, value in _flattened(entries):
        place = f"{source}: [{kind}] {quote_cell(label)}"
        if kind in RELATIONS:
            section[label] = _names(value, place)
        elif isinstance(value, (int, float)) and 0 < value < 1:
            section[label] = float(value)
        else:
            raise UserError(
                f"{place} must be a number between 0 and 1, unquoted, as 0.95.{order_hint(label)}"
            )
    return section


def order_hint(label: str) -> str:
    """TOML puts a line that follows a section's heading inside that section."""
    return f" If you mean the rule, put {label} above the first [section]." if label in _TOP_KEYS else ""


def _flattened(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads the unquoted label billing.refund as a table within a table."""
    for key, value in entries.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _names(value: Any, place: str) -> list[str]:
    names = value if isinstance(value, (list, tuple)) else [value]
    if not all(type(name) in (str, int) for name in names):
        raise UserError(f'{place} takes a label or a list of labels, such as ["bug", "billing"].')
    return [str(name) for name in names]
