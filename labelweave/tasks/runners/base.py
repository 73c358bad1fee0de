"""The base of the direct and Dask runners: checkpoint keys, failed tasks and progress."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from importlib import import_module
from threading import Thread
from typing import Any, TypeVar

from labelweave.core.runner import Handle, Runner, Task, running
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.keys import Keys, code_version

T = TypeVar("T")
# Maps an argument's id to the argument and its key. Holding the argument keeps the id from being reused.
_stage_keys: ContextVar[dict[int, tuple[Any, str]]] = ContextVar("stage_keys")


class KeyedHandle(Handle[Any]):
    """A handle with the checkpoint key of its result, from which the keys of later tasks are made."""

    key: str


class JobRunner(Runner):
    def __init__(self, checkpoints: Checkpoints | None, progress: TaskProgress) -> None:
        self.checkpoints = checkpoints
        self.progress = progress
        # Keys of results that are failed attempts, or were computed from one.
        self.failed: set[str] = set()
        self._keys = Keys()

    def map(self, *arguments: Any, **options: Any) -> Any:
        # The tasks of one stage share their arguments, which need hashing only once.
        token = _stage_keys.set({})
        try:
            return super().map(*arguments, **options)
        finally:
            _stage_keys.reset(token)

    def concurrently(self, branches: Mapping[str, Callable[[], T]], named: bool = True) -> list[T]:
        # Named branches are repeats of the same work, such as folds. Others are unlike parts of one fit.
        with self.progress.branching(branches, alike=named) as counted:
            return super().concurrently(counted, named)

    def argument_keys(self, task: Task) -> list[str]:
        known = _stage_keys.get({})
        for argument in task.arguments:
            if id(argument) not in known:
                known[id(argument)] = argument, self._argument_key(argument)
        return [known[id(argument)][1] for argument in task.arguments]

    def _argument_key(self, argument: Any) -> str:
        if isinstance(argument, KeyedHandle):
            return argument.key
        return self._keys(argument.result() if isinstance(argument, Handle) else argument)

    def key_of(self, task: Task, argument_keys: list[str]) -> str:
        """The checkpoint key. A function's `arguments_not_in_key` leaves out that many leading arguments."""
        skipped = 0 if task.call.mapped else getattr(task.call.function, "arguments_not_in_key", 0)
        return self._keys((code_version(), task.call, argument_keys[skipped:]))

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that have not started, and tell the running ones to stop."""


def import_for_task(module: str) -> None:
    """Starts the slow import of a module that a later task needs, if that will run in this process."""
    with running() as runner:
        if not runner.remote:
            Thread(target=import_module, args=[module]).start()
