"""The cells that show a reviewer what a row is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array
from labelweave.data.io.blocks import kept_cells
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import concatenate
from labelweave.data.options import DataOptions
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout

_MOST_SHOWN = 30


def content_columns(layout: Layout) -> list[str]:
    """What to show if the user names nothing: every feature column or, if there are many, those of text."""
    features = layout.named(*FEATURE_KINDS)
    return features if len(features) <= _MOST_SHOWN else layout.named("text")[:_MOST_SHOWN]


def read_content(
    source: Any, layout: Layout, options: DataOptions, row_numbers: Array, keep: Sequence[str] = ()
) -> dict[str, pa.Array]:
    """The `keep` columns, or else `content_columns`, as written, for these of a data set's `row_numbers`."""
    parts = []
    for table in read_tables(source, layout.request(options)):
        parts.append(table.take(np.flatnonzero(np.isin(table.places, row_numbers))))
    found = concatenate(parts)
    in_order = found.take(np.searchsorted(found.places, row_numbers))
    return kept_cells(in_order, keep, [] if keep else content_columns(layout))
