"""Predicts each new file of a folder once.

A ledger in the output folder records each file's state. A file is written to it only after its predictions
are in place, so a run that is cut short repeats one file at most, and never skips one.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from labelweave.core.errors import Cancelled, UserError
from labelweave.data.files import absolute, display_name, exists, filesystem, is_folder, open_binary
from labelweave.data.names import counted
from labelweave.data.output import prediction_writer
from labelweave.flows.drift import Totals, measure_drift
from labelweave.flows.locks import exclusively, identity
from labelweave.flows.reading import log, paths_among, tell
from labelweave.flows.streaming import Predictor
from labelweave.report.files import inside, read_record, write_json
from labelweave.report.names import percent
from labelweave.tasks import publish
from labelweave.tasks.errors import EngineError

LEDGER = "scored.json"
# New files must stay the same for this long before they are read.
SETTLING_SECONDS = 2.0
_UNFINISHED_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~")
_HIDDEN_PREFIXES = (".", "_", "~$")


class _StillChanging(Exception):
    pass


@dataclass(frozen=True)
class _File:
    name: str
    url: str
    # Size and time of change, or the store's own version tag: cheap, and different after any write.
    state: Callable[[], str | None]

    def digest(self) -> str:
        with open_binary(self.url) as content:
            return hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]


def is_inbox(data: Any, out: Any) -> bool:
    """Whether both are folders. A folder predicted into one file is a Parquet data set."""
    return any(map(is_folder, paths_among(data))) and (
        is_folder(out) or not PurePosixPath(display_name(out)).suffix
    )


def check_inbox(folder: Any, out: Any) -> None:
    if identity(folder) == identity(out):
        raise UserError("Predictions would be taken for new files. Give --out a folder of its own.")
    if exists(out) and not is_folder(out):
        raise UserError(f"{display_name(out)} is a file. To predict a folder, give --out a folder.")


def predict_new_files(predictor: Predictor, folder: str, out: str, suffix: str, model: Any) -> dict[str, Any]:
    result: dict[str, Any] = {"out": display_name(out), "predicted": {}, "waiting": [], "failed": {}}
    with exclusively(out):
        ledger_path = inside(out, LEDGER)
        ledger = read_record(ledger_path)
        states = [(file, file.state()) for file in _files_in(folder, but=model)]
        due = [(file, state) for file, state in states if _is_due(ledger.get(file.name, {}), state)]
        if due:
            time.sleep(SETTLING_SECONDS)
        for file, state in due:
            known = ledger.get(file.name, {})
            try:
                entry = _predict_file(
                    predictor, file, state, known, inside(out, f"{file.name}.predictions.{suffix}")
                )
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
                _announce_failure(file.name, out, is_news=known.get("state") != state)
            if "digest" in entry and entry["digest"] != known.get("digest"):
                result["predicted"][file.name] = {
                    key: entry[key] for key in ("out", "rows", "review", "drift")
                }
            ledger[file.name] = {key: value for key, value in entry.items() if key != "drift"}
            write_json(ledger_path, ledger)
    log.info("Predicted %s into %s.", counted(len(result["predicted"]), "new file"), display_name(out))
    return result


def _files_in(folder: str, but: Any) -> list[_File]:
    files, path = filesystem(folder)
    model_files = {
        identity(f"{model}{ending}")
        for model in paths_among(but)
        for ending in ("", ".previous", ".retrain.json")
    }

    def state_of(found: str) -> Callable[[], str | None]:
        def state() -> str | None:
            files.invalidate_cache()
            try:
                return str(files.ukey(found)) if files.size(found) else None
            except FileNotFoundError:
                return None

        return state

    listed = []
    for found in sorted(files.ls(path, detail=False)):
        name = PurePosixPath(found).name
        url = inside(absolute(folder), name)
        hidden = name.startswith(_HIDDEN_PREFIXES) or name.lower().endswith(_UNFINISHED_SUFFIXES)
        if files.isfile(found) and not hidden and identity(url) not in model_files:
            listed.append(_File(name, url, state_of(found)))
    return listed


def _is_due(known: dict[str, Any], state: str | None) -> bool:
    """An empty file may be about to be written. A failed one may work with a new model or new options."""
    return state is not None and (known.get("state") != state or "error" in known)


def _predict_file(
    predictor: Predictor, file: _File, state: str | None, known: dict[str, Any], out: str
) -> dict[str, Any]:
    def require_unchanged() -> None:
        if file.state() != state:
            raise _StillChanging

    require_unchanged()
    digest = file.digest()
    if digest == known.get("digest"):
        return {**known, "state": state}
    with prediction_writer(out) as writer:
        try:
            totals = predictor.stream(file.url, writer.write)
        finally:
            # Neither a result nor an error counts if the file changed meanwhile.
            require_unchanged()
    drift = measure_drift(predictor.model, totals)
    _announce(file.name, out, totals, drift)
    return {
        "state": state,
        "digest": digest,
        "out": display_name(out),
        "rows": totals.rows,
        "review": totals.review,
        "drift": drift,
    }


def _announce(name: str, out: str, totals: Totals, drift: dict[str, Any]) -> None:
    tell([f"{name}: {counted(totals.rows, 'row')}, {totals.review:,} marked for review.", *totals.notes])
    rates = [("review share", drift["review_share"]), *((f"label {r['label']}", r) for r in drift["labels"])]
    table = [
        {
            "file": name,
            "rate of": what,
            "training": percent(rate["training"], 1),
            "now": percent(rate["now"], 1),
            "drifted": "yes" if rate["drifted"] else "no",
        }
        for what, rate in sorted(rates, key=lambda pair: not pair[1]["drifted"])
    ]
    publish.table("drift", table)
    payload = {
        "file": name,
        "rows": totals.rows,
        "review_share": drift["review_share"],
        "labels": [rate for rate in drift["labels"] if rate["drifted"]],
    }
    if drift["drifted"]:
        changes = [
            f"{row['rate of']} {row['training']} to {row['now']}" for row in table if row["drifted"] == "yes"
        ]
        log.warning("%s differs from the training data: %s.", name, "; ".join(changes))
    publish.event("drift.detected" if drift["drifted"] else "drift.none", "predictions", payload)


def _announce_failure(name: str, out: str, is_news: bool) -> None:
    # The cause may quote a cell, so it stays out of Prefect's log.
    log.warning("%s could not be predicted. The cause is in %s.", name, display_name(inside(out, LEDGER)))
    if is_news:
        publish.event("file.failed", "predictions", {"file": name})
