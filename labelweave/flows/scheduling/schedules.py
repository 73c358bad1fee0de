"""Schedules: deployments with a timetable, whose runs never overlap. Import this inside `prefect_api`."""

import asyncio
import re
import shlex
import time
from collections.abc import Sequence
from contextlib import chdir
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from dask.utils import parse_timedelta
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions, FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.flow_engine import run_flow_sync
from prefect.states import Pending
from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python
from tzlocal import get_localzone_name

from labelweave import flows
from labelweave.core.errors import UserError
from labelweave.data.options import DataOptions
from labelweave.flows.deployed import ON_DEMAND, deployed_flow
from labelweave.flows.job import JobCall
from labelweave.flows.scheduling.credentials import forget_credentials, withhold_credentials
from labelweave.flows.scheduling.deployments import create_pool, deploy
from labelweave.tasks.prefect.api import Api
from labelweave.tasks.redaction import redact

TAG = "labelweave-schedule"
Timetable = CronSchedule | IntervalSchedule
_NAME = re.compile(r"\w[\w. -]{0,99}")


def make_timetable(cron: str | None, every: str | None, timezone: str | None) -> Timetable:
    if (cron is None) == (every is None):
        raise UserError('Say when to run, with either --cron "0 2 * * *" or --every 6h.')
    zone = _zone(timezone or get_localzone_name() or "UTC")
    if cron is not None:
        try:
            return CronSchedule(cron=" ".join(cron.split()), timezone=zone)
        except ValueError:
            raise UserError(
                f'{cron!r} is not a cron expression. Give minute, hour, day, month and weekday: "0 2 * * *".'
            ) from None
    try:
        seconds = parse_timedelta(every) if every and re.match(r"\s*\d", every) else 0
        if seconds >= 1:
            return IntervalSchedule(interval=timedelta(seconds=seconds), timezone=zone)
    except (ValueError, KeyError, OverflowError):
        pass
    raise UserError(f"{every!r} is not an interval of a second or more. Write it like 30s, 15m, 6h or 1d.")


def _zone(typed: str) -> str:
    wanted = typed.strip().replace(" ", "_").lower()
    for zone in available_timezones():
        if zone.lower() == wanted:
            return zone
    raise UserError(f"There is no time zone {typed!r}. Use a name such as Europe/Paris or UTC.")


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
        parameters = _parameters(call)
        earlier = self._find(name)
        if earlier and not replace:
            raise UserError(f"There is already a schedule {name!r}. Add --replace, or choose another name.")
        create_pool(self._client, own=self._api.ours)
        added = deploy(
            self._client,
            call.job.name,
            name,
            description=f"    labelweave {shlex.join(' '.join(redact(word).splitlines()) for word in words)}",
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
        return [self._describe(deployment) for deployment in self._all()]

    def remove(self, name: str) -> None:
        self._client.delete_deployment(self._get(name).id)
        forget_credentials(name)

    def start(self, name: str) -> UUID:
        """Run a schedule's job now. With no server to start it, that is in this process."""
        deployment = self._get(name)
        if not self._api.embedded:
            return self._client.create_flow_run_from_deployment(deployment.id).id
        run = self._client.create_flow_run_from_deployment(deployment.id, state=Pending())
        if run.state is not None and run.state.is_pending():
            flow = deployed_flow(str(deployment.entrypoint).rpartition(".")[2])
            with chdir(deployment.job_variables["working_dir"]):
                run_flow_sync(flow, run, run.parameters, return_type="state")
        return run.id

    def wait_for(self, run_id: UUID) -> FlowRun:
        while (run := self._client.read_flow_run(run_id)).state is None or not run.state.is_final():
            time.sleep(0.5)
        return run

    def _all(self) -> list[DeploymentResponse]:
        tagged = DeploymentFilter.model_validate({"tags": {"all_": [TAG]}})
        found: list[DeploymentResponse] = []
        while page := self._client.read_deployments(deployment_filter=tagged, offset=len(found)):
            found += page
        return sorted(found, key=lambda deployment: deployment.name)

    def _find(self, name: str) -> DeploymentResponse | None:
        return next((deployment for deployment in self._all() if deployment.name == name), None)

    def _get(self, name: str) -> DeploymentResponse:
        if (deployment := self._find(name)) is None:
            names = ", ".join(other.name for other in self._all())
            advice = f"Choose from: {names}." if names else "Add one with `labelweave schedule add`."
            raise UserError(f"There is no schedule {name!r}. {advice}")
        return deployment

    def _describe(self, deployment: DeploymentResponse) -> dict[str, Any]:
        timetables: list[Any] = [
            entry.schedule for entry in deployment.schedules if entry.active and not deployment.paused
        ]
        zone = ZoneInfo(next((t.timezone for t in timetables if t.timezone), "UTC"))
        coming = self._first_run(deployment, ["SCHEDULED"], FlowRunSort.EXPECTED_START_TIME_ASC)
        started = ["RUNNING", "COMPLETED", "FAILED", "CRASHED"]
        last = self._first_run(deployment, started, FlowRunSort.EXPECTED_START_TIME_DESC)

        def when(moment: datetime | None) -> str | None:
            return moment.astimezone(zone).isoformat(" ", "seconds") if moment else None

        return {
            "name": deployment.name,
            "when": ", ".join(map(in_words, timetables)) or "paused",
            "next_run": when(coming.expected_start_time if coming else _next_due(timetables)),
            "last_run": when(last.expected_start_time if last else None),
            "last_state": last and last.state_name,
            "command": (deployment.description or "").strip(),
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


def in_words(timetable: Any) -> str:
    if isinstance(timetable, IntervalSchedule):
        return f"every {timetable.interval}"
    return f"{getattr(timetable, 'cron', None) or timetable.rrule} ({timetable.timezone})"


def _next_due(timetables: Sequence[Any]) -> datetime | None:
    """The next time by the timetables, for when the server has not planned a run yet."""
    from prefect.server.schemas.schedules import SCHEDULE_TYPES

    reader: TypeAdapter[SCHEDULE_TYPES] = TypeAdapter(SCHEDULE_TYPES)
    rules = [reader.validate_python(timetable.model_dump()) for timetable in timetables]
    return min((due for rule in rules for due in asyncio.run(rule.get_dates(n=1))), default=None)


def _parameters(call: JobCall[Any]) -> dict[str, Any]:
    if call.settings.direct:
        raise UserError("A schedule runs through Prefect, so it cannot be --direct. Try --workers N.")
    engine = {name: getattr(call.settings, name) for name in ("cluster", "workers", "tls", "fresh")}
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
