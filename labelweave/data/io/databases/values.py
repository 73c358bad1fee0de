"""Makes Arrow columns of the values that a database's driver returns."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa

from labelweave.data.schema.cells import from_values, is_vector


def as_column(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {NoneType}
    if kinds in ({bool}, {date}, {datetime}):
        return pa.array(values)
    if kinds == {list} and all(is_vector(value) for value in values if value is not None):
        try:
            return pa.array(values, pa.list_(pa.float64()))
        except pa.ArrowException:  # JSON may mix numbers with anything else.
            return from_values(values)
    if kinds & {Decimal, timedelta}:
        values = list(map(_as_number, values))
    return from_values(values)


def _as_number(value: Any) -> Any:
    """A decimal without places stays exact, since it may be an id. A duration is its seconds."""
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value.total_seconds() if isinstance(value, timedelta) else value
