"""The `predict` flow."""

from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from labelweave.data.io.files import display_name
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.output import check_prediction_path, prediction_writer
from labelweave.data.predictor import as_frame
from labelweave.data.schema.names import counted
from labelweave.flows.batch.drift import Totals, describe_drift, measure_drift
from labelweave.flows.batch.inbox import check_inbox, is_inbox, predict_new_files
from labelweave.flows.batch.streaming import StreamingPredictor
from labelweave.flows.inputs.checks import check_model_and_data, check_outputs
from labelweave.flows.inputs.reading import Options, log, open_model, tell
from labelweave.flows.job import job
from labelweave.tasks.prefect import artifacts


def _check(model: Any, data: Any, out: Any, **_: Any) -> None:
    check_model_and_data(model, data)
    if out is None:
        return
    if is_inbox(data, out):
        check_inbox(data, out)
    else:
        check_outputs([out], [model, data])
        check_prediction_path(out)


@job(checkpoints=False, check=_check)
def predict(
    model: str | Path | Model,
    data: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    scores: bool = False,
    explain: bool = False,
    id: str | None = None,
    options: Options = None,
    out_format: Literal["csv", "parquet", "jsonl"] = "csv",
    trust: list[str] | None = None,
) -> Any:
    """Predict labels for the rows of a file, or for each new file in a folder.

    Parameters
    ----------
    model : path, URL or Model
    data : path, URL or data frame
    out : path or URL, optional
        A .csv, .parquet or .jsonl file. If `data` is a folder of files, a folder for their predictions.
    scores : bool, default=False
        Add a column `score_NAME` for each label.
    explain : bool, default=False
        Add the columns `doubtful` and `because`.
    id, options
        How to read `data`, where that differs from the training data: see `read_dataset`.
    out_format : default="csv"
        The format of the files in an output folder.
    trust : list of str, optional
        Types to load from a model that holds an estimator of your own.

    Returns
    -------
    A dict with the number of rows, the review share and drift. Without `out`, the predictions as a frame.
    """
    _check(model, data, out)
    predictor = StreamingPredictor(
        open_model(model, trust or ()), DataOptions.of(options, id=id), scores, explain
    )
    if out is None:
        tables: list[pa.Table] = []
        totals = predictor.stream(data, tables.append)
        tell(totals.notes)
        _report_drift(predictor.model, totals)
        return as_frame(tables, data)
    if is_inbox(data, out):
        return predict_new_files(predictor, str(data), str(out), out_format, model)
    with prediction_writer(out) as writer:
        totals = predictor.stream(data, writer.write)
    outcome = f"Predicted {counted(totals.rows, 'row')}, and marked {totals.review:,} for review."
    tell([*totals.notes, *writer.notes, outcome])
    log.info("Saved the predictions as %s.", display_name(out))
    artifacts.markdown("predictions", outcome)
    drift = _report_drift(predictor.model, totals)
    return {"out": display_name(out), "rows": totals.rows, "review": totals.review, "drift": drift}


def _report_drift(model: Model, totals: Totals) -> dict[str, Any]:
    drift = measure_drift(model, totals)
    if drift["drifted"]:
        log.warning("These rows differ from the training data: %s.", "; ".join(describe_drift(drift)))
    return drift
