"""A fast path for the commonest dense ARFF rows: numbers with nothing between them but commas."""

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.data.io import limits
from labelweave.data.io.formats.arff.header import Header
from labelweave.data.schema.cells import slices_of, to_numpy

_MOST_DIGITS = 4


class DigitRows:
    """Reads every value as a number, also a nominal one such as the 1 of {0,1}."""

    def __init__(self, header: Header) -> None:
        self.width = len(header.names)
        columns: dict[tuple[str, ...], list[int]] = {}
        for position, levels in header.levels.items():
            columns.setdefault(tuple(levels), []).append(position)
        is_numeric = all(_is_whole_number(level) for levels in columns for level in levels)
        self.applies = is_numeric and not header.strings and not header.dates
        self.nominal = list(columns.items())

    def read(self, block: str) -> Array | None:
        """The rows as a matrix. None if the block holds anything else, a mistake included."""
        if not self.applies or any(mark in block for mark in "{ ?"):
            return None
        content = f"{block}\n".encode()
        raw = np.frombuffer(content, np.uint8)
        is_newline = raw == ord("\n")
        ends = np.flatnonzero(is_newline | (raw == ord(",")))
        n = np.count_nonzero(is_newline)
        if len(ends) != n * self.width or not is_newline[ends[self.width - 1 :: self.width]].all():
            return None
        offsets = np.zeros(len(ends) + 1, np.int64)
        np.subtract(ends, np.arange(len(ends)), out=offsets[1:])
        numbers = _numbers(np.frombuffer(content.translate(None, b",\n"), np.uint8), offsets)
        if numbers is None:
            return None
        matrix = numbers.reshape(n, self.width)
        return matrix if self._encode(matrix, np.diff(offsets).reshape(n, self.width)) else None

    def _encode(self, matrix: Array, lengths: Array) -> bool:
        """Replaces nominal values by their codes, and says whether each was written as it was declared."""
        for levels, columns in self.nominal:
            declared = np.array(list(map(int, levels)))
            found = matrix[:, columns]
            order = np.argsort(declared)
            codes = order.take(np.searchsorted(declared[order], found), mode="clip")
            declared_lengths = np.array(list(map(len, levels)))
            if (declared[codes] != found).any() or (declared_lengths[codes] != lengths[:, columns]).any():
                return False
            matrix[:, columns] = codes
        return True


def _numbers(content: Array, offsets: Array) -> Array | None:
    if len(content) == len(offsets) - 1 and np.diff(offsets).all():
        digits = content - ord("0")
        return digits.astype(float) if digits.max() <= 9 else None
    try:
        numbers = to_numpy(slices_of(content, offsets).cast(pa.float64())).copy()
    except pa.ArrowInvalid:
        return None
    return numbers if max(numbers.max(), -numbers.min()) <= limits.MAGNITUDE else None


def _is_whole_number(level: str) -> bool:
    return level.isdecimal() and len(level) <= _MOST_DIGITS and str(int(level)) == level
