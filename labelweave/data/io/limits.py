"""How large an input may be. Each limit is far above real data, and is listed in docs/data.md."""

MEGABYTE = 2**20
GIGABYTE = 2**30

LINE_BYTES = 64 * MEGABYTE
TABLE_COLUMNS = 100_000
SPARSE_COLUMNS = 5_000_000
LABELS = 100_000
# Squares of larger numbers would overflow when they are summed.
MAGNITUDE = 1e100

# A compressed file may unpack to this many bytes, or to this many times its size, whichever is more.
UNPACKED_BYTES = 256 * MEGABYTE
UNPACKED_RATIO = 500

WORKBOOK_BYTES = 2 * GIGABYTE
JSON_ARRAY_BYTES = GIGABYTE
MODEL_BYTES = 64 * GIGABYTE


def unpacks_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed)
