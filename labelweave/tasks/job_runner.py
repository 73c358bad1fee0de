"""What the runners of a job share, on threads or on Dask."""

from abc import abstractmethod
from typing import Any

from labelweave.core.runner import Handle, Runner, Task
from labelweave.tasks.checkpoints import Checkpoints
from labelweave.tasks.keys import Keys, code_version
from labelweave.tasks.progress import Tally


class Keyed(Handle[Any]):
    """A handle that knows the name of its result before the result exists."""

    key: str


class JobRunner(Runner):
    def __init__(self, checkpoints: Checkpoints | None, tally: Tally) -> None:
        self.checkpoints = checkpoints
        self.tally = tally
        # Keys of results that are failed attempts, or were computed from one.
        self.failed: set[str] = set()
        self._keys = Keys()

    @property
    def reused(self) -> int:
        """How many tasks came from checkpoints."""
        return self.tally.reused

    def argument_keys(self, task: Task) -> list[str]:
        return [
            a.key if isinstance(a, Keyed) else self._keys(a.result() if isinstance(a, Handle) else a)
            for a in task.arguments
        ]

    def key_of(self, task: Task, argument_keys: list[str]) -> str:
        return self._keys((code_version(), task.call, argument_keys))

    def follows_failure(self, task: Task) -> bool:
        return any(isinstance(a, Keyed) and a.key in self.failed for a in task.arguments)

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that have not started, and tell the running ones to stop."""
