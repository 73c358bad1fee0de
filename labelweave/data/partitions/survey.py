"""One pass over the partitions, which gathers counts that merge and a random sample of the rows."""

from dataclasses import dataclass, replace

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.runner import Runner, unchanged
from labelweave.data.features.hashes import hash_texts, mix_bits
from labelweave.data.partitions.rows import Reading, Rows
from labelweave.data.partitions.source import Delivery, Source
from labelweave.data.review.exports import JoinedTable, stack
from labelweave.data.safeguards.row_filter import RowFilter
from labelweave.data.schema.names import fold, locate

SECONDS_PER_ROW = 1e-5
_MOST_NOTES = 5


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts over some rows. `positives` and `unknowns` have one for each of the `names`."""

    rows: int
    names: list[str]
    positives: Array
    unknowns: Array
    weight: float
    # A sum over the rows, of a hash of their features, labels and weights.
    digest: int

    @classmethod
    def of(cls, rows: Rows) -> "Tally":
        labels, n = rows.dataset.labels, len(rows.dataset)
        weights = np.ones(n) if labels.weights is None else labels.weights.astype(float)
        names = hash_texts(map(fold, labels.names))
        features = rows.dataset.features
        hashes = rows.dataset.row_hashes() if features.texts and features.names else rows.copy_keys
        hashes = hashes + labels.matrix.astype(np.uint64) @ names + weights.view(np.uint64)
        if labels.unknown is not None:
            hashes += labels.unknown.astype(np.uint64) @ mix_bits(names)
        digest = int(mix_bits(hashes).sum())
        return cls(n, labels.names, labels.counts(), n - labels.known_counts(), weights.sum(), digest)

    def __add__(self, other: "Tally") -> "Tally":
        new = [
            name for name, at in zip(other.names, locate(other.names, self.names), strict=True) if at is None
        ]
        ours, theirs = (tally.aligned([*self.names, *new]) for tally in (self, other))
        return Tally(
            ours.rows + theirs.rows,
            ours.names,
            ours.positives + theirs.positives,
            ours.unknowns + theirs.unknowns,
            ours.weight + theirs.weight,
            (ours.digest + theirs.digest) % 2**64,
        )

    def aligned(self, names: list[str]) -> "Tally":
        places = [-1 if at is None else at for at in locate(names, self.names)]
        positives, unknowns = (np.append(counts, 0)[places] for counts in (self.positives, self.unknowns))
        return replace(self, names=names, positives=positives, unknowns=unknowns)


@dataclass(frozen=True, eq=False)
class Survey:
    """`tallies` has one for each partition that has rows, and `positions` those of the sample's rows."""

    tallies: dict[int, Tally]
    sample: JoinedTable
    positions: Array
    seen: RowFilter
    notes: list[str]

    @property
    def rows(self) -> int:
        return sum(tally.rows for tally in self.tallies.values())

    def total(self) -> Tally:
        first, *others = self.tallies.values()
        return sum(others, first)


@dataclass(frozen=True, eq=False)
class _Found:
    tally: Tally
    sample: JoinedTable
    positions: Array
    copy_keys: Array


def survey(source: Source, reading: Reading, share: float, runner: Runner) -> Survey | None:
    """The sample has about this `share` of the rows. None if the reading keeps no row."""
    shared = runner.submit("survey", unchanged, reading, detail="how to read")
    started = (
        runner.submit(
            "survey",
            _survey_partition,
            source.deliver(partition, runner),
            shared,
            share,
            detail=f"partition {number + 1}",
            seconds=SECONDS_PER_ROW * sum(len(piece.rows) for piece in partition),
        )
        for number, partition in enumerate(source.partitions)
    )
    seen, tallies, tables, positions = RowFilter.for_rows(source.rows), {}, [], []
    for number, handle in enumerate(runner.paced(started)):
        if found := handle.result():
            seen.add(found.copy_keys)
            tallies[number] = found.tally
            tables.append(found.sample)
            positions.append(found.positions)
    if not tallies:
        return None
    sample = stack(tables)
    notes = list(dict.fromkeys(sample.notes))[:_MOST_NOTES]
    return Survey(
        tallies, replace(sample, source=source.name, notes=[]), np.concatenate(positions), seen, notes
    )


def _survey_partition(delivery: Delivery, reading: Reading, share: float) -> _Found | None:
    table, kept, rows = reading.rows_of(delivery)
    if rows is None:
        return None
    chosen = rows.place_keys <= share * 2.0**64
    return _Found(Tally.of(rows), table.take(kept[chosen]), rows.positions[chosen], rows.copy_keys)
