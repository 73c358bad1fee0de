"""`@job`: a plain function as a flow, with its choice of engines."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import partial, update_wrapper
from pathlib import PurePath
from typing import Any, Generic, TypeVar, overload

from labelweave.core.runner import Runner, use_runner
from labelweave.tasks.attempt import end_idle_children
from labelweave.tasks.checkpoints import Checkpoints
from labelweave.tasks.direct import DirectRunner
from labelweave.tasks.errors import explaining_shortages
from labelweave.tasks.progress import Tally, show_progress
from labelweave.tasks.redaction import describe
from labelweave.tasks.settings import EngineSettings

T = TypeVar("T")
Check = Callable[..., Any]

_inside_job = ContextVar("inside_job", default=False)
_deployed = ContextVar("deployed", default=False)
_intercepting = ContextVar("intercepting", default=False)


class Intercepted(BaseException):
    """The call of a job that `intercepting` kept from running."""

    def __init__(self, job: "Job[Any]", arguments: dict[str, Any], settings: EngineSettings) -> None:
        self.job, self.arguments, self.settings = job, arguments, settings


class Job(Generic[T]):
    """A flow. It takes the arguments of its `body`, and the keywords of `EngineSettings`."""

    def __init__(self, body: Callable[..., T], checkpoints: bool = True, check: Check | None = None) -> None:
        update_wrapper(self, body)
        self.body = body
        self.name = body.__name__
        self.description = " ".join((inspect.getdoc(body) or "").partition("\n\n")[0].split())
        self._checkpoints = checkpoints
        self._check = check
        signature = inspect.signature(body)
        added = inspect.signature(EngineSettings).parameters.values()
        parameters = [*signature.parameters.values(), *(p.replace(kind=p.KEYWORD_ONLY) for p in added)]
        self.__signature__ = signature.replace(parameters=sorted(parameters, key=lambda p: p.kind))

    def __call__(self, *positional: Any, **keywords: Any) -> T:
        chosen = {f.name: keywords.pop(f.name) for f in fields(EngineSettings) if f.name in keywords}
        settings = EngineSettings(**chosen)
        call = inspect.signature(self.body).bind(*positional, **keywords)
        if _intercepting.get():
            raise Intercepted(self, call.arguments, settings)
        work = partial(self.body, *positional, **keywords)
        if _inside_job.get():
            return work()
        call.apply_defaults()
        if self._check and not settings.direct and not _deployed.get():
            self._check(**call.arguments)
        return self._run(work, describe(call.arguments), settings)

    def run_name(self, shown: dict[str, Any]) -> str:
        """Such as `train · weave · yeast.arff`, from the arguments as Prefect may see them."""
        data = shown.get("data", next(iter(shown.values()), None))
        sources = data if isinstance(data, list) else [data]
        names = [PurePath(source.partition("?")[0]).name for source in sources if isinstance(source, str)]
        method = shown.get("method")
        parts = [self.name, method if isinstance(method, str) else "", ", ".join(names[:3])]
        return " · ".join(part.strip("<>") for part in parts if part)

    def _run(self, work: Callable[[], T], shown: dict[str, Any], settings: EngineSettings) -> T:
        tally = Tally()
        checkpoints = Checkpoints.open(reuse=not settings.fresh) if self._checkpoints else None
        with ExitStack() as stack:
            stack.enter_context(explaining_shortages())
            stack.callback(end_idle_children)
            if settings.progress:
                stack.enter_context(show_progress(self.name, tally))
            if settings.direct:
                with closing(DirectRunner(settings.threads, checkpoints, tally)) as runner:
                    result = _run_on(runner, work)
            else:
                result = self._orchestrate(work, shown, settings, checkpoints, tally)
        if tally.reused:
            logging.getLogger("labelweave").info(
                "Took %d of %d tasks from checkpoints.", tally.reused, tally.planned
            )
        return result

    def _orchestrate(
        self,
        work: Callable[[], T],
        shown: dict[str, Any],
        settings: EngineSettings,
        checkpoints: Checkpoints | None,
        tally: Tally,
    ) -> T:
        from labelweave.tasks.api import prefect_api

        with prefect_api("labelweave.tasks.orchestration") as api:
            from labelweave.tasks.orchestration import FlowRun, run_as_flow, run_on_dask

            on_dask = partial(run_on_dask, partial(_run_on, work=work), settings, checkpoints, tally)
            if _deployed.get():
                return on_dask()
            return run_as_flow(
                FlowRun(self.name, self.description, self.run_name(shown), shown), on_dask, api, tally
            )

    def run_deployed(self, **keywords: Any) -> T:
        """Run within the flow run that a deployment has started, not as a flow under it."""
        with _setting(_deployed):
            return self(**keywords)


def _run_on(runner: Runner, work: Callable[[], T]) -> T:
    with _setting(_inside_job), use_runner(runner), explaining_shortages():
        return work()


@contextmanager
def _setting(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def intercept(call: Callable[[], Any]) -> Intercepted | None:
    """The first job that `call` would run, without running it."""
    try:
        with _setting(_intercepting):
            call()
    except Intercepted as intercepted:
        return intercepted
    return None


@overload
def job(body: Callable[..., T], /) -> Job[T]: ...
@overload
def job(*, checkpoints: bool = True, check: Check | None = None) -> Callable[[Callable[..., T]], Job[T]]: ...
def job(body: Any = None, /, **options: Any) -> Any:
    """Make a function a flow. Inside another job, it runs on that job's engines.

    `check` gets every argument by name before the engines start, to refuse cheap mistakes without a wait.
    """
    return partial(Job, **options) if body is None else Job(body)
