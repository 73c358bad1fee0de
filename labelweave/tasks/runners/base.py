"""What the runners of a job share, on threads or on Dask."""

from abc import abstractmethod
from contextvars import ContextVar
from importlib import import_module
from threading import Thread
from typing import Any

from labelweave.core.runner import Handle, Runner, Task, running
from labelweave.tasks.progress import Tally
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.keys import Keys, code_version
from labelweave.tasks.runners.timeout import attempt

# By the id of an argument: the argument, so that the id stays its own, and its key.
_stage_keys: ContextVar[dict[int, tuple[Any, str]]] = ContextVar("stage_keys")


class Keyed(Handle[Any]):
    """A handle that knows the name of its result before the result exists."""

    key: str


class JobRunner(Runner):
    # Whether tasks run in other processes.
    remote = False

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

    def map(self, *arguments: Any, **options: Any) -> Any:
        # The tasks of one stage share their arguments, which need hashing only once.
        token = _stage_keys.set({})
        try:
            return super().map(*arguments, **options)
        finally:
            _stage_keys.reset(token)

    def argument_keys(self, task: Task) -> list[str]:
        known = _stage_keys.get({})
        for argument in task.arguments:
            if id(argument) not in known:
                known[id(argument)] = argument, self._argument_key(argument)
        return [known[id(argument)][1] for argument in task.arguments]

    def _argument_key(self, argument: Any) -> str:
        if isinstance(argument, Keyed):
            return argument.key
        return self._keys(argument.result() if isinstance(argument, Handle) else argument)

    def key_of(self, task: Task, argument_keys: list[str]) -> str:
        if task.call.function is attempt and not task.call.mapped:
            argument_keys = argument_keys[1:]  # A piece that finished is the same under any time limit.
        return self._keys((code_version(), task.call, argument_keys))

    def follows_failure(self, task: Task) -> bool:
        return any(isinstance(a, Keyed) and a.key in self.failed for a in task.arguments)

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that have not started, and tell the running ones to stop."""


def import_for_task(module: str) -> None:
    """Starts the slow import of a module that a later task needs, if that will run in this process."""
    with running() as runner:
        if not (isinstance(runner, JobRunner) and runner.remote):
            Thread(target=import_module, args=[module]).start()
