"""Making sure that workers run the same labelweave as the flow.

The functions made here travel by value, so they work where labelweave is missing and can say so.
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
    """Calls a function of `tasks.worker` by name, after the same check: a worker may join at any time.

    It is pickled here and unpickled by the worker, or Dask would pickle it for each step of each task's way.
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
