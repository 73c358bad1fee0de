"""Commands: tune and compare."""

import click

COMMANDS: list[click.Command] = []
