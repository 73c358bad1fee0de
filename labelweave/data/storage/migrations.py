"""Upgrades the objects of an older model file, one format at a time, before they are unpacked."""

from collections.abc import Callable, Iterator
from typing import Any

from labelweave.core.stored import stored_name, stored_within

FORMAT = 2

# By stored class: the attributes that format 2 added, with the values that keep an older model's answers.
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    # Plain votes, though a copy that is trained anew orders its ties.
    **{name: {"order_ties": True, "ties_": None} for name in ("CCkEL", "RAkEL", "ACkEL")},
    "Ballots": {"rates": None},
    "weave.review": {"expects_labels": False},
    "Model": {"record": None, "familiarity": None},
}


def migrate(objects: Any, written_format: int) -> Any:
    """`objects`, the content of `model.json`, changed in place to the current format."""
    for older in range(written_format, FORMAT):
        for instance in _instances(objects):
            _MIGRATIONS[older](instance)
    return objects


def migrate_foreign(objects: list[Any], written_format: int) -> list[Any]:
    """The same for our estimators inside a user's own, such as a pipeline, which skops has unpacked."""
    for part in list(stored_within(objects)):
        for older in range(written_format, FORMAT):
            _MIGRATIONS[older]({"class": stored_name(type(part)), "state": vars(part)})
    return objects


def _from_format_1(instance: dict[str, Any]) -> None:
    instance["state"].update(_ADDED_IN_2.get(instance["class"], {}))


_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_format_1}


def _instances(node: Any) -> Iterator[dict[str, Any]]:
    """Every packed instance of a stored class under `node`, inner ones first."""
    if isinstance(node, dict):
        members = node.get("state", node.get("dict"))
        yield from _instances(node.get("tuple") if members is None else list(members.values()))
        if "class" in node:
            yield node
    elif isinstance(node, list):
        for item in node:
            if isinstance(item, (dict, list)):
                yield from _instances(item)
