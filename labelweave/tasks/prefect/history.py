"""Deleting old runs from labelweave's own Prefect database. Import this inside `prefect_api`.

Prefect's own service for this does not run in an embedded server.
"""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.exceptions import ObjectNotFound

from labelweave.core.errors import UserError
from labelweave.tasks.processes.home import private_folder

USUAL_PERIOD = timedelta(days=365)
MOST_RUNS_AT_ONCE = 20
_ENDED = {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}


def history_period() -> timedelta | None:
    """How long runs are kept, or None if none may be deleted now."""
    if typed := os.environ.get("LABELWEAVE_HISTORY_DAYS", "").strip():
        if not typed.isdecimal() or len(typed) > 5:
            raise UserError(
                f"LABELWEAVE_HISTORY_DAYS must be from 1 to 99999, or 0 to keep every run, not {typed}."
            )
        return timedelta(days=int(typed)) or None
    # Runs from before there was a bound get the whole period too, so an upgrade deletes nothing.
    since = private_folder("prefect-server") / "history-bounded-since"
    if not since.exists():
        since.touch()
    return USUAL_PERIOD if time.time() - since.stat().st_mtime > USUAL_PERIOD.total_seconds() else None


def delete_old_runs() -> None:
    """Deletes a few of the runs that have outlived the period, with their tasks, logs and artifacts."""
    if (period := history_period()) is None:
        return
    cutoff = datetime.now(UTC) - period
    # A run that was skipped has no end time.
    due = FlowRunFilter.model_validate({"state": _ENDED, "expected_start_time": {"before_": cutoff}})
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=due, limit=MOST_RUNS_AT_ONCE):
            if run.end_time is None or run.end_time < cutoff:
                of_run = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
                with suppress(ObjectNotFound):  # Another job is deleting it too.
                    while artifacts := client.read_artifacts(artifact_filter=of_run):
                        for artifact in artifacts:
                            client.delete_artifact(artifact.id)
                    client.delete_flow_run(run.id)
