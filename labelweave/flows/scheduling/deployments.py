"""Registering labelweave's flows with Prefect. Import this inside `prefect_api`."""

import shlex
import sys
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from labelweave import flows
from labelweave.flows.deployed import ON_DEMAND, deployed_flow
from labelweave.tasks.processes.prefect_worker import POOL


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
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        job_variables={"working_dir": str(Path.cwd())},
        **{"description": f"{flow.description} Relative paths start at `{Path.cwd()}`.", **details},
    )


def deploy_every_flow(client: SyncPrefectClient) -> None:
    create_pool(client, own=True)
    for job in flows.__all__:
        deploy(client, job, ON_DEMAND)
