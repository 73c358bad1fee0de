"""LIBSVM multi-label text, and the Extreme Classification form, which starts with `rows features labels`."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name
from labelweave.data.io.streams import open_text, share_read
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.cells import TEXT

_COUNTS = re.compile(r"\s*([0-9]{1,12}) +([0-9]{1,12}) +([0-9]{1,12})\s*")
_LABELS = re.compile(r"\s*((?:[-+]?[0-9.]+(?:, ?|(?=\s|$)))*)(.*)", re.DOTALL)


def read(location: Location, request: Request) -> Iterator[Table]:
    source = display_name(location)
    with open_text(location, request.options.encoding, request.usual.get("encoding")) as stream:
        lines = [stream.readline()]
        counts = _COUNTS.fullmatch(lines[0])
        n, width, q = map(int, counts.groups()) if counts else (0, 0, 0)
        if width > limits.SPARSE_COLUMNS or q > limits.LABELS:
            raise UserError(
                f"{source} declares {width:,} features and {q:,} labels. "
                f"The limits are {limits.SPARSE_COLUMNS:,} and {limits.LABELS:,}."
            )
        tags, names = list(map(str, range(q))), ["labels"]
        first, seen = 2 if counts else 1, 0
        lines = ([] if counts else lines) + stream.readlines(BLOCK_CHARACTERS // 4)
        while True:
            # Where the rows are counted, a blank line is a row with no label and no feature.
            rows = [(number, line.partition("#")[0]) for number, line in enumerate(lines, first)]
            rows = [(number, line) for number, line in rows if line.strip() or (counts and number <= n + 1)]
            labels, matrix = _parse(rows, source, width if counts else limits.SPARSE_COLUMNS)
            used = max(width, matrix.indices.max(initial=0) + 1)
            if used >= len(names):
                names = names + [f"feature{index}" for index in range(len(names) - 1, used)]
            # The labels are column 0, so every feature moves up by one.
            matrix = sparse.csr_array(
                (matrix.data, matrix.indices + 1, matrix.indptr), (len(rows), len(names))
            )
            places = np.array([number for number, _ in rows], dtype=int)
            yield Table(
                source,
                names,
                places,
                {0: labels},
                matrix=matrix,
                label_columns=names[:1],
                declared_tags=tags,
                share_read=share_read(stream),
            )
            first, seen = first + len(lines), seen + len(rows)
            if not (lines := stream.readlines(BLOCK_CHARACTERS // 4)):
                break
        if counts and seen != n:
            raise UserError(f"{source} has {seen:,} rows, and its first line says {n:,}. Is it cut short?")


def _parse(rows: list[tuple[int, str]], source: str, width: int) -> tuple[pa.Array, Any]:
    parts = [found.groups() for _, line in rows if (found := _LABELS.match(line))]
    try:
        matrix = _features([pairs for _, pairs in parts], width)
    except (ValueError, OverflowError):
        for (number, line), (_, pairs) in zip(rows, parts, strict=True):
            try:
                _features([pairs], width)
            except (ValueError, OverflowError) as error:
                raise UserError(
                    f"{source}, line {number}: {quote_cell(line.strip())} is not of the form "
                    f"'label,label index:value ...': {error}"
                ) from error
        raise
    return pa.array([labels for labels, _ in parts], TEXT), matrix


def _features(rows: list[str], width: int) -> Any:
    if not rows:
        return sparse.csr_array((0, 1))
    text = "".join(f"0 {pairs.strip()}\n" for pairs in rows)
    matrix, _ = load_svmlight_file(BytesIO(text.encode()), zero_based=True)
    for index in islice(matrix.indices[matrix.indices >= width], 1):
        raise ValueError(f"index {index} is past the last feature, which can be {width - 1:,}.")
    if (np.abs(matrix.data) > limits.MAGNITUDE).any():
        raise ValueError("a value is infinite or too large.")
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
