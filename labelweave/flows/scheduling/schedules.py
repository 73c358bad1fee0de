"""Schedules: deployments with a timetable, whose runs never overlap. Import this inside `prefect_api`."""

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions, FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Pending
from pydantic_core import PydanticSerializationError, to_jsonable_python

from labelweave import flows
from labelweave.core.errors import UserError
from labelweave.data.options import DataOptions
from labelweave.flows.deployed import TAG, deployed_flow
from labelweave.flows.job import JobCall
from labelweave.flows.scheduling.credentials import forget_credentials, withhold_credentials
from labelweave.flows.scheduling.deployments import create_pool, deploy, job_of, scheduled, without_nulls
from labelweave.flows.scheduling.forms import ENGINE_FIELDS
from labelweave.flows.scheduling.timetables import Timetable, in_words, next_runs
from labelweave.tasks.prefect.api import Api
from labelweave.tasks.prefect.compat import execute_run
from labelweave.tasks.prefect.flow_run import ON_DEMAND
from labelweave.tasks.redaction import redact

_NAME = re.compile(r"\w[\w. -]{0,99}")


class Schedules:
    def __init__(self, client: SyncPrefectClient, api: Api) -> None:
        self._client, self._api = client, api

    def add(
        self, name: str, timetable: Timetable, call: JobCall[Any], words: Sequence[str], replace: bool
    ) -> None:
        """`call` is what the command line `words` would run."""
        if not _NAME.fullmatch(name) or name == ON_DEMAND:
            raise UserError(
                f"A schedule cannot be called {name!r}. Use letters, digits, spaces, '.' and '-'."
            )
        if call.job.name not in flows.__all__:
            raise UserError(f"{call.job.name} cannot be scheduled. Choose from: {', '.join(flows.__all__)}.")
        parameters = stored_parameters(call)
        earlier = self._find(name)
        if earlier and not replace:
            raise UserError(f"There is already a schedule {name!r}. Add --replace, or choose another name.")
        create_pool(self._client, own=self._api.ours)
        typed = shlex.join(" ".join(redact(word).splitlines()) for word in words)
        added = deploy(
            self._client,
            call.job.name,
            name,
            description=f"Added in `{Path.cwd()}` as:\n\n    labelweave {typed}",
            parameters=withhold_credentials(name, parameters),
            schedules=[DeploymentScheduleCreate(schedule=timetable)],
            tags=[TAG],
            concurrency_limit=1,
            # A run that falls due during another is skipped, so that a backlog never builds up.
            concurrency_options=ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        )
        if earlier and earlier.id != added:
            self._client.delete_deployment(earlier.id)

    def describe(self) -> list[dict[str, Any]]:
        return [self._describe(deployment) for deployment in scheduled(self._client)]

    def remove(self, name: str) -> None:
        self._client.delete_deployment(self._get(name).id)
        forget_credentials(name)

    def start(self, name: str) -> UUID:
        """Run a schedule's job now. With no server to start it, that is in this process."""
        deployment = self._get(name)
        run = self._client.create_flow_run_from_deployment(
            deployment.id,
            name=name,
            parameters=_jobs(deployment)[0],
            state=Pending() if self._api.embedded else None,
        )
        if run.state is not None and run.state.is_pending():
            with chdir(deployment.job_variables["working_dir"]):
                execute_run(deployed_flow(job_of(deployment)), run)
        return run.id

    def wait_for(self, run_id: UUID) -> FlowRun:
        while (run := self._client.read_flow_run(run_id)).state is None or not run.state.is_final():
            time.sleep(0.5)
        return run

    def _find(self, name: str) -> DeploymentResponse | None:
        return next((deployment for deployment in scheduled(self._client) if deployment.name == name), None)

    def _get(self, name: str) -> DeploymentResponse:
        if (deployment := self._find(name)) is None:
            names = ", ".join(other.name for other in scheduled(self._client))
            advice = f"Choose from: {names}." if names else "Add one with `labelweave schedule add`."
            raise UserError(f"There is no schedule {name!r}. {advice}")
        return deployment

    def _describe(self, deployment: DeploymentResponse) -> dict[str, Any]:
        timetables: list[Any] = [
            entry.schedule for entry in deployment.schedules if entry.active and not deployment.paused
        ]
        zone = ZoneInfo(next((t.timezone for t in timetables if t.timezone), "UTC"))
        coming = self._first_run(deployment, ["SCHEDULED"], FlowRunSort.EXPECTED_START_TIME_ASC)
        started = ["RUNNING", "PAUSED", "COMPLETED", "FAILED", "CRASHED"]
        last = self._first_run(deployment, started, FlowRunSort.EXPECTED_START_TIME_DESC)

        due = min((at for timetable in timetables for at in next_runs(timetable, 1)), default=None)
        due = coming.expected_start_time if coming else due
        job = job_of(deployment)

        def when(moment: datetime | None) -> str | None:
            return moment.astimezone(zone).isoformat(" ", "seconds") if moment else None

        return {
            "name": deployment.name,
            "when": ", ".join(map(in_words, timetables)) or ("paused" if deployment.schedules else "never"),
            "next_run": when(due),
            "last_run": when(last.expected_start_time if last else None),
            "last_state": last and last.state_name,
            "last_message": last and last.state and last.state.message,
            "job": job,
            "parameters": [_without_defaults(job, parameters) for parameters in _jobs(deployment)],
            "folder": deployment.job_variables.get("working_dir"),
        }

    def _first_run(
        self, deployment: DeploymentResponse, states: list[str], sort: FlowRunSort
    ) -> FlowRun | None:
        wanted = {"deployment_id": {"any_": [deployment.id]}, "state": {"type": {"any_": states}}}
        runs = self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted), sort=sort, limit=1
        )
        return runs[0] if runs else None


def _jobs(deployment: DeploymentResponse) -> list[dict[str, Any]]:
    """The parameters that runs get. In the UI, each timetable can be given values of its own."""
    entries = [entry for entry in deployment.schedules if entry.active] or deployment.schedules
    jobs: list[dict[str, Any]] = []
    for overrides in [entry.parameters or {} for entry in entries] or [{}]:
        if (job := without_nulls(deployment.parameters) | without_nulls(overrides)) not in jobs:
            jobs.append(job)
    return jobs


def _without_defaults(job: str, parameters: dict[str, Any]) -> dict[str, Any]:
    form = deployed_flow(job).parameters.properties if job in flows.__all__ else {}
    return {name: value for name, value in parameters.items() if value != form.get(name, {}).get("default")}


def stored_parameters(call: JobCall[Any]) -> dict[str, Any]:
    """The call as the JSON values of its form."""
    if call.settings.direct:
        raise UserError("A schedule runs through Prefect, so it cannot be --direct. Try --workers N.")
    engine = {name: getattr(call.settings, name) for name in ENGINE_FIELDS}
    given = dict(call.given.arguments)
    if isinstance(given.get("options"), DataOptions):
        # An option that has a field of its own in the form goes there.
        options = given.pop("options").to_dict()
        fields = deployed_flow(call.job.name).parameters.properties
        given = {name: options.pop(name) for name in list(options) if name in fields} | given
        given |= {"options": options} if options else {}
    try:
        parameters = to_jsonable_python(given | {name: value for name, value in engine.items() if value})
    except PydanticSerializationError as error:
        raise UserError(f"A schedule can hold only paths, numbers and text: {error}") from None
    deployed_flow(call.job.name).validate_parameters(parameters)
    return parameters
