"""Of the rows with one id in several files, only the last file's are used, as when files are read whole."""

from dataclasses import replace

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.memory import require_memory
from labelweave.core.runner import Runner
from labelweave.data.features.hashes import hash_texts
from labelweave.data.io.table import Request
from labelweave.data.options import DataOptions
from labelweave.data.partitions.source import Delivery, Piece, Source
from labelweave.data.review.exports import are_ids_reused, id_cells, plain_cells
from labelweave.data.schema.names import counted, locate

_BYTES_PER_ROW = 24


def without_replaced_rows(
    source: Source, id_name: str | None, text_name: str | None, options: DataOptions, runner: Runner
) -> tuple[Source, list[str]]:
    """The source without such rows, and notes. The text tells an edited row from a reused id."""
    pieces = source.pieces
    if pieces[0].export == pieces[-1].export:
        return source, []
    if id_name is None:
        return source, ["The files have no id column, so a row that is in several of them counts each time."]
    remedy = "Put the rows in one Parquet folder, whose ids are not compared."
    require_memory(_BYTES_PER_ROW * source.rows, f"Comparing the ids of {source.name}", remedy)
    started = (
        runner.submit(
            "compare ids", _hashes, source.deliver(partition, runner), source.request, id_name, text_name,
            detail=f"partition {number + 1}", seconds=0.2,
        )
        for number, partition in enumerate(source.partitions)
    )  # fmt: skip
    ids, texts, first = np.empty(source.rows, np.uint64), np.empty(source.rows, np.uint32), 0
    for handle in runner.paced(started):
        for own_ids, own_texts in handle.result():
            ids[first : first + len(own_ids)], texts[first : first + len(own_ids)] = own_ids, own_texts
            first += len(own_ids)
    starts = np.array([piece.start + piece.rows.start for piece in pieces])
    rows = _repeated(ids)
    exports = np.array([piece.export for piece in pieces])[np.searchsorted(starts, rows, "right") - 1]
    replaced, reusing = _replaced(ids[rows], texts[rows], exports, id_name, options)
    dropped = rows[replaced]

    def shortened(piece: Piece) -> Piece:
        low, high = np.searchsorted(dropped, [piece.start + piece.rows.start, piece.start + piece.rows.stop])
        return replace(piece, dropped=dropped[low:high] - piece.start) if high > low else piece

    notes = []
    if len(dropped):
        notes.append(f"Left out {counted(len(dropped), 'row')} whose id is in another file too.")
    if reusing:
        notes.append(
            f"In {counted(reusing, 'file')}, earlier values of {id_name!r} name other rows. Both are kept."
        )
    return replace(source, partitions=[list(map(shortened, part)) for part in source.partitions]), notes


def _hashes(
    delivery: Delivery, request: Request, id_name: str, text_name: str | None
) -> list[tuple[Array, Array]]:
    """For each piece, the hashes of its ids, with 0 for a blank one, and those of its texts."""
    found = []
    for table in delivery.tables(request):
        id_at, text_at = locate([id_name, text_name or ""], table.names)
        ids = [""] * len(table) if id_at is None else id_cells(table, id_at)
        texts = np.zeros(len(table)) if text_at is None else hash_texts(plain_cells(table, text_at))
        found.append((hash_texts(ids) * np.array(list(map(bool, ids))), texts.astype(np.uint32)))
    return found


def _repeated(ids: Array) -> Array:
    """The positions of the ids that occur more than once."""
    ordered = np.sort(ids)
    repeats = np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)])
    if not len(repeats):
        return np.arange(0)
    return np.flatnonzero(repeats.take(np.searchsorted(repeats, ids), mode="clip") == ids)


def _replaced(
    ids: Array, texts: Array, exports: Array, id_name: str, options: DataOptions
) -> tuple[Array, int]:
    """Which rows a later file replaces, and how many files use earlier ids for other rows."""
    order = np.lexsort((exports, ids))
    # A run is the rows of one id in one file.
    starts_run = np.ones(len(ids), bool)
    starts_run[1:] = (np.diff(ids[order]) != 0) | (np.diff(exports[order]) != 0)
    heads = order[starts_run]
    earlier = np.flatnonzero(ids[heads[:-1]] == ids[heads[1:]])
    is_same, later_file = texts[heads[earlier]] == texts[heads[earlier + 1]], exports[heads[earlier + 1]]
    reusing = [
        file
        for file in np.unique(later_file)
        if are_ids_reused(is_same[later_file == file].tolist(), id_name, options)
    ]
    is_replaced = np.zeros(len(heads), bool)
    is_replaced[earlier] = is_same | ~np.isin(later_file, reusing)
    replaced = np.empty(len(ids), bool)
    replaced[order] = is_replaced[starts_run.cumsum() - 1]
    return replaced, len(reusing)
