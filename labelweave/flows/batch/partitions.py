"""Predicting a source in partitions, which the workers read. Into a folder, they write too."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from uuid import uuid4

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.core.parallel.outline import reach
from labelweave.core.runner import Handle, Runner, running, unchanged
from labelweave.data.io.blocks import Block, rows_per_block
from labelweave.data.io.databases.address import is_database
from labelweave.data.io.files import absolute, display_name, exists, filesystem, is_folder
from labelweave.data.io.formats import is_location
from labelweave.data.io.formats.frame import is_dask_frame
from labelweave.data.io.patterns import expand, is_glob
from labelweave.data.io.table import Request
from labelweave.data.output import prediction_writer
from labelweave.data.partitions.origins import FileVersion
from labelweave.data.partitions.planning import PARTITION_ROWS, plan
from labelweave.data.partitions.source import Delivery, Source, workers_reach
from labelweave.flows.batch.locks import exclusively, identity
from labelweave.flows.batch.streaming import SECONDS_PER_ROW, StreamingPredictor
from labelweave.flows.inputs.reading import paths_among
from labelweave.report.drift import Totals
from labelweave.report.files import inside, write_text

_BLOCKS_PER_PARTITION = 3
_PART = re.compile(r"predictions-\d{5,}\.\w+")
_FINISHED = "_SUCCESS"


def has_many_parts(data: Any) -> bool:
    return is_dask_frame(data) or is_glob(data)


def is_for_parts(data: Any, out: Any) -> bool:
    """Whether `out` is a folder for one file of predictions for each partition."""
    is_a_folder = not is_database(out) and (is_folder(out) or not PurePosixPath(display_name(out)).suffix)
    return has_many_parts(data) and is_a_folder


def check_parts(data: Any, out: Any) -> None:
    if exists(out) and not is_folder(out):
        raise UserError(f"{display_name(out)} is a file. Give --out a folder, or a name such as tags.csv.")
    if any(identity(path).startswith(f"{identity(out)}/") for path in expand(paths_among(data))):
        raise UserError("Predictions would be taken for data. Give --out a folder of its own.")


def stream_anything(predictor: StreamingPredictor, data: Any, write: Callable[[pa.Table], Any]) -> Totals:
    """As `StreamingPredictor.stream`, but the workers read a glob, a Dask data frame or large Parquet."""
    with running() as runner:
        if (source := _plan(predictor, data, runner)) is None:
            return predictor.stream(data, write)
        with predictor.in_output_order(write) as take:
            return _gather(predictor, source, runner, take)


def predict_into_parts(predictor: StreamingPredictor, data: Any, out: str, suffix: str) -> Totals:
    """Replaces the parts of an earlier run. The folder has a file _SUCCESS once all are written."""
    with running() as runner, exclusively(out):
        source = _plan(predictor, data, runner)
        assert source is not None
        _clear(out)
        paths = [
            inside(absolute(out), f"predictions-{n + 1:05}.{suffix}") for n in range(len(source.partitions))
        ]
        workers_write = workers_see(out, runner)
        results = _start(predictor, source, runner, paths if workers_write else None)
        totals = predictor.no_totals()
        for path, handle in zip(paths, results, strict=True):
            tables, counts = handle.result()
            totals.add(counts)
            reach(totals.rows / source.rows)
            totals.notes += [] if workers_write else _save(tables, path, predictor)
        write_text(inside(out, _FINISHED), "")
    return totals


def workers_see(folder: str, runner: Runner) -> bool:
    """Whether the workers have this very folder, going by a file that is put there for a moment."""
    write_text(mark := inside(folder, f".labelweave-{uuid4().hex}"), "")
    version = FileVersion.of(mark)
    try:
        return workers_reach([version], runner)
    finally:
        version.system.rm_file(version.path)


def _plan(predictor: StreamingPredictor, data: Any, runner: Runner) -> Source | None:
    # One file of text, a table and a frame in memory can be read only from their start.
    if not has_many_parts(data) and not (runner.remote and _is_parquet(data)):
        return None
    rows = rows_per_block(predictor.model, predictor.scores)
    request = replace(predictor.model.layout.request(predictor.options), keeps_blank_rows=True)
    most_rows = min(PARTITION_ROWS, _BLOCKS_PER_PARTITION * rows)
    source = plan(data, request, runner, has_many_parts(data) or None, most_rows)
    if source is None and has_many_parts(data):
        raise UserError("The data has no rows to predict.")
    return source


def _is_parquet(data: Any) -> bool:
    if not is_location(data):
        return False
    if is_folder(data):
        return not exists(inside(data, "_delta_log"))
    return display_name(data).lower().endswith((".parquet", ".pq"))


def _gather(
    predictor: StreamingPredictor, source: Source, runner: Runner, write: Callable[[pa.Table], Any]
) -> Totals:
    totals, columns = predictor.no_totals(), None
    for handle in _start(predictor, source, runner, None):
        tables, counts = handle.result()
        for table in tables:
            if (columns := columns or table.column_names) != table.column_names:
                raise UserError(
                    f"The files of {source.name} differ in their id or kept columns. Predict them apart."
                )
            write(table)
        totals.add(counts)
        reach(totals.rows / source.rows)
    return totals


def _start(
    predictor: StreamingPredictor, source: Source, runner: Runner, paths: list[str] | None
) -> Iterator[Handle[tuple[list[pa.Table], Totals]]]:
    shared = runner.submit("load model", unchanged, predictor)
    return runner.paced(
        runner.submit(
            "predict", _predict_partition, source.deliver(partition, runner), source.request, shared,
            paths and paths[number], detail=f"partition {number + 1}",
            seconds=SECONDS_PER_ROW * sum(len(piece.rows) for piece in partition),
        )
        for number, partition in enumerate(source.partitions)
    )  # fmt: skip


def _predict_partition(
    delivery: Delivery, request: Request, predictor: StreamingPredictor, path: str | None
) -> tuple[list[pa.Table], Totals]:
    """The output rows, unless they are written to `path`, and their counts."""
    tables: list[pa.Table] = []
    totals = predictor.no_totals()
    for piece, table in zip(delivery.pieces, delivery.tables(request), strict=True):
        renumber = partial(_numbered_from, piece.start + piece.rows.start)
        totals.add(predictor.stream_in_order(table, tables.append, renumber))
    if path is None:
        return tables, totals
    totals.notes += _save(tables, path, predictor)
    return [], totals


def _numbered_from(first: int, block: Block) -> Block:
    """A row without an id goes by its number in the whole source."""
    return (
        block
        if block.has_ids
        else replace(block, ids=Block.numbered(first + block.start, block.features).ids)
    )


def _save(tables: list[pa.Table], path: str, predictor: StreamingPredictor) -> list[str]:
    with prediction_writer(path) as writer, predictor.in_output_order(writer.write) as write:
        for table in tables:
            write(table)
    return list(writer.notes)


def _clear(out: str) -> None:
    system, folder = filesystem(out)
    found = system.ls(folder, detail=False) if exists(out) else []
    # The mark goes first, so that no reader takes what is left for a whole result.
    for path in sorted(found, key=lambda path: not path.endswith(_FINISHED)):
        if (name := PurePosixPath(path).name) == _FINISHED or _PART.fullmatch(name):
            system.rm_file(path)
