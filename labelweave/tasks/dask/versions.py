"""Checking that workers run the same labelweave as the job.

The checks are closures, which are pickled by value, so they run on a worker that lacks labelweave.
"""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
from dask.task_spec import Task
from distributed import Client

from labelweave.tasks.errors import EngineError

REMEDY = (
    "Install the same labelweave on every worker and restart it. If you use `labelweave up`, restart that."
)
MISMATCH = "labelweave mismatch: "


def _version_reader() -> Callable[[], str]:
    def installed() -> str:
        try:
            from labelweave import __version__
            from labelweave.tasks.runners.keys import source_version
        except ImportError as error:
            return f"no usable labelweave ({error})"
        return f"labelweave {__version__} (source {source_version()})"

    return installed


def check_workers(client: Client, seconds: float) -> None:
    read = _version_reader()
    ours, found = read(), client.run(read, on_error="ignore", callback_timeout=seconds)
    wrong = {address: version for address, version in found.items() if version != ours}
    if wrong:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        named = [f"Worker {workers.get(a, {}).get('name', a)} at {a} has {v}." for a, v in wrong.items()]
        raise EngineError(f"{' '.join(named[:10])} This job runs {ours}. {REMEDY}")


def worker_entry() -> Task:
    """The callable of every Dask task: it checks the version, then calls a function of `dask.worker` by name.

    Each task checks because a worker may join at any time. The callable is pickled once here, or Dask would
    pickle it again for every task.
    """
    read = _version_reader()
    ours, prefix, remedy = read(), MISMATCH, REMEDY

    def enter(function: str, *arguments: Any) -> Any:
        if (theirs := read()) != ours:
            from distributed import get_worker

            who = f"Worker {get_worker().name} at {get_worker().address}"
            raise RuntimeError(f"{prefix}{who} has {theirs}. This job runs {ours}. {remedy}")
        from labelweave.tasks.dask import worker

        return getattr(worker, function)(*arguments)

    return Task(None, pickle.loads, cloudpickle.dumps(enter))
