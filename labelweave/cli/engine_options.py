"""The options that choose where a job runs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

_OPTIONS = [
    click.option("--direct", is_flag=True, help="Run on threads, with neither Prefect nor Dask."),
    click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, such as tls://host:8786."),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Size of the embedded cluster, or threads with --direct.  [default: all cores]",
    ),
    click.option(
        "--tls",
        type=click.Path(exists=True, file_okay=False),
        metavar="FOLDER",
        help="Folder with the ca.pem, cert.pem and key.pem for --cluster.",
    ),
    click.option("--fresh", is_flag=True, help="Compute every step again, ignoring checkpoints."),
    click.option("--quiet", "-q", is_flag=True, help="Show warnings and errors, but no progress."),
]
# As the `obj` of a context, this makes a job's command return its keywords and run nothing.
_KEYWORDS_ONLY = object()


def engine_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them to `command` as `engine`: the keywords for a flow."""

    @wraps(command)
    def with_engine(*arguments: Any, quiet: bool, **options: Any) -> Any:
        engine = {name: options.pop(name) for name in ("direct", "cluster", "workers", "tls", "fresh")}
        if click.get_current_context().obj is _KEYWORDS_ONLY:
            return options | engine
        if not engine["direct"]:
            from labelweave.tasks.processes.embedded_server import start_ahead

            start_ahead()
        with showing_messages(logging.WARNING if quiet else logging.INFO):
            return command(*arguments, engine={**engine, "progress": not quiet}, **options)

    for option in reversed(_OPTIONS):
        with_engine = option(with_engine)
    return with_engine


def flow_keywords(root: click.Context, words: Sequence[str]) -> dict[str, Any]:
    """The keywords that a command line gives to its flow, less those that it leaves empty."""
    command = root.command.commands[words[0]]  # type: ignore[attr-defined]
    with command.make_context(words[0], list(words[1:]), parent=root, obj=_KEYWORDS_ONLY) as context:
        keywords = command.invoke(context)
    del keywords["as_json"]
    return {name: value for name, value in keywords.items() if value not in (None, (), [], {})}


@contextmanager
def showing_messages(level: int = logging.INFO) -> Iterator[None]:
    """Puts labelweave's own messages on standard error."""
    from labelweave.tasks.progress import StderrHandler

    log, handler = logging.getLogger("labelweave"), StderrHandler(level)
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]
