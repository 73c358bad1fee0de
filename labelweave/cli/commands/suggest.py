"""The `suggest` command."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_argument, data_options
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import json_option, seed_option
from labelweave.cli.sheet_options import print_sheet, sheet_options


@click.command()
@data_argument
@sheet_options
@click.option("--rows", type=click.IntRange(1), default=100, metavar="N", help="How many.  [default: 100]")
@data_options
@seed_option
@json_option
@engine_options
def suggest(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Choose the untagged rows of DATA that are most worth tagging next.

    \b
    labelweave suggest tickets.csv --labels tags --rows 100 --out round-1.xlsx
    """
    sheet = flows.suggest(**arguments, **engine)
    if as_json:
        print_sheet(sheet, arguments["out"])
