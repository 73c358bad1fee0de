"""Checking that workers run the same Python, numerical libraries and labelweave as the job.

The checks travel as names and text. Bytecode would crash a worker that runs another Python.
"""

import json
import logging
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from dask.task_spec import Task
from distributed import get_worker

import labelweave
from labelweave.core.errors import Cancelled
from labelweave.tasks.dask.connection import Connection, connect_timeout
from labelweave.tasks.errors import EngineError
from labelweave.tasks.runners.keys import NUMERICAL_LIBRARIES, library_versions, source_version

REMEDY = "Install the same on every worker and restart it. If you use `labelweave up`, restart that."
MOST_WORKERS_NAMED = 10

Versions = Mapping[str, str | None]

log = logging.getLogger("labelweave")


def labelweave_version() -> str:
    return f"{labelweave.__version__} (source {source_version()})"


def check_workers(connection: Connection) -> None:
    """Refuses workers that differ from the job, and warns of those that differ only in patch releases.

    A worker that is too busy to answer is checked at its first task.
    """
    client, ours = connection.client, _installed()
    try:
        reports = connection.ask(lambda: client.get_versions(packages=NUMERICAL_LIBRARIES), connect_timeout())
        libraries = {address: _libraries_in(report) for address, report in reports["workers"].items()}
        # Without labelweave, a worker answers with the error of its import.
        sources = connection.ask(lambda: client.run(labelweave_version, on_error="return"), connect_timeout())
    except TimeoutError:
        return
    refused, patched = {}, set()
    for address, theirs in libraries.items():
        if not isinstance(source := sources.get(address), OSError | None):  # Otherwise it has just left.
            theirs["labelweave"] = source if isinstance(source, str) else None
            if difference := incompatibility(theirs, ours):
                refused[address] = difference
            patched |= {f"{name} {theirs[name]} (here {ours[name]})" for name in _unequal(theirs, ours)}
    if refused:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        named = [f"Worker {workers.get(a, {}).get('name', a)} at {a} {text}" for a, text in refused.items()]
        raise EngineError(" ".join([*named[:MOST_WORKERS_NAMED], REMEDY]))
    if patched:
        log.warning("Some workers have %s. Last digits of scores may differ.", ", ".join(sorted(patched)))


def blame_worker(connection: Connection, error: Exception) -> Exception:
    """An error that names the worker, if `error` came from one that joined late and cannot find `enter`."""
    try:
        with suppress(Cancelled, OSError):
            check_workers(connection)
    except EngineError as named:
        return named
    return error


def incompatibility(theirs: Versions, ours: Versions) -> str:
    """A sentence about a worker that cannot do the job's work, less its subject. Empty if it can."""
    names = [
        name
        for name in _unequal(theirs, ours)
        if name == "labelweave" or _feature_release(theirs[name]) != _feature_release(ours[name])
    ]
    if not names:
        return ""
    has = ", ".join(f"{name} {theirs[name]}" if theirs[name] else f"no usable {name}" for name in names)
    return f"has {has}, and this job runs {', '.join(f'{name} {ours[name]}' for name in names)}."


def worker_entry() -> Task:
    """The callable of every Dask task, which is `enter` by name, since a scheduler may lack labelweave."""
    return Task(
        None, partial, Task(None, pkgutil.resolve_name, f"{__name__}:enter"), json.dumps(_installed())
    )


def enter(versions_of_job: str, function: str, *arguments: Any) -> Any:
    """Calls a function of `dask.worker`. Each task checks the versions, as a worker may join at any time."""
    if difference := incompatibility(_installed(), json.loads(versions_of_job)):
        who = f"Worker {get_worker().name} at {get_worker().address}"
        raise EngineError(f"{who} {difference} {REMEDY}")
    from labelweave.tasks.dask import worker

    return getattr(worker, function)(*arguments)


def _installed() -> Versions:
    return {**library_versions(), "labelweave": labelweave_version()}


def _libraries_in(report: dict[str, Any]) -> dict[str, str | None]:
    """From Dask's own report, which needs no code of ours on the worker."""
    packages = report["packages"]
    python = ".".join(packages["python"].split(".")[:3])
    return {"Python": python, **{name: packages[name] for name in NUMERICAL_LIBRARIES}}


def _unequal(theirs: Versions, ours: Versions) -> list[str]:
    return [name for name in ours if name in theirs and theirs[name] != ours[name]]


def _feature_release(version: str | None) -> list[str]:
    return (version or "").split(".")[:2]
