"""The options that describe a search, for `tune` and for the commands that take `--tune`."""

from collections.abc import Iterable
from functools import wraps
from typing import Any

import click

from labelweave.cli.shared import Command, parse_value
from labelweave.core.errors import UserError
from labelweave.report.names import ALL_TITLES, METRIC_TITLES

METRIC_CHOICE = click.Choice(list(ALL_TITLES))
METRIC_NAMES = f"{', '.join(METRIC_TITLES)}, or [ps_]precision_at_K or [ps_]ndcg_at_K with a K of 1, 3 or 5"
METRIC_HELP = f"What the search is for: {METRIC_NAMES}.  [default: micro_f1, or --optimize]"


def space_options(command: Command) -> Command:
    """Adds `--space` and `--grid`, and hands `command` one keyword, `space`: None if neither was given."""

    @click.option(
        "--space",
        type=click.Choice(["default", "paper"]),
        help="Search the method's default space, or the grid of its paper.  [default: default]",
    )
    @click.option(
        "--grid", multiple=True, metavar="NAME=A,B,…", help="Search these values instead. May be repeated."
    )
    @wraps(command)
    def with_space(*arguments: Any, space: str | None, grid: tuple[str, ...], **options: Any) -> Any:
        if space and grid:
            raise UserError("--grid takes the place of --space. Leave one of them out.")
        return command(*arguments, space=parse_grid(grid) or space, **options)

    return with_space


def nested_tuning_options(command: Command) -> Command:
    """Adds `--tune` and its details, each of which implies it, and hands `command` one keyword, `tune`."""

    @click.option("--tune", is_flag=True, help="Search for settings inside each fold.")
    @space_options
    @click.option("--tune-metric", type=METRIC_CHOICE, metavar="NAME", help=METRIC_HELP)
    @click.option(
        "--tune-folds", type=click.IntRange(2), metavar="N", help="Folds of the search.  [default: 3]"
    )
    @wraps(command)
    def with_tuning(
        *arguments: Any,
        tune: bool,
        space: Any,
        tune_metric: str | None,
        tune_folds: int | None,
        **options: Any,
    ) -> Any:
        details = {"space": space, "metric": tune_metric, "folds": tune_folds}
        given = {name: value for name, value in details.items() if value is not None}
        return command(*arguments, tune=given or tune, **options)

    return with_tuning


def parse_grid(assignments: Iterable[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, listed = assignment.partition("=")
        words = [word.strip() for word in listed.strip().strip("[]").split(",") if word.strip()]
        if not (name.strip() and words):
            raise UserError(f"--grid takes NAME=A,B,…, such as --grid k=5,10,20, not {assignment!r}.")
        grid.setdefault(name.strip().replace("-", "_"), []).extend(map(parse_value, words))
    return grid
