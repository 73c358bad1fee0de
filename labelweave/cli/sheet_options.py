"""What `suggest` and `audit` have in common: the options of a review sheet, and its printed form."""

from typing import Any

import click

from labelweave.cli.shared import Command, print_json

_OPTIONS = [
    click.option(
        "--out",
        required=True,
        metavar="FILE",
        help="The review sheet: .xlsx, .json for Label Studio, .csv, .jsonl or .parquet.",
    ),
    click.option(
        "--keep", multiple=True, metavar="COLUMNS", help="Columns to show.  [default: the features]"
    ),
    click.option(
        "--encoder",
        default="auto",
        metavar="auto|none|NAME|FOLDER",
        help="The pretrained encoder by which texts are compared.  [default: auto]",
    ),
]


def sheet_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def print_sheet(sheet: Any, out: str) -> None:
    """Prints, as JSON, where a sheet was written and which rows it has."""
    from labelweave.data.io.files import display_name

    print_json({"out": display_name(out), "rows": len(sheet), "ids": sheet.iloc[:, 0].tolist()})
