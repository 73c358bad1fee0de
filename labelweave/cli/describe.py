"""Commands: describe."""

import click

COMMANDS: list[click.Command] = []
