"""The `audit` flow."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from labelweave.core.arrays import Array, blocks
from labelweave.core.copies import merge_groups
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.errors import UserError
from labelweave.core.parallel.seeds import stream
from labelweave.core.rules import Rules
from labelweave.core.runner import running
from labelweave.core.tagging.mistakes import LEAST_SUSPICION, audit_labels
from labelweave.core.tagging.scores import Likeness
from labelweave.data.dataset import Dataset
from labelweave.data.labels import Labels
from labelweave.data.options import DataOptions
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.schema.names import counted
from labelweave.flows.inputs.reading import Columns, Files, Options, Sources, load_dataset, log
from labelweave.flows.job import job
from labelweave.flows.tagging.likeness import encoder_for, likeness_of, same_content
from labelweave.flows.tagging.sheet import check_sheet, hand_over
from labelweave.tasks.prefect import artifacts

_FEWEST_ROWS = 20
# Every pair of rows in a part is compared, so larger data is audited in parts.
_ROWS_PER_PART = 5000
# Every label of a part is weighed on each of its rows.
_MOST_CELLS_PER_PART = 2 * 10**7


@dataclass(frozen=True)
class Finding:
    row: int
    suspicion: float
    current: list[str]
    proposed: list[str]
    why: str


@job(check=check_sheet, checkpoints=False)
def audit(
    data: Sources,
    out: str | Path | None = None,
    *,
    rows: int | None = None,
    keep: Columns = None,
    encoder: str = "auto",
    corrections: Files = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    group: str | None = None,
    options: Options = None,
    seed: int = 0,
) -> pd.DataFrame:
    """List the rows whose labels look wrong, with the labels proposed in their place.

    Parameters
    ----------
    data : path, URL or data frame, or a glob or list of them
        Rows with blank labels are passed over, unless the option `blank_labels` is "no".
    out : path or URL, optional
        The review sheet: .xlsx, .json for Label Studio, or a format of `predict`.
    rows : int, optional
        List this many rows, however they look. By default, all that look wrong.
    keep : column names, optional
        The columns to show. By default, the features.
    encoder : "auto", "none", a name or a folder
        The pretrained encoder by which texts are compared, as for `train`.
    group : column name, optional
        No row is judged by the labels of its own group.
    corrections : path or list of paths, optional
        Checked review sheets or Label Studio's exports, or globs. They overrule the labels of `data`.
        A row that had tags already when it was checked is not listed again.
    labels, id, ignore, options
        How to read `data`: see `read_dataset`. Proposals keep the option `rules`.
    seed : int, default=0

    Returns
    -------
    The sheet as a data frame, with the worst row first.
    """
    options = DataOptions.of(
        options, corrections=corrections, labels=labels, id=id, ignore=ignore, group=group
    )
    dataset = load_dataset(data, replace(options, blank_labels=options.blank_labels or "unknown"))
    if len(dataset) < _FEWEST_ROWS:
        raise UserError(f"An audit needs {_FEWEST_ROWS} tagged rows, and there are {len(dataset)}.")
    findings = _examine(dataset, encoder_for(dataset.features, encoder), seed)
    if (settled := dataset.labels.rechecked) is not None and settled.any():
        log.info("Passed over %s whose tags a reviewer has checked.", counted(int(settled.sum()), "row"))
        findings = [finding for finding in findings if not settled[finding.row]]
    findings.sort(key=lambda finding: (-finding.suspicion, finding.row))
    suspects = sum(finding.suspicion >= LEAST_SUSPICION for finding in findings)
    outcome = f"The labels of {suspects:,} of {counted(len(dataset), 'tagged row')} look wrong."
    log.info("%s", outcome)
    artifacts.markdown("audit", outcome)
    listed = findings[: suspects if rows is None else rows]
    return hand_over(
        data,
        options,
        dataset.take(np.array([finding.row for finding in listed], int)),
        out,
        keep,
        suggested=[finding.proposed for finding in listed],
        why=[finding.why for finding in listed],
        extra={
            "current": [finding.current for finding in listed],
            "doubt": np.array([finding.suspicion for finding in listed]),
        },
    )


def _examine(dataset: Dataset, encoder: Encoder | None, seed: int) -> list[Finding]:
    """A finding for every row."""
    same_text = same_content(dataset.features) if dataset.features.texts else None
    groups = merge_groups(dataset.groups, find_copies(dataset), same_text)
    shuffled = stream(seed, "audit parts").permutation(len(dataset))
    rules = dataset.supervision().rules

    def examine_part(rows: Array) -> list[Finding]:
        part = dataset.take(rows)
        if not len(used := np.flatnonzero(part.labels.counts())):
            return []
        unknown = None if part.labels.unknown is None else part.labels.unknown[:, used]
        labels = Labels(part.labels.matrix[:, used], [part.label_names[at] for at in used], unknown=unknown)
        with running() as runner:
            return runner.submit(
                "audit", _findings, likeness_of(part.features, labels.names, encoder, runner), rows, labels,
                groups=None if groups is None else groups[rows], rules=rules and rules.relations_among(used),
                seed=seed, seconds=1e-10 * len(rows) ** 3,
            ).result()  # fmt: skip

    parts = [np.sort(shuffled[part]) for part in blocks(len(dataset), _ROWS_PER_PART)]
    n, q = len(parts[0]), np.count_nonzero(dataset.labels.take(parts[0]).counts())
    if n * q > _MOST_CELLS_PER_PART:
        raise UserError(
            f"An audit weighs every label on every row, and {n:,} of these rows have {q:,} labels, which is "
            "too many. Use evaluate, whose report lists the rows that look most wrong."
        )
    findings: list[Finding] = []
    with running() as runner:
        # No more parts at a time than can be worked on, since each holds a large matrix.
        for turn in blocks(len(parts), runner.slots):
            branches = {
                f"part {at + 1}": partial(examine_part, parts[at]) for at in range(turn.start, turn.stop)
            }
            findings += [finding for found in runner.concurrently(branches) for finding in found]
    return findings


def _findings(
    likeness: Likeness, rows: Array, labels: Labels, groups: Array | None, rules: Rules | None, seed: int
) -> list[Finding]:
    names, Y = np.array(labels.names, object), labels.matrix.toarray()
    unknown = None if labels.unknown is None else labels.unknown.toarray() > 0
    found = audit_labels(likeness, Y, groups, unknown, rules, seed)
    findings = []
    for at, row in enumerate(rows.tolist()):
        chances, given, proposed = found.probabilities[at], Y[at] > 0, found.proposed[at]
        current, better, added, removed = (
            sorted(np.flatnonzero(on), key=chances.__getitem__, reverse=True)
            for on in (given, proposed, proposed & ~given, given & ~proposed)
        )
        why = ["The rules forbid these labels together."] if found.forbidden[at] else []
        why += [
            f"{verb} {names[label]} ({chances[label]:.0%} likely)."
            for verb, changed in (("Remove", removed), ("Add", added))
            for label in changed
        ]
        suspicion = float(found.suspicion[at])
        findings.append(Finding(row, suspicion, list(names[current]), list(names[better]), " ".join(why)))
    return findings
