"""Sorts output rows by doubt through a temporary file, so that only the doubts are held in memory."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array, blocks
from labelweave.data.io.table import BLOCK_ROWS
from labelweave.data.review.predictions import DOUBT

Write = Callable[[pa.Table], Any]


@contextmanager
def most_doubtful_first(write: Write) -> Iterator[Write]:
    """Takes one table or more, and at the end passes their rows to `write`. Equal doubts keep their order."""
    with TemporaryFile() as spool:
        ends, doubts = [0], []

        def hold(table: pa.Table) -> None:
            with pa.ipc.new_stream(spool, table.schema) as stream:
                stream.write_table(table)
            ends.append(spool.tell())
            doubts.append(table[DOUBT].to_numpy().copy())

        yield hold
        spool.flush()
        mapped = pa.py_buffer(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))
        tables = [pa.ipc.open_stream(mapped[start:end]).read_all() for start, end in pairwise(ends)]
        order = np.argsort(-np.concatenate(doubts), kind="stable")
        for part in blocks(len(order), BLOCK_ROWS):
            write(_take(tables, order[part]))


def _take(tables: list[pa.Table], rows: Array) -> pa.Table:
    """Rows of the tables laid end to end. Arrow's own `take` would first copy them all into one."""
    ascending = np.sort(rows)
    starts = np.cumsum([0, *map(len, tables)])
    shares = np.split(ascending, np.searchsorted(ascending, starts[1:-1]))
    parts = [table.take(share - start) for table, share, start in zip(tables, shares, starts, strict=False)]
    return pa.concat_tables(parts).take(np.searchsorted(ascending, rows))
