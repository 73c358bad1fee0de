"""The `suggest` flow."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import running
from labelweave.core.tagging.choice import Choice, choose_rows
from labelweave.data.dataset import Dataset
from labelweave.data.options import DataOptions
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.schema.names import counted
from labelweave.flows.inputs.reading import Columns, Files, Options, Sources, log
from labelweave.flows.job import job
from labelweave.flows.tagging.likeness import encoder_for, likeness_of, same_content
from labelweave.flows.tagging.pool import load_pool
from labelweave.flows.tagging.sheet import check_sheet, hand_over
from labelweave.tasks.prefect import artifacts

# Every pair of these rows is compared, so larger data is sampled.
_MOST_CANDIDATES, _MOST_TAGGED = 4000, 3000
MOST_ROWS = _MOST_CANDIDATES // 2


def _check(rows: int, **arguments: Any) -> None:
    if rows > MOST_ROWS:
        raise UserError(f"--rows is at most {MOST_ROWS:,}. Tag those, and then ask for more.")
    check_sheet(rows=rows, **arguments)


@job(check=_check, checkpoints=False)
def suggest(
    data: Sources,
    out: str | Path | None = None,
    *,
    rows: int = 100,
    keep: Columns = None,
    encoder: str = "auto",
    corrections: Files = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    options: Options = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Choose the untagged rows that are most worth tagging next.

    Parameters
    ----------
    data : path, URL or data frame, or a glob or list of them
        All rows. Those with blank labels are the untagged ones.
    out : path or URL, optional
        The review sheet: .xlsx, .json for Label Studio, or a format of `predict`.
    rows : int, default=100
        How many rows to choose.
    keep : column names, optional
        The columns to show. By default, the features.
    encoder : "auto", "none", a name or a folder
        The pretrained encoder by which texts are compared, as for `train`.
    corrections : path or list of paths, optional
        Checked review sheets or Label Studio's exports, or globs. They overrule the labels of `data`.
    labels, id, ignore, options
        How to read `data`: see `read_dataset`. The column of tags need not exist yet.
    seed : int, default=0
        Decides the samples of a large file.

    Returns
    -------
    The sheet as a data frame, with the best row first.
    """
    options = DataOptions.of(options, corrections=corrections, labels=labels, id=id, ignore=ignore)
    dataset = load_pool(data, options)
    tagged, untagged = _tagged_and_untagged(dataset)
    if len(untagged) < rows:
        log.info("Only %s left, apart from copies.", counted(len(untagged), "untagged row"))
    # A later round, with more tags, looks at another sample.
    rng = stream(seed, "suggest", len(tagged))
    learnt, candidates = rng.permutation(tagged)[:_MOST_TAGGED], rng.permutation(untagged)[:_MOST_CANDIDATES]
    used = np.flatnonzero(dataset.labels.take(learnt).counts())
    names = [dataset.label_names[label] for label in used]
    choices = _choose(dataset, learnt, candidates, used, rows, encoder, seed) if len(candidates) else []
    sheet = hand_over(
        data,
        options,
        dataset.take(candidates[[choice.row for choice in choices]]),
        out,
        keep,
        suggested=[[names[label] for label in choice.likely] for choice in choices],
        why=[_why(choice, names, len(untagged)) for choice in choices],
    )
    artifacts.markdown("suggest", f"Chose {len(sheet):,} of {counted(len(untagged), 'untagged row')}.")
    return sheet


def _tagged_and_untagged(dataset: Dataset) -> tuple[Array, Array]:
    """The tagged rows, and the untagged ones that repeat neither those nor each other."""
    blank = np.asarray(dataset.blank_rows)
    tagged_first = np.argsort(blank, kind="stable")
    is_new = blank.copy()
    for groups in (same_content(dataset.features), find_copies(dataset)):
        if groups is not None:
            is_new[tagged_first] &= ~pd.Index(groups[tagged_first]).duplicated()
    return np.flatnonzero(~blank), np.flatnonzero(is_new)


def _choose(
    dataset: Dataset, tagged: Array, candidates: Array, used: Array, count: int, encoder: str, seed: int
) -> list[Choice]:
    """The choices number the `candidates`, and the `used` labels, among themselves."""
    features = dataset.features.take(np.concatenate([tagged, candidates]))
    names, Y = [dataset.label_names[at] for at in used], dataset.labels.matrix[tagged][:, used].toarray()
    rules = dataset.supervision().rules if len(used) else None
    with running() as runner:
        likeness = likeness_of(features, names, encoder_for(features, encoder), runner)
        return runner.submit(
            "choose rows", choose_rows, likeness, Y, count, rules and rules.relations_among(used), seed,
            seconds=1e-9 * count * len(candidates) ** 2,
        ).result()  # fmt: skip


def _why(choice: Choice, names: list[str], untagged: int) -> str:
    others = round(choice.share * untagged) - 1
    reason = f"Stands for about {counted(others, 'other untagged row')}." if others > 0 else "One of a kind."
    doubtful = ", ".join(names[label] for label in choice.doubtful)
    return f"In doubt: {doubtful}. {reason}" if doubtful else reason
