"""One reader for each way of writing labels.

Each has `read(source)`, which gives `ParsedLabels`, or None if the labels are not written in its way.
"""

from collections.abc import Callable

from labelweave.data.labels.matrix import ParsedLabels
from labelweave.data.labels.readers import (
    argilla,
    enclosed,
    label_columns,
    label_studio,
    objects,
    pairs,
    separated,
    vectors,
)
from labelweave.data.labels.source import LabelSource

# In the order in which they are asked. The last takes anything.
READERS: list[Callable[[LabelSource], ParsedLabels | None]] = [
    label_columns.read,
    label_studio.read,
    argilla.read,
    objects.read,
    vectors.read,
    pairs.read,
    enclosed.read,
    separated.read,
]
