"""Each job as a Prefect flow that a deployment can name, as in `labelweave.flows.deployed.train`."""

import inspect
import operator
import sys
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from prefect import Flow
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, State

from labelweave import __version__, flows
from labelweave.core.errors import UserError, explain
from labelweave.core.methods import METHODS
from labelweave.flows.job import Job
from labelweave.flows.scheduling.credentials import restore_credentials
from labelweave.tasks.prefect.task_runs import state_of
from labelweave.tasks.redaction import describe, redact

ON_DEMAND = "on-demand"
_ENGINE_TYPES = {"cluster": str | None, "workers": int | None, "tls": str | None, "fresh": bool}
# Where a flow's docstring is silent, or speaks to a caller in Python.
_FIELD_HELP = {
    "data": "A path or URL.",
    "model": "The path or URL of a model file.",
    "method": f"One of: {', '.join(METHODS)}.",
    "labels": "A column of tags, or the 0/1 columns.",
    "id": "The column that names each row.",
    "ignore": "Columns that are not features.",
    "options": 'Further options for reading the data, such as {"delimiter": ";"}.',
    "cluster": "A Dask scheduler's address. By default, the cluster of `labelweave up`.",
    "workers": "Use an embedded cluster of this size instead.",
    "tls": "A folder with the ca.pem, cert.pem and key.pem for the scheduler.",
    "fresh": "Compute every step again, ignoring checkpoints.",
}


def __getattr__(name: str) -> Flow[..., Any]:
    if name not in flows.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return deployed_flow(name)


@cache
def deployed_flow(name: str) -> Flow[..., Any]:
    job: Job[Any] = getattr(flows, name)

    def run(**parameters: Any) -> State[Any]:
        try:
            call = job.bind(**restore_credentials(deployment.name, parameters))
            call.validate()
            result = call.run(deployed=True)
        except Exception as error:
            # Prefect gets no data, so the worker's own log is the one place with the whole message.
            print(redact(explain(error)), file=sys.stderr)
            return state_of(error)
        if name == "predict" and result.get("failed"):
            return state_of(UserError(f"Could not predict: {', '.join(result['failed'])}. See the log."))
        return Completed()

    def run_name() -> str:
        schedule = [] if deployment.name in (None, ON_DEMAND) else [deployment.name]
        return " · ".join([*schedule, job.run_name(describe(flow_run.parameters))])

    run.__signature__ = _form(job)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in _form(job).parameters.values()}
    run.__doc__ = _form_help(job)
    run.__name__ = run.__qualname__ = name
    return Flow(
        run,
        name=name,
        description=job.description,
        version=__version__,
        flow_run_name=run_name,
        persist_result=False,
    )


def _form(job: Job[Any]) -> inspect.Signature:
    """The job's parameters, with only the types that a form can supply."""
    own = inspect.signature(job.body, eval_str=True).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY, annotation=_json_type(p.annotation) or Any) for p in own]
    # From Python a job may return its result instead of writing it. Here that would be lost.
    parameters = [p.replace(annotation=str, default=p.empty) if p.name == "out" else p for p in parameters]
    engine = inspect.signature(job).parameters
    return inspect.Signature(
        [*parameters, *(engine[n].replace(annotation=t) for n, t in _ENGINE_TYPES.items())]
    )


def _json_type(annotation: Any) -> Any:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        kept = [kind for kind in map(_json_type, members) if kind is not None]
        return reduce(operator.or_, kept) if kept else None
    if origin in (list, tuple, Sequence):
        return list[_json_type(members[0]) or Any]  # type: ignore[misc]
    if origin in (dict, Mapping):
        return dict[str, Any]
    return annotation if origin is Literal or annotation in (str, int, float, bool, NoneType) else None


def _form_help(job: Job[Any]) -> str:
    """The job's docstring in the style from which Prefect takes the help for each field."""
    help_of: dict[str, list[str]] = {}
    lines: list[str] = []
    section = (inspect.getdoc(job.body) or "").partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    for line in section.splitlines():
        if line.startswith(" "):
            lines.append(line.strip())
        else:
            lines = []
            help_of |= dict.fromkeys(line.partition(" : ")[0].split(", "), lines)
    texts = {name: " ".join(lines) for name, lines in help_of.items() if lines} | _FIELD_HELP
    return "\n".join([job.description, "", "Args:", *(f"    {name}: {text}" for name, text in texts.items())])
