"""Registering labelweave's flows with Prefect. Import this inside `prefect_api`."""

import logging
import shlex
import sys
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError
from prefect.workers.process import ProcessWorker

from labelweave import flows
from labelweave.flows.deployed import TAG, deployed_flow
from labelweave.flows.scheduling.forms import form_schema
from labelweave.tasks.prefect.flow_run import ON_DEMAND
from labelweave.tasks.processes.prefect_worker import POOL

log = logging.getLogger("labelweave")


def create_pool(client: SyncPrefectClient, own: bool) -> None:
    """On labelweave's `own` server, runs use this interpreter. Another server's pool is left as it is."""
    template = ProcessWorker.get_default_base_job_template()
    if own:
        # -P keeps files in the data's folder from being imported as modules.
        command = shlex.join([sys.executable, "-P", "-m", "prefect.engine"])
        template["variables"]["properties"]["command"]["default"] = command
    try:
        client.create_work_pool(
            WorkPoolCreate(name=POOL, type="process", base_job_template=template), overwrite=own
        )
    except ObjectAlreadyExists:
        return


def deploy(client: SyncPrefectClient, job: str, name: str, **details: Any) -> UUID:
    """Registers a deployment of `job`. Its runs start in the current folder, for relative paths."""
    flow = deployed_flow(job)
    return client.create_deployment(
        client.create_flow(flow),
        name,
        version=flow.version,
        work_pool_name=POOL,
        entrypoint=f"labelweave.flows.deployed.{job}",
        parameter_openapi_schema=_schema(job, str(Path.cwd())),
        job_variables={"working_dir": str(Path.cwd())},
        **{"description": f"{flow.description} Relative paths start at `{Path.cwd()}`.", **details},
    )


def deploy_every_flow(client: SyncPrefectClient) -> None:
    create_pool(client, own=True)
    for job in flows.__all__:
        deploy(client, job, ON_DEMAND)
    update_forms(client)


def update_forms(client: SyncPrefectClient) -> None:
    """Gives the schedules from another version today's forms, and drops the nulls that old forms stored."""
    for deployment in scheduled(client):
        if job_of(deployment) in flows.__all__:
            _update_form(client, deployment)


def scheduled(client: SyncPrefectClient) -> list[DeploymentResponse]:
    """The deployments that `labelweave schedule add` has made, by name."""
    tagged = DeploymentFilter.model_validate({"tags": {"all_": [TAG]}})
    found: list[DeploymentResponse] = []
    while page := client.read_deployments(deployment_filter=tagged, offset=len(found)):
        found += page
    return sorted(found, key=lambda deployment: deployment.name)


def job_of(deployment: DeploymentResponse) -> str:
    return str(deployment.entrypoint).rpartition(".")[2]


def without_nulls(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def _schema(job: str, folder: str) -> dict[str, Any]:
    return form_schema(getattr(flows, job), deployed_flow(job).parameters.model_dump_for_openapi(), folder)


def _update_form(client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    schema = _schema(job_of(deployment), deployment.job_variables.get("working_dir", "."))
    if schema == deployment.parameter_openapi_schema:
        return
    for entry in deployment.schedules:
        if entry.parameters and None in entry.parameters.values():
            client.request(
                "PATCH",
                "/deployments/{id}/schedules/{schedule_id}",
                path_params={"id": deployment.id, "schedule_id": entry.id},
                json={"parameters": without_nulls(entry.parameters)},
            )
    update = DeploymentUpdate(
        parameter_openapi_schema=schema, parameters=without_nulls(deployment.parameters)
    )
    try:
        client.update_deployment(deployment.id, update)
    except PrefectHTTPStatusError as error:
        log.warning(
            "The schedule %s keeps its old form: HTTP %d.", deployment.name, error.response.status_code
        )
