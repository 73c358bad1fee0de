"""Tests saved models against each other, on rows that none of them was trained on."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from labelweave.core.arrays import Matrix
from labelweave.core.copies import merge_groups
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import cell_values, keep_cells, row_sums, take_labels
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import display_name, exists
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.safeguards.recognition import RowsToFind, were_seen
from labelweave.data.schema.names import counted, fold, listing
from labelweave.flows.inputs.reading import Source, load_dataset, log, open_model, tell
from labelweave.report.files import inside, write_json, write_text
from labelweave.report.paired import paired_page, paired_scores
from labelweave.tasks.prefect import artifacts

_FEWEST_ROWS = 20


def named_models(models: Any) -> dict[str, str | Path | Model]:
    """The models by the name to show, from a dict, a list, or paths with commas between them."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        given = models if isinstance(models, (list, tuple)) else [models]
        listed = [model for one in given for model in _split(one)]
        names = [f"model {at}" if isinstance(m, Model) else display_name(m) for at, m in enumerate(listed, 1)]
        named = dict(zip(names, listed, strict=True))
    if len(named) < 2:
        raise UserError("--models takes two or more different models. To score one, use evaluate --model.")
    return named


def _split(model: Any) -> list[Any]:
    if not isinstance(model, str) or "," not in model or ("://" not in model and exists(model)):
        return [model]
    return [part.strip() for part in model.split(",") if part.strip()]


def find_control(control: str | None, names: Sequence[str]) -> str:
    if control is None:
        return names[0]
    if (name := control if control in names else display_name(control)) not in names:
        raise UserError(f"--control must be one of the models: {listing(names)}.")
    return name


def paired_files(out: str | Path | None) -> list[str]:
    return [] if out is None else [inside(out, "comparison.json"), inside(out, "report.html")]


def compare_models(
    data: Source,
    out: str | Path | None,
    models: Any,
    control: str | None,
    options: DataOptions,
    trust: Sequence[str],
) -> dict[str, Any]:
    opened = {name: open_model(model, trust) for name, model in named_models(models).items()}
    control, fitted = find_control(control, list(opened)), list(opened.values())
    if not set.intersection(*({*map(fold, model.label_names)} for model in fitted)):
        raise UserError("These models have no label in common, so they cannot be compared.")
    # Each model has its own columns and its own order of labels.
    readings, notes = _fair_rows(fitted, [load_dataset(data, options, like=model) for model in fitted])
    with running() as runner:
        pairs = zip(opened.items(), readings, strict=True)
        predictions = runner.concurrently({name: partial(m.predict_all, rows) for (name, m), rows in pairs})

    names = list(dict.fromkeys(fold(name) for reading in readings for name in reading.label_names))
    truths = [_widened(reading.truth, reading, names, 0) for reading in readings]
    # A cell that is unknown to any reading stays NaN, and is not scored.
    votes = reduce(add, (truth.astype(np.float32) for truth in truths))
    truth = votes.sign()
    if differing := np.count_nonzero(row_sums(keep_cells(truth, votes.data < len(truths)))):
        notes.append(
            f"The models read the labels of {counted(int(differing), 'row')} differently. "
            "A label counts as true if any of them reads it so."
        )
    answers = {
        name: (
            _widened(found.labels, rows, names, 0),
            _widened(found.scores, rows, names, cell_values(found.scores).min(initial=0) - 1),
        )
        for name, found, rows in zip(opened, predictions, readings, strict=True)
    }
    units = merge_groups(readings[0].groups, find_copies(readings[0]))
    result = {**paired_scores(truth, answers, control, units), "notes": notes}
    tell(notes)
    artifacts.markdown("comparison", artifacts.escape(" ".join(result["conclusion"])))
    if out is not None:
        figures, page = paired_files(out)
        write_json(figures, result)
        write_text(page, paired_page(result))
        log.info("Saved the report as %s.", display_name(page))
    return result


def _fair_rows(models: list[Model], readings: list[Dataset]) -> tuple[list[Dataset], list[str]]:
    """Each reading, cut to the rows that all have and that no model saw, nor saw the group of."""
    unseen = []
    for model, reading in zip(models, readings, strict=True):
        seen = were_seen(RowsToFind.of(model), reading)
        if reading.groups is not None:
            seen = np.isin(reading.groups, reading.groups[seen])
        unseen.append(reading.row_numbers[~seen])
    fair, total = reduce(np.intersect1d, unseen), max(map(len, readings))
    if len(fair) < _FEWEST_ROWS:
        raise UserError(
            f"A comparison needs {_FEWEST_ROWS} tagged rows that none of the models was trained on, "
            f"and the data has {len(fair)}."
        )
    note = (
        f"Left out {total - len(fair):,} of the {total:,} rows, which a model was trained on or passes over."
    )
    kept = [reading.take(np.flatnonzero(np.isin(reading.row_numbers, fair))) for reading in readings]
    return kept, [note] if len(fair) < total else []


def _widened(values: Matrix, reading: Dataset, names: list[str], fill: float) -> Matrix:
    """The columns of a reading's labels, put in the order of `names`, with `fill` for the others."""
    place = {fold(name): at for at, name in enumerate(reading.label_names)}
    return take_labels(values, [place.get(name, -1) for name in names], fill)
