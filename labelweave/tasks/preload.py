"""For `dask worker --preload`: does a worker's imports before its first task."""

import gc
from contextlib import suppress
from importlib import import_module
from typing import Any

from labelweave.core.methods import HOMES
from labelweave.tasks.runners.keys import code_version

_MODULES = (
    "labelweave.tasks.dask.worker",
    "labelweave.flows.comparison",
    "labelweave.flows.evaluation",
    "labelweave.flows.prediction",
    "labelweave.report.evaluation",
)


def dask_setup(worker: Any) -> None:
    code_version()  # Read now, so that it describes the code that this process has loaded.
    for module in (*_MODULES, *HOMES.values()):
        with suppress(ImportError):  # The task that needs the module will say what is missing.
            import_module(module)
    gc.freeze()  # Later collections need not sweep through the libraries.
