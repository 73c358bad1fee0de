"""The `audit` command."""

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
@click.option(
    "--rows", type=click.IntRange(1), metavar="N", help="List this many.  [default: all that look wrong]"
)
@data_options
@seed_option
@json_option
@engine_options
def audit(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """List the rows of DATA whose labels look wrong, worst first.

    \b
    labelweave audit tickets.csv --labels tags --out suspects.xlsx
    """
    sheet = flows.audit(**arguments, **engine)
    if as_json:
        print_sheet(sheet, arguments["out"])
