"""Labelled data in partitions: counts over all of its rows, and a sample that is an ordinary `Dataset`."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from labelweave.core.arrays import Array
from labelweave.core.errors import NoRowsLeft, UserError
from labelweave.core.runner import Runner
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.io.table import Request, Table
from labelweave.data.labels.exports import is_flat_label_studio, prodigy_answers
from labelweave.data.labels.rules_file import read_rules
from labelweave.data.options import DataOptions
from labelweave.data.partitions.repeated_ids import without_replaced_rows
from labelweave.data.partitions.rows import Apart, Condition, Reading, Rows
from labelweave.data.partitions.source import Delivery, Source, spread
from labelweave.data.partitions.survey import Survey, Tally, survey
from labelweave.data.review.exports import JoinedTable, stack
from labelweave.data.safeguards.label_copies import without_label_copies
from labelweave.data.safeguards.recognition import RowsToFind
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import natural_order

SAMPLE_ROWS, SAMPLE_BYTES, FEWEST_SAMPLE_ROWS = 30_000, 16e6, 10_000
_GLIMPSED_PIECES, _GLIMPSED_ROWS, _GLIMPSED_BYTES = 16, 500, 1e6


class NeedsWholeData(UserError):
    """What was asked cannot be done on partitions. The `reason` is a clause that says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The data cannot be read in partitions: {self.reason}. Leave out --partitioned."


@dataclass(frozen=True, eq=False)
class PartitionedData:
    """The rows of `source` that `reading` keeps. The `total` has the labels of the `sample`, in its order."""

    source: Source
    reading: Reading
    survey: Survey
    total: Tally
    sample: Dataset

    @classmethod
    def of(cls, source: Source, reading: Reading, found: Survey) -> "PartitionedData":
        sample = replace(reading.dataset(found.sample), name=PurePosixPath(source.name).stem, notes=[])
        return cls(source, reading, found, found.total().aligned(sample.label_names), sample)

    def __len__(self) -> int:
        return self.total.rows

    def where(self, runner: Runner, *conditions: Condition) -> "PartitionedData | None":
        """The rows that meet the conditions, with new counts and a new sample; or None if there are none."""
        reading = replace(self.reading, conditions=(*self.reading.conditions, *conditions))
        if (found := _draw(self.source, reading, runner)) is None:
            return None
        data = self.of(self.source, reading, found)
        return replace(data, sample=replace(data.sample, unseen_labels=self.sample.unseen_labels))

    def apart_from(self, chosen: Array, seen: RowsToFind | None = None) -> Apart:
        """The condition that leaves out these rows of the sample, with their copies and groups."""
        group = None if self.sample.groups is None else self.reading.options.group
        return Apart.of(Rows(self.sample, self.survey.positions), chosen, group, seen)

    def fingerprint(self) -> str:
        return f"{self.total.digest:016x}{len(self):016x}"

    def has_fingerprint(self, stored: str | None) -> bool:
        return stored == self.fingerprint()


def read_partitioned(source: Source, options: DataOptions, like: Any, runner: Runner) -> PartitionedData:
    """Surveys the partitions. As in `read_dataset`, `like` is a data set or model to read them like."""
    glimpse = _glimpse(source, runner)
    # Rules may name a label that only a late partition has, so they wait until all labels are known.
    kept_rules = like and like.layout.options.get("rules")
    rules = kept_rules if options.rules is None else read_rules(options.rules)
    if like is not None and rules != kept_rules:
        raise UserError("--rules differs from the rules that the model keeps. Use train to change them.")
    options = replace(options, rules=None)
    first = like or read_dataset(glimpse, options=options)
    if "label_rows" in first.layout.style or is_flat_label_studio(glimpse) or prodigy_answers(glimpse):
        raise NeedsWholeData("an item has several rows, which may lie in different partitions")
    reading = _reading(first.layout, first.label_names, options, source.request)
    id_name, texts = options.id or first.layout.id_name, first.layout.named("text")
    source, notes = without_replaced_rows(source, id_name, texts[0] if texts else None, options, runner)

    found = _draw_some(source, reading, runner)
    layout, names, sample_notes = first.layout, found.total().names, list[str]()
    if like is None:
        # The start of a few partitions can mislead, so the sample has the last word on the columns.
        own = without_label_copies(read_dataset(found.sample, options=options))
        layout, sample_notes = own.layout, own.notes
        names = names if names == first.label_names else sorted(names, key=natural_order)
    is_read_anew = rules or (layout.names, layout.kinds) != (first.layout.names, first.layout.kinds)
    reading = _reading(layout, names, options, source.request, rules)
    if is_read_anew:
        found = _draw_some(source, reading, runner)
        reading = replace(reading, label_names=found.total().names)
    data = PartitionedData.of(source, reading, found)
    notes += [*found.notes, *(f"In the sample: {note}" for note in sample_notes)]
    unseen = [] if like is None else reading.label_names[len(like.label_names) :]
    return replace(data, sample=replace(data.sample, notes=notes, unseen_labels=unseen))


def _reading(
    layout: Layout, names: list[str], options: DataOptions, request: Request, rules: Any = None
) -> Reading:
    """The layout holds what the options' files say, so a worker needs none of those."""
    kept = {name: value for name, value in layout.options.items() if name != "rules"}
    layout = replace(layout, options=kept | ({"rules": rules} if rules else {}))
    labels = [name for name in options.labels if not name.lower().endswith(".xml")]
    return Reading(layout, names, replace(options, labels=labels, label_names=None), request)


def _glimpse(source: Source, runner: Runner) -> Table:
    """The first rows of pieces from all over the source."""
    heads = [
        replace(
            piece,
            rows=piece.rows[: max(20, min(_GLIMPSED_ROWS, int(_GLIMPSED_BYTES / (piece.row_bytes + 1))))],
        )
        for piece in spread(source.pieces, _GLIMPSED_PIECES)
    ]
    started = (
        runner.submit("first rows", _only_table, source.deliver([head], runner), source.request)
        for head in heads
    )
    return replace(stack([handle.result() for handle in runner.paced(started)]), source=source.name)


def _only_table(delivery: Delivery, request: Request) -> JoinedTable:
    return JoinedTable.of(next(delivery.tables(request)))


def _draw(source: Source, reading: Reading, runner: Runner) -> Survey | None:
    """A survey with a sample of the usual size. Where most rows are left out, that takes two passes."""
    # Without text, rows are cheap, and the kernels and trees on the sample have much to add.
    most = SAMPLE_ROWS * (1 if reading.layout.named("text") else 3)
    wanted = min(max(SAMPLE_BYTES * source.rows / source.size, FEWEST_SAMPLE_ROWS), most)
    found = survey(source, reading, wanted / source.rows, runner)
    if found is not None and len(found.positions) < min(0.85 * wanted, found.rows):
        return survey(source, reading, wanted / found.rows, runner)
    return found


def _draw_some(source: Source, reading: Reading, runner: Runner) -> Survey:
    if (found := _draw(source, reading, runner)) is None:
        raise NoRowsLeft(f"Every row of {source.name} has a blank label or a weight of 0, which leaves none.")
    return found
