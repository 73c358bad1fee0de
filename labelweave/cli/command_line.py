"""Writing a schedule's stored parameters as the command line that would run the same job."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

import click

# The flags of the details of `--tune`, by their keys.
_TUNING = {"metric": "tune_metric", "folds": "tune_folds"}


def command_line(command: click.Command, parameters: dict[str, Any]) -> str:
    """A parameter that only a form can give is written as NAME=JSON."""
    given = dict(_flattened(parameters))
    words = ["labelweave", str(command.name)]
    for parameter in sorted(command.params, key=lambda p: not isinstance(p, click.Argument)):
        if parameter.name in given:
            words += _words(parameter, given.pop(parameter.name))
    return shlex.join([*words, *(f"{name}={json.dumps(value)}" for name, value in given.items())])


def _flattened(parameters: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The values by the names of the command's own parameters."""
    yield from (parameters.get("options") or {}).items()
    for name, value in parameters.items():
        if name == "tune" and isinstance(value, dict):
            yield "tune", bool(value)
            yield from _flattened({_TUNING.get(key) or key: detail for key, detail in value.items()})
        elif name == "space" and isinstance(value, dict):
            yield "grid", value
        elif name == "settings":
            yield "assignments", value
        elif name != "options":
            yield name, value


def _words(parameter: click.Parameter, value: Any) -> list[str]:
    if isinstance(value, dict):
        texts = [f"{key}={_text(item, joined=parameter.name == 'grid')}" for key, item in value.items()]
    elif isinstance(value, list) and (parameter.multiple or parameter.nargs != 1):
        texts = list(map(_text, value))
    else:
        texts = [_text(value, joined=True)]
    if isinstance(parameter, click.Argument):
        return texts
    if getattr(parameter, "is_flag", False):
        return parameter.opts[:1] if value else parameter.secondary_opts[:1]
    return [word for text in texts for word in (parameter.opts[0], text)]


def _text(value: Any, joined: bool = False) -> str:
    return ",".join(map(str, value)) if joined and isinstance(value, list) else str(value)
