"""From the label columns of a table to a label matrix. `readers` has one reader for each way of writing."""

from labelweave.data.labels.columns import ask_for_labels, find_label_columns, later_label_columns
from labelweave.data.labels.exports import bookkeeping_columns
from labelweave.data.labels.matrix import Labels, ParsedLabels
from labelweave.data.labels.reading import read_labels
from labelweave.data.labels.source import LabelSource

__all__ = [
    "LabelSource",
    "Labels",
    "ParsedLabels",
    "ask_for_labels",
    "bookkeeping_columns",
    "find_label_columns",
    "later_label_columns",
    "read_labels",
]
