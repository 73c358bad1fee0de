"""Options and output that several commands have in common."""

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import click

from labelweave.core.errors import UserError
from labelweave.core.methods import METHODS
from labelweave.data.options import flag

Command = Callable[..., Any]
METHOD_HELP = f"One of: {', '.join(METHODS)}.  [default: weave]"
_WORDS = {"true": True, "false": False, "none": None, "null": None}

seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="Decides all chance.  [default: 0]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
trust_option = click.option(
    "--trust",
    multiple=True,
    metavar="TYPE",
    help="Load this type from a model that holds your own estimator.",
)


def _read_descriptions(context: click.Context, option: click.Parameter, path: str | None) -> Any:
    """The file is read here, so that a worker, a schedule or a later `retrain` does not need it."""
    if path is None:
        return None
    from labelweave.data.label_descriptions import read_label_descriptions

    return read_label_descriptions(path)


# Short ways to give Weave's main settings, by the name of the setting.
_SHORTCUTS: dict[str, dict[str, Any]] = {
    "optimize": {
        "type": click.Choice(["micro_f1", "macro_f1", "hamming_loss", "subset_accuracy"]),
        "help": "The metric that thresholds are tuned for.  [default: micro_f1]",
    },
    "target_precision": {
        "type": click.FloatRange(0, 1, min_open=True, max_open=True),
        "metavar": "P",
        "help": "Mark for review the rows that cannot be labelled with this precision, such as 0.95.",
    },
    "time_budget": {
        "type": click.FloatRange(0, min_open=True),
        "metavar": "SECONDS",
        "help": "Finish each fit in about this time.",
    },
    "min_labels": {"type": click.IntRange(0), "metavar": "N", "help": "Give each row at least N labels."},
    "max_labels": {"type": click.IntRange(1), "metavar": "N", "help": "Give each row at most N labels."},
    "encoder": {
        "metavar": "auto|none|NAME|FOLDER",
        "help": "The pretrained encoder for text columns: a model on the Hugging Face hub, or a folder.  "
        "[default: auto]",
    },
    "finetune": {
        "is_flag": True,
        "default": None,
        "help": "Also fine-tune the encoder. This needs labelweave[finetune].",
    },
    "label_descriptions": {
        "metavar": "FILE",
        "callback": _read_descriptions,
        "help": "A table of labels and what each means. A label with no rows can then be suggested.",
    },
}


def settings_options(command: Command) -> Command:
    """Adds `--set` and its shortcuts, and hands them to `command` as one dict, `settings`."""

    @wraps(command)
    def with_settings(*arguments: Any, assignments: tuple[str, ...], **options: Any) -> Any:
        settings = parse_settings(assignments)
        for name in _SHORTCUTS:
            value = options.pop(name)
            if value is not None and settings.setdefault(name, value) != value:
                raise UserError(f"{flag(name)} and --set {name} disagree. Leave one of them out.")
        return command(*arguments, settings=settings, **options)

    for name, details in reversed(_SHORTCUTS.items()):
        with_settings = click.option(flag(name), **details)(with_settings)
    help_text = "A setting of the method, such as k=5. May be repeated."
    return click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help=help_text)(
        with_settings
    )


def fold_options(command: Command, defaults: tuple[int | None, int | None] = (5, 1)) -> Command:
    folds = click.option(
        "--folds",
        type=click.IntRange(2),
        default=defaults[0],
        metavar="N",
        help="Folds of cross-validation.  [default: 5]",
    )
    repeats = click.option(
        "--repeats",
        type=click.IntRange(1),
        default=defaults[1],
        metavar="N",
        help="Rounds of it, each on new folds.  [default: 1]",
    )
    return folds(repeats(command))


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals and value):
            raise UserError(f"--set takes NAME=VALUE, such as --set k=5, not {assignment!r}.")
        settings[name.replace("-", "_")] = parse_value(value)
    return settings


def parse_value(text: str) -> Any:
    """A number, true, false, none or a list where the text is one, and otherwise the text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.lower() == "inf":
        return math.inf
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def print_json(result: Any) -> None:
    from labelweave.report.files import to_json

    click.echo(to_json(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Plain text, with the first column to the left and the others to the right."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        click.echo("  ".join([first.ljust(widths[0]), *cells]))
