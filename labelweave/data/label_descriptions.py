"""The file that says what labels mean, and the labels that only it lists."""

from dataclasses import replace
from typing import Any

from scipy import sparse

from labelweave.core.errors import UserError, quote_cell
from labelweave.data.dataset import Dataset
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import Request, concatenate
from labelweave.data.labels.matrix import as_flags
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import as_text
from labelweave.data.schema.names import listing, locate, name_key

_LABEL_HEADINGS = ("label", "labels", "tag", "tags", "name")
_DESCRIPTION_HEADINGS = ("description", "descriptions", "definition", "meaning")


def read_label_descriptions(source: Any) -> dict[str, str]:
    """Descriptions by label, from any table with the columns `label` and `description`."""
    request = Request(DataOptions(), expected=[*_LABEL_HEADINGS, *_DESCRIPTION_HEADINGS])
    table = concatenate(list(read_tables(source, request)))
    columns = []
    for headings in (_LABEL_HEADINGS, _DESCRIPTION_HEADINGS):
        if not (found := [at for at in locate(headings, table.names) if at is not None]):
            raise UserError(
                f"{table.source} needs a header with the columns label and description, "
                f"and has {listing(table.names)}."
            )
        columns.append(
            [" ".join((cell or "").split()) for cell in as_text(table.column(found[0])).to_pylist()]
        )
    entries: dict[str, tuple[str, str]] = {}
    for label, description in zip(*columns, strict=True):
        if description and not label:
            raise UserError(f"{table.source} has no label for the description {quote_cell(description)}.")
        if label and entries.setdefault(name_key(label), (label, description))[1] != description:
            raise UserError(f"{table.source} describes {quote_cell(label)} in two ways. Keep one.")
    if not entries:
        raise UserError(f"{table.source} lists no labels.")
    return dict(entries.values())


def with_described_labels(dataset: Dataset, estimator: Any) -> Dataset:
    """The same rows, with an empty column for each label that only the estimator's descriptions list."""
    listed = list(getattr(estimator, "label_descriptions", None) or ())
    new = [name for name, at in zip(listed, locate(listed, dataset.label_names), strict=True) if at is None]
    if not new:
        return dataset

    def widened(cells: Any) -> Any:
        return as_flags(sparse.hstack([cells, sparse.csr_array((len(dataset), len(new)), dtype=cells.dtype)]))

    labels = dataset.labels
    unknown = None if labels.unknown is None else widened(labels.unknown)
    labels = replace(labels, matrix=widened(labels.matrix), names=[*labels.names, *new], unknown=unknown)
    return replace(dataset, labels=labels)
