"""For `dask worker --preload`: does a worker's imports before its first task."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from labelweave.core.methods import HOMES
from labelweave.tasks.keys import source_version


def dask_setup(worker: Any) -> None:
    source_version()  # Read now, so that it describes the code that this process has loaded.
    for module in ("labelweave.tasks.worker", "labelweave.data.dataset", *HOMES.values()):
        with suppress(ImportError):  # The task that needs the module will say what is missing.
            import_module(module)
