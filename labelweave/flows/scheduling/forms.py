"""The form that starts a job in the Prefect UI: its fields, their help, and messages in its words."""

import inspect
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from functools import reduce
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from labelweave.core.methods import METHODS
from labelweave.data.options import DataOptions
from labelweave.flows.job import Job

ENGINE_FIELDS = {"cluster": str | None, "workers": int | None, "tls": str | None, "fresh": bool}
# The same in every form. A flow's docstring says these to a caller in Python.
_COMMON_HELP = {
    "method": f"One of: {', '.join(METHODS)}.",
    "labels": "The column of tags, or the 0/1 columns, such as tag_* or 5-9.",
    "id": "The column that names each row.",
    "ignore": "Columns that are not features.",
    "group": "A column. Rows with the same value in it stay on one side of each split.",
    "time": "A column of dates. Models are tested only on rows later than their training rows.",
    "options": 'How to read the data, such as {"delimiter": ";"}. The keys are '
    + ", ".join(option.name for option in fields(DataOptions))
    + ".",
    "partitioned": "Whether the workers read the data in partitions. By default they do if it is large.",
    "seed": "The same seed and data give the same result.",
    "tune": 'Search for the best settings inside each fold. Or give details, such as {"metric": "macro_f1"}.',
    "trust": "Types to load from a model that holds an estimator of your own.",
    "cluster": "A Dask scheduler's address. By default, the cluster of labelweave up.",
    "workers": "Use an embedded cluster of this size instead.",
    "tls": "A folder with the ca.pem, cert.pem and key.pem for the scheduler.",
    "fresh": "Compute every step again, ignoring checkpoints.",
}
# For a field that the docstring does not describe by itself.
_USUAL_HELP = {
    "data": "The path or URL of the data.",
    "out": "The path or URL to write to.",
    "model": "The path or URL of a model file.",
    "methods": f"Two or more of: {', '.join(METHODS)}.",
    "settings": 'Settings of the method, such as {"optimize": "macro_f1"}.',
    "folds": "The number of folds of cross-validation.",
    "repeats": "The rounds of cross-validation, each on new folds.",
}
_TAB_TITLES = {"string": "Text", "array": "List", "object": "JSON", "boolean": "On or off"}
_FIELD_OF_FLAG = {"set": "settings", "type": "types", "grid": "space", "no_header": "header"}
_SETTINGS_WITH_FLAGS = (
    "optimize", "target_precision", "time_budget", "min_labels", "max_labels", "encoder", "finetune",
    "label_descriptions",
)  # fmt: skip


def form_signature(job: Job[Any]) -> inspect.Signature:
    """The job's parameters, with only the types that a form can supply."""
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY, annotation=_json_type(p.annotation) or Any) for p in _own(job)
    ]
    # From Python a job may return its result instead of writing it. Here that would be lost.
    parameters = [p.replace(annotation=str, default=p.empty) if p.name == "out" else p for p in parameters]
    engine = inspect.signature(job).parameters
    return inspect.Signature(
        [*parameters, *(engine[n].replace(annotation=t) for n, t in ENGINE_FIELDS.items())]
    )


def form_help(job: Job[Any]) -> str:
    """A docstring in the style from which Prefect takes the help for each field."""
    texts = _documented(DataOptions, "Attributes") | _USUAL_HELP | _documented(job.body, "Parameters")
    lines = (f"    {name}: {text}" for name, text in (texts | _COMMON_HELP).items())
    return "\n".join([job.description, "", "Args:", *lines])


def form_schema(job: Job[Any], schema: dict[str, Any], folder: str) -> dict[str, Any]:
    """Prefect's `schema` of the job, for a deployment whose runs start in `folder`."""
    properties = {name: _without_null(field) for name, field in schema["properties"].items()}
    for name in (p.name for p in _own(job) if Path in get_args(p.annotation)):
        help_text = properties[name].get("description", "")
        properties[name]["description"] = f"{help_text} A relative path starts at {folder}.".strip()
    return schema | {"properties": properties}


def in_form_words(names: Collection[str], message: str) -> str:
    """A message with each flag, such as --labels, replaced by the field of a form with these `names`."""
    options = {option.name for option in fields(DataOptions)} if "options" in names else set()

    def field(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        name = _FIELD_OF_FLAG.get(name, name)
        if name in names:
            return f"the field `{name}`"
        if name in options:
            return f"`{name}` in the field `options`"
        if name in _SETTINGS_WITH_FLAGS:
            return f"`{name}` in the field `settings`"
        return flag[0]

    return re.sub(r"(?<![\w'\"/-])--([a-z]+(?:-[a-z]+)*)\b", field, message)


def _without_null(field: dict[str, Any]) -> dict[str, Any]:
    """Given a choice of null, the UI shows no box, and stores null over a schedule's own value."""
    kept = {key: value for key, value in field.items() if key != "anyOf" and value is not None}
    choices = [choice for choice in field.get("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) > 1:
        return kept | {"anyOf": [{"title": _TAB_TITLES.get(c.get("type"), "Number")} | c for c in choices]}
    return choices[0] | kept if choices else kept


def _own(job: Job[Any]) -> Collection[inspect.Parameter]:
    return inspect.signature(job.body, eval_str=True).parameters.values()


def _json_type(annotation: Any) -> Any:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        kept = [kind for kind in map(_json_type, members) if kind is not None]
        return reduce(operator.or_, kept) if kept else None
    if origin in (list, tuple, Sequence):
        return list[_json_type(members[0]) or Any]  # type: ignore[misc]
    if origin in (dict, Mapping):
        return dict[str, Any]
    return annotation if origin is Literal or annotation in (str, int, float, bool, NoneType) else None


def _documented(subject: Any, heading: str) -> dict[str, str]:
    """The descriptions in a section of a numpydoc docstring, less those that only refer elsewhere."""
    section = (inspect.getdoc(subject) or "").partition(f"{heading}\n----------\n")[2].partition("\n\n")[0]
    found: dict[str, str] = {}
    for names, lines in re.findall(r"^(\w[\w, ]*?)(?: : .*)?\n((?: .*\n)+)", section + "\n", re.MULTILINE):
        text = " ".join(lines.replace("`", "").split())
        if not re.match(r"As for |.*\b[Ss]ee read_dataset", text):
            found |= dict.fromkeys(names.split(", "), text)
    return found
