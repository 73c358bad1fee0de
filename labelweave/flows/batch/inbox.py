"""Predicts each new file of a folder once.

A ledger in the output folder records each file's state. A file is written to it only after its predictions
are in place, so a run that is cut short repeats only the files in progress, and never skips one.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from labelweave.core.errors import Cancelled, UserError, explain
from labelweave.core.parallel.outline import divide
from labelweave.core.runner import Runner, running, unchanged
from labelweave.data.io.databases.address import is_database
from labelweave.data.io.files import absolute, display_name, exists, is_folder
from labelweave.data.output import prediction_writer
from labelweave.data.partitions.origins import FileVersion
from labelweave.data.partitions.source import workers_reach
from labelweave.data.schema.names import counted, listing
from labelweave.flows.batch.drift_events import announce_drift
from labelweave.flows.batch.inbox_files import InboxFile, files_in, is_one_table, subfolders_with_files
from labelweave.flows.batch.inbox_ledger import Ledger
from labelweave.flows.batch.locks import exclusively, identity
from labelweave.flows.batch.partitions import stream_anything, workers_see
from labelweave.flows.batch.streaming import StreamingPredictor
from labelweave.flows.inputs.reading import log, paths_among, tell
from labelweave.report.drift import Totals, measure_drift
from labelweave.report.files import inside
from labelweave.tasks.errors import EngineError
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.redaction import without_data

# New files must stay the same for this long before they are read.
SETTLING_SECONDS = 2.0
LEAST_BYTES_FOR_WORKERS = 2e6


class _StillChanging(Exception):
    pass


@dataclass(frozen=True)
class _Due:
    """A file to predict into `out`, with its present `state` and what the ledger has `known` of it."""

    file: InboxFile
    state: str
    known: dict[str, Any]
    out: str


# The file's digest, and the counts of its predictions unless the ledger has that digest already.
_Written = tuple[str, Totals | None]


def is_inbox(data: Any, out: Any) -> bool:
    """Whether both are folders. A folder predicted into one file is a Parquet data set."""
    is_from_folder = any(map(is_folder, paths_among(data))) and not is_database(out)
    return is_from_folder and (is_folder(out) or not PurePosixPath(display_name(out)).suffix)


def check_inbox(folder: Any, out: Any) -> None:
    if identity(folder) == identity(out):
        raise UserError("Predictions would be taken for new files. Give --out a folder of its own.")
    if exists(out) and not is_folder(out):
        raise UserError(f"{display_name(out)} is a file. To predict a folder, give --out a folder.")
    if identity(out).startswith(f"{identity(folder)}/") and is_one_table(folder):
        raise UserError(
            f"Predictions would become part of the table. Give --out a folder outside {display_name(folder)}."
        )


def predict_new_files(
    predictor: StreamingPredictor, folder: str, out: str, suffix: str, model: Any
) -> dict[str, Any]:
    result: dict[str, Any] = {"out": display_name(out), "predicted": {}, "waiting": [], "failed": {}}
    with exclusively(out):
        ledger = Ledger(out, folder)
        files = files_in(folder, model)
        if not files:
            _report_subfolders(folder, out, ledger)
        # An empty file has no state, and may be about to be written.
        found = [(file, state) for file in files if (state := file.state()) is not None]
        keyed = zip(ledger.keys_for(found), found, strict=True)
        due = [(key, file, state) for key, (file, state) in keyed if _is_due(ledger.entry(key), state)]
        if due:
            time.sleep(SETTLING_SECONDS)
        parts = divide([file.size() for _, file, _ in due])
        batch = [
            _Due(file, state, ledger.entry(key), inside(out, f"{key}.predictions.{suffix}"))
            for key, file, state in due
        ]
        for part, (key, file, state), one, write in zip(
            parts, due, batch, _writers(predictor, batch), strict=True
        ):
            known = one.known
            try:
                entry = part.run(_predict_file, predictor, one, write)
            except _StillChanging:
                log.info("%s is still being written, and waits for the next run.", file.name)
                result["waiting"].append(file.name)
                continue
            except (EngineError, Cancelled):
                raise
            except Exception as error:
                # Whatever is wrong with one file must not hold up the files after it, run after run.
                cause = str(error) if isinstance(error, UserError) else f"{file.name}: {error!r}"
                entry = {"state": state, "error": cause}
                result["failed"][file.name] = cause
                _announce_failure(file.name, error, is_news=known.get("state") != state)
            if "digest" in entry and entry["digest"] != known.get("digest"):
                result["predicted"][file.name] = {
                    name: entry[name] for name in ("out", "rows", "review", "drift")
                }
            ledger.record(key, {name: value for name, value in entry.items() if name != "drift"})
    log.info("Predicted %s into %s.", counted(len(result["predicted"]), "new file"), display_name(out))
    return result


def _report_subfolders(folder: str, out: str, ledger: Ledger) -> None:
    """Refuses a new folder whose files are all in subfolders. In a known one, they may be an archive."""
    if names := subfolders_with_files(folder, out):
        problem = (
            f"{display_name(folder)} has files only in subfolders, which are not read: {listing(names)}."
        )
        if not ledger.knows_folder():
            raise UserError(f"{problem} Predict each subfolder; they can share one --out.")
        log.warning("%s", problem)


def _is_due(known: dict[str, Any], state: str) -> bool:
    """Whether a file is new or changed, or failed before: it may work with a new model or options."""
    return known.get("state") != state or "error" in known


def _writers(predictor: StreamingPredictor, batch: list[_Due]) -> list[Callable[[], _Written]]:
    """For each file, what writes its predictions or, if a worker does that, what waits for them."""
    with running() as runner:
        if not _are_for_workers(batch, runner):
            return [partial(_write, predictor, due) for due in batch]
        shared = runner.submit("load model", unchanged, predictor)
        # A worker has another working folder.
        batch = [replace(due, out=absolute(due.out)) for due in batch]
        return [
            runner.submit("predict", _write, shared, due, detail=due.file.name, seconds=1.0).result
            for due in batch
        ]


def _are_for_workers(batch: list[_Due], runner: Runner) -> bool:
    """Whether there is a file for each worker, and all can read the files and see the output folder."""
    if (
        not runner.remote
        or len(batch) < max(2, runner.slots)
        or any(type(d.file) is not InboxFile for d in batch)
    ):
        return False
    if sum(due.file.size() for due in batch) < LEAST_BYTES_FOR_WORKERS:
        return False
    folder = batch[0].out.rpartition("/")[0]
    try:
        versions = [FileVersion.of(due.file.url) for due in batch]
    except FileNotFoundError:
        return False
    return workers_reach(versions, runner) and workers_see(folder, runner)


def _write(predictor: StreamingPredictor, due: _Due) -> _Written:
    def require_unchanged() -> None:
        if due.file.state() != due.state:
            raise _StillChanging

    require_unchanged()
    digest = due.file.digest
    if digest == due.known.get("digest"):
        return digest, None
    with prediction_writer(due.out) as writer:
        try:
            totals = stream_anything(predictor, due.file.url, writer.write)
        finally:
            # Neither a result nor an error counts if the file changed meanwhile.
            require_unchanged()
    totals.notes += writer.notes
    return digest, totals


def _predict_file(predictor: StreamingPredictor, due: _Due, write: Callable[[], _Written]) -> dict[str, Any]:
    file, state, out = due.file, due.state, due.out
    digest, totals = write()
    if totals is None:
        return {**due.known, "state": state}
    drift = measure_drift(predictor.model, totals)
    outcome = f"{file.name}: {counted(totals.rows, 'row')}, {totals.review:,} marked for review."
    tell([outcome, *totals.notes])
    if not PurePosixPath(out).name.startswith(f"{file.name}.predictions."):
        log.info("Another folder has a %s too, so these predictions are in %s.", file.name, display_name(out))
    announce_drift(file.name, totals, drift)
    return {
        "state": state,
        "digest": digest,
        "out": display_name(out),
        "rows": totals.rows,
        "review": totals.review,
        "drift": drift,
    }


def _announce_failure(name: str, error: Exception, is_news: bool) -> None:
    # Given as an argument, the error reaches Prefect's log without the cells that it quotes.
    log.warning("%s could not be predicted: %s", name, error)
    failure = {"file": name, "cause": without_data(explain(error))}
    artifacts.table(f"failed {name}", [failure])
    if is_news:
        artifacts.event("file.failed", "predictions", failure)
