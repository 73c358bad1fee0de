"""Commands: train, predict, evaluate, retrain and demo."""

import click

COMMANDS: list[click.Command] = []
