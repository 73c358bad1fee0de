"""Tells the user and Prefect of the drift that was measured on a file or a table."""

from typing import Any

from labelweave.flows.inputs.reading import log
from labelweave.report.drift import Totals, describe_drift, named_rates
from labelweave.report.names import percent
from labelweave.tasks.prefect import artifacts


def announce_drift(name: str, totals: Totals, drift: dict[str, Any]) -> None:
    """Tells the log and Prefect how the rows of the file or table `name` compare with training."""
    table = [
        {
            "file": name,
            "rate of": what,
            "training": percent(rate["training"], 1),
            "now": percent(rate["now"], 1),
            "drifted": "yes" if rate["drifted"] else "no",
        }
        for what, rate in sorted(named_rates(drift), key=lambda pair: not pair[1]["drifted"])
    ]
    artifacts.table(f"drift {name}", table)
    payload = {
        "file": name,
        "rows": totals.rows,
        "review_share": drift["review_share"],
        "labels": [rate for rate in drift["labels"] if rate["drifted"]],
        "empty_columns": drift["empty_columns"],
    }
    if drift["drifted"]:
        log.warning("%s differs from the training data: %s.", name, "; ".join(describe_drift(drift)))
    artifacts.event("drift.detected" if drift["drifted"] else "drift.none", "predictions", payload)
