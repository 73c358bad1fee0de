"""Each job as a Prefect flow that a deployment can name, as in `labelweave.flows.deployed.train`."""

import logging
import re
import sys
from contextvars import copy_context
from functools import cache, partial
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, FailedRun
from prefect.runtime import deployment
from prefect.states import Completed, State

from labelweave import __version__, flows
from labelweave.core.errors import explain
from labelweave.flows.job import Job
from labelweave.flows.scheduling.credentials import restore_credentials
from labelweave.flows.scheduling.forms import form_help, form_signature, in_form_words
from labelweave.tasks.prefect.compat import renew_leases_with
from labelweave.tasks.prefect.flow_run import ON_DEMAND
from labelweave.tasks.prefect.lease import renewing_lease
from labelweave.tasks.prefect.task_runs import reword, state_of
from labelweave.tasks.redaction import describe, redact

# Marks a deployment, and its runs, as made by `labelweave schedule add`.
TAG = "labelweave-schedule"
# The shape of the run names that the form proposes, such as `Rustic-Iguana`. A user may type one too.
_PROPOSED_NAME = re.compile(r"[A-Z][a-z]+-[A-Z].*")


def __getattr__(name: str) -> Flow[..., Any]:
    if name not in flows.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return deployed_flow(name)


@cache
def deployed_flow(name: str) -> Flow[..., Any]:
    job: Job[Any] = getattr(flows, name)
    form = form_signature(job)

    def run(**parameters: Any) -> State[Any]:
        return copy_context().run(_run, job, parameters)

    run.__signature__ = form  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in form.parameters.values()}
    run.__doc__ = form_help(job)
    run.__name__ = run.__qualname__ = name
    logging.getLogger("prefect.flow_runs").addFilter(_is_news)
    renew_leases_with(renewing_lease)
    return Flow(
        run,
        name=name,
        description=job.description,
        version=__version__,
        flow_run_name=partial(_run_name, job),
        persist_result=False,
    )


def _run(job: Job[Any], parameters: dict[str, Any]) -> State[Any]:
    if TAG not in _current_run().tags:  # Whoever added a schedule typed flags.
        reword.set(partial(in_form_words, set(parameters)))
    try:
        call = job.bind(**restore_credentials(deployment.name, parameters | _lost_to_null()))
        call.validate()
        result = call.run(deployed=True)
    except Exception as error:
        # Prefect gets no data, so the worker's own log is the one place with the whole message.
        print(redact(explain(error)), file=sys.stderr)
        return state_of(error)
    if job.name == "predict" and result.get("failed"):
        files = ", ".join(result["failed"])
        return Completed(message=redact(f"Could not predict {files}. The run's log says why."))
    return Completed()


def _lost_to_null() -> dict[str, Any]:
    """The deployment's own values, where the UI's schedule dialog has stored null over them."""
    run = _current_run()
    nulls = [name for name, value in run.parameters.items() if value is None]
    if not (nulls and run.auto_scheduled and run.deployment_id):
        return {}
    with get_client(sync_client=True) as client:
        own = client.read_deployment(run.deployment_id).parameters
    return {name: own[name] for name in nulls if name in own}


def _run_name(job: Job[Any]) -> str:
    run = _current_run()
    own = [] if run.auto_scheduled or run.name == deployment.name else [run.name]
    if own and not _PROPOSED_NAME.fullmatch(run.name):
        return run.name
    schedule = [] if deployment.name in (None, ON_DEMAND) else [deployment.name]
    defaults = {p.name: p.default for p in form_signature(job).parameters.values()}
    return " · ".join([*own, *schedule, job.run_name(describe(defaults | run.parameters))])


def _is_news(record: logging.LogRecord) -> bool:
    """False for a traceback that only repeats the run's state."""
    return not (record.exc_info and isinstance(record.exc_info[1], (FailedRun, CancelledRun)))


def _current_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    return context.flow_run
