"""The `predict` flow."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io.databases.address import is_database
from labelweave.data.io.files import display_name
from labelweave.data.io.patterns import is_glob
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.output import is_for_reviewers, prediction_writer
from labelweave.data.predictor import as_frame
from labelweave.data.review import check_review_path
from labelweave.data.review.predictions import DOUBT, OutputShape
from labelweave.data.schema.names import counted
from labelweave.flows.batch.inbox import check_inbox, is_inbox, predict_new_files
from labelweave.flows.batch.partitions import check_parts, is_for_parts, predict_into_parts, stream_anything
from labelweave.flows.batch.streaming import StreamingPredictor
from labelweave.flows.batch.tables import check_table, predict_into_table
from labelweave.flows.inputs.checks import check_model_and_data, check_outputs
from labelweave.flows.inputs.reading import Columns, Options, log, open_model, tell
from labelweave.flows.job import job
from labelweave.report.drift import Totals, describe_drift, measure_drift
from labelweave.tasks.prefect import artifacts


def _check(model: Any, data: Any, out: Any, top: Any, only_review: bool, **_: Any) -> None:
    if top is not None and not (isinstance(top, int) and top >= 1):
        raise UserError(f"--top is a number of labels, from 1 up, not {top!r}.")
    check_model_and_data(model, data)
    if out is None:
        return
    if is_database(out) and is_glob(data):
        raise UserError("Predictions for a table come from one file, folder or table, and not from a glob.")
    if is_database(out):
        check_table(data, out, only_review)
    elif is_inbox(data, out):
        check_inbox(data, out)
    elif is_for_parts(data, out):
        check_parts(data, out)
    else:
        check_outputs([out], [model, data])
        check_review_path(out)


@job(outlined=True, checkpoints=False, check=_check)
def predict(
    model: str | Path | Model,
    data: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    scores: bool = False,
    explain: bool = False,
    keep: Columns = None,
    top: int | None = None,
    only_review: bool = False,
    id: str | None = None,
    options: Options = None,
    out_format: Literal["csv", "parquet", "jsonl", "xlsx", "json"] = "csv",
    trust: list[str] | None = None,
) -> Any:
    """Predict labels for the rows of a file, or for each new file in a folder.

    Parameters
    ----------
    model : path, URL or Model
    data : path, URL, glob, or data frame of pandas or Dask
    out : path or URL, optional
        A .csv, .parquet or .jsonl file; or a review sheet: .xlsx, or .json for Label Studio.
        If `data` is a folder of files, a folder for their predictions.
        For a glob or a Dask data frame, a folder gets a file for each partition, written by the workers.
        Or a table, as in postgresql://host/shop?table=tags. It gets only the new rows of a database.
    scores : bool, default=False
        Add a column `score_NAME` for each label.
    explain : bool, default=False
        Add the columns `doubtful` and `because`.
    keep : column names, optional
        Columns of `data` to copy to the output, as text. A review sheet has the features by default.
    top : int, optional
        Add the columns `top_labels` and `top_scores`, with this many of each row's best labels.
    only_review : bool, default=False
        Give only the rows that are marked for review, the most doubtful first.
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
    kept = (keep,) if isinstance(keep, str) else tuple(keep or ())
    written = (
        f".{out_format}" if out is not None and (is_inbox(data, out) or is_for_parts(data, out)) else out
    )
    as_sheet = written is not None and not is_database(written) and is_for_reviewers(written)
    shape = OutputShape(kept, top, only_review, as_sheet)
    predictor = StreamingPredictor(
        open_model(model, trust or ()), DataOptions.of(options, id=id), scores, explain, shape
    )
    if out is None:
        return _predict_frame(predictor, data)
    if is_database(out):
        return predict_into_table(predictor, data, str(out))
    if is_inbox(data, out):
        return predict_new_files(predictor, str(data), str(out), out_format, model)
    if is_for_parts(data, out):
        totals = predict_into_parts(predictor, data, str(out), out_format)
    else:
        with prediction_writer(out) as writer:
            totals = stream_anything(predictor, data, writer.write)
        totals.notes += writer.notes
    outcome = f"Predicted {counted(totals.rows, 'row')}, and marked {totals.review:,} for review."
    tell([*totals.notes, outcome])
    log.info("Saved the predictions as %s.", display_name(out))
    artifacts.markdown("predictions", outcome)
    drift = _report_drift(predictor.model, totals)
    return {"out": display_name(out), "rows": totals.rows, "review": totals.review, "drift": drift}


def _predict_frame(predictor: StreamingPredictor, data: Any) -> pd.DataFrame:
    # Rows are chosen only once they have the index of `data`.
    every_row = replace(predictor, shape=replace(predictor.shape, only_review=False))
    tables: list[pa.Table] = []
    totals = stream_anything(every_row, data, tables.append)
    tell(totals.notes)
    _report_drift(predictor.model, totals)
    frame = as_frame(tables, data)
    if not predictor.shape.only_review:
        return frame
    return frame[frame["review"]].sort_values(DOUBT, ascending=False, kind="stable")


def _report_drift(model: Model, totals: Totals) -> dict[str, Any]:
    drift = measure_drift(model, totals)
    if drift["drifted"]:
        log.warning("These rows differ from the training data: %s.", "; ".join(describe_drift(drift)))
    return drift
