"""The options that say how a data file is read. A command gets them as one `options` argument."""

from dataclasses import fields
from functools import wraps
from typing import Any

import click

from labelweave.cli.shared import Command
from labelweave.data.options import CHOICES, COLUMN_TYPES, DataOptions


def _column_types(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    if any("=" not in value for value in values):
        raise click.BadParameter(f"write it as COLUMN=TYPE, where TYPE is one of {', '.join(COLUMN_TYPES)}.")
    return {column: kind.strip().lower() for column, _, kind in (v.rpartition("=") for v in values)}


def _choice(name: str) -> click.Choice[str]:
    return click.Choice(CHOICES[name], case_sensitive=False)


_COLUMN_OPTIONS = [
    click.option(
        "--labels",
        multiple=True,
        metavar="COLUMNS",
        help="A column of tags, 0/1 columns (a list, a glob, or numbers such as 5-9), or a Mulan XML file.",
    ),
    click.option("--ignore", multiple=True, metavar="COLUMNS", help="Columns that are not features."),
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COLUMN=TYPE",
        callback=_column_types,
        help=f"Read a column as one of: {', '.join(COLUMN_TYPES)}.",
    ),
    click.option("--group", metavar="COLUMN", help="Rows with the same value here stay in one fold."),
    click.option("--time", metavar="COLUMN", help="Test only on rows that are later than the training rows."),
    click.option("--tag-separator", metavar="TEXT", help="What separates the tags in a cell."),
    click.option(
        "--blank-labels",
        type=_choice("blank_labels"),
        help="Whether blank labels mean no, have their rows skipped, or are unknown: neither yes nor no.",
    ),
    click.option(
        "--corrections",
        multiple=True,
        metavar="FILE",
        help="A checked review sheet or Label Studio's export, or a glob. May be repeated: later files win.",
    ),
    click.option("--weight", metavar="COLUMN", help="How much each row counts in training. 0 leaves it out."),
    click.option("--rules", metavar="FILE", help="A TOML file of rules that every prediction keeps."),
    click.option(
        "--label-cutoff",
        type=float,
        metavar="P",
        help="The score, or share of annotators, from which a label is on.  [default: 0.5]",
    ),
    click.option(
        "--label-names", metavar="FILE", help="Names for tags 0, 1, 2... or a 0/1 list's places, one a line."
    ),
]
_FILE_OPTIONS = [
    click.option("--id", metavar="COLUMN", help="The column that names the rows."),
    click.option("--format", type=_choice("format"), help="The data's format, if its name does not say."),
    click.option("--encoding", metavar="NAME", help="Such as utf-8 or cp1252."),
    click.option("--delimiter", metavar="CHARACTER", help="What separates the columns, such as ';' or tab."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option(
        "--decimal", metavar="[point|comma]", help="The decimal mark, which settles 1.234 and 1,234."
    ),
    click.option("--date-order", type=_choice("date_order"), help="Settles 01/02/2024 and 24/01/31."),
]
# One file stays a plain name, which is how a schedule's form shows it.
data_argument = click.argument(
    "data",
    nargs=-1,
    required=True,
    callback=lambda _, __, names: names[0] if len(names) == 1 else list(names),
)


partitioned_option = click.option(
    "--partitioned/--no-partitioned",
    default=None,
    help="Whether the workers read DATA in partitions.  [default: if it is large]",
)


def data_options(command: Command) -> Command:
    """Adds the options for reading labelled data."""
    return _with_options(command, _COLUMN_OPTIONS + _FILE_OPTIONS)


def file_options(command: Command) -> Command:
    """Adds only the options for opening a file, for a command whose model knows what the columns mean."""
    return _with_options(command, _FILE_OPTIONS)


def _with_options(command: Command, declarations: list[Any]) -> Command:
    @wraps(command)
    def collect(*arguments: Any, **keywords: Any) -> Any:
        given = {option.name: keywords.pop(option.name, None) for option in fields(DataOptions)}
        return command(*arguments, options=DataOptions.of(given), **keywords)

    decorated: Command = collect
    for declare in reversed(declarations):
        decorated = declare(decorated)
    return decorated
