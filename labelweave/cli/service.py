"""Commands: up and schedule."""

import click

COMMANDS: list[click.Command] = []
