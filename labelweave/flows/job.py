"""The `@job` decorator, which makes a function a flow that runs directly or on Prefect and Dask."""

import inspect
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import partial, update_wrapper
from pathlib import PurePath
from typing import Any, Generic, TypeVar, overload

from labelweave.core.parallel.outline import inside
from labelweave.core.runner import Runner, use_runner
from labelweave.flows.inputs.validation import Validation, validating
from labelweave.tasks.errors import explaining_shortages
from labelweave.tasks.progress import TaskProgress, show_progress
from labelweave.tasks.redaction import describe
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.direct import DirectRunner
from labelweave.tasks.runners.timeout import end_idle_children
from labelweave.tasks.settings import EngineSettings

T = TypeVar("T")
Check = Callable[..., Any]

_inside_job = ContextVar("inside_job", default=False)


class Job(Generic[T]):
    """A flow. It takes the arguments of its `body`, and the keywords of `EngineSettings`."""

    def __init__(
        self,
        body: Callable[..., T],
        checkpoints: bool = True,
        check: Check | None = None,
        outlined: bool = False,
    ) -> None:
        update_wrapper(self, body)
        self.body = body
        self.name = body.__name__
        self.description = " ".join((inspect.getdoc(body) or "").partition("\n\n")[0].split())
        self.checkpoints = checkpoints
        self.check = check
        self.outlined = outlined
        signature = inspect.signature(body)
        added = inspect.signature(EngineSettings).parameters.values()
        parameters = [*signature.parameters.values(), *(p.replace(kind=p.KEYWORD_ONLY) for p in added)]
        self.__signature__ = signature.replace(parameters=sorted(parameters, key=lambda p: p.kind))

    def __call__(self, *positional: Any, **keywords: Any) -> T:
        call = self.bind(*positional, **keywords)
        call.validate(previews=not call.settings.direct and not _inside_job.get())
        return call.run()

    def bind(self, /, *positional: Any, **keywords: Any) -> "JobCall[T]":
        """The call with these arguments, neither validated nor run."""
        chosen = {f.name: keywords.pop(f.name) for f in fields(EngineSettings) if f.name in keywords}
        given = inspect.signature(self.body).bind(*positional, **keywords)
        return JobCall(self, given, EngineSettings(**chosen))

    def run_name(self, shown: dict[str, Any]) -> str:
        """The flow run's name, such as `train · weave · yeast.arff`, from the redacted arguments."""
        data = shown.get("data", next(iter(shown.values()), None))
        sources = data if isinstance(data, list) else [data]
        names = [PurePath(source.partition("?")[0]).name for source in sources if isinstance(source, str)]
        method = shown.get("method")
        parts = [self.name, method if isinstance(method, str) else "", ", ".join(names[:3])]
        return " · ".join(part.strip("<>") for part in parts if part)


@dataclass(frozen=True)
class JobCall(Generic[T]):
    """A job, the arguments that it was given, and the engines to run it on."""

    job: Job[T]
    given: inspect.BoundArguments
    settings: EngineSettings

    @property
    def arguments(self) -> dict[str, Any]:
        """Every argument by name, with the defaults."""
        complete = self.given.signature.bind(*self.given.args, **self.given.kwargs)
        complete.apply_defaults()
        return complete.arguments

    def validate(self, previews: bool = False) -> None:
        """Refuses mistaken arguments. With `previews`, it also looks at the start of local input files."""
        if self.job.check:
            with validating(Validation(self.arguments, previews)):
                self.job.check(**self.arguments)

    def run(self, deployed: bool = False) -> T:
        """Runs the job. If `deployed`, it uses the flow run that a deployment has started, not a new one."""
        if _inside_job.get():
            return self._work()
        settings, progress = self.settings, TaskProgress()
        checkpoints = Checkpoints.open(reuse=not settings.fresh) if self.job.checkpoints else None
        with ExitStack() as stack:
            stack.enter_context(explaining_shortages())
            stack.callback(end_idle_children)
            if settings.progress:
                stack.enter_context(show_progress(self.job.name, progress))
            if settings.direct:
                with closing(DirectRunner(settings.threads, checkpoints, progress)) as runner:
                    result = self._work_on(progress, runner)
            else:
                result = self._orchestrate(checkpoints, progress, deployed)
        if progress.reused:
            logging.getLogger("labelweave").info(
                "Took %d of %d tasks from checkpoints.", progress.reused, progress.planned
            )
        return result

    def _orchestrate(self, checkpoints: Checkpoints | None, progress: TaskProgress, deployed: bool) -> T:
        from labelweave.tasks.prefect.api import prefect_api, waits_for_server

        starting = waits_for_server("labelweave.tasks.prefect.early_start")
        from labelweave.tasks.prefect.early_start import run_before_server
        from labelweave.tasks.prefect.flow_run import DaskWork, FlowRun, run_as_flow

        work = DaskWork(partial(self._work_on, progress), self.settings, checkpoints, progress)
        job, shown = self.job, describe(self.arguments)
        run = FlowRun(job.name, job.description, job.run_name(shown), shown)
        if starting:
            return run_before_server(run, work)
        with prefect_api() as api:
            return work.in_current_run() if deployed else run_as_flow(run, work.in_current_run, api, progress)

    def _work_on(self, progress: TaskProgress, runner: Runner) -> T:
        token = _inside_job.set(True)
        try:
            outline = progress.outline if self.job.outlined else None
            with use_runner(runner), explaining_shortages(), inside(outline):
                return self._work()
        finally:
            _inside_job.reset(token)

    def _work(self) -> T:
        return self.job.body(*self.given.args, **self.given.kwargs)


@overload
def job(body: Callable[..., T], /) -> Job[T]: ...
@overload
def job(
    *, checkpoints: bool = True, check: Check | None = None, outlined: bool = False
) -> Callable[[Callable[..., T]], Job[T]]: ...
def job(body: Any = None, /, **options: Any) -> Any:
    """Make a function a flow. Inside another job, it runs on that job's engines.

    `check` gets every argument by name before each run, however that is started, and refuses mistakes.
    A job is `outlined` if it is one search, fit or stream, whose own outline gives the job's share done.
    """
    return partial(Job, **options) if body is None else Job(body)
