"""LLSF over the IFTWLE paper's 21 × 21 grid, beside a separate cold fit for each point.

Both sides meet the same tolerance, and score every fit. To keep the run short, the peer fits a lattice of
one point in seven, which has every delta and every eta equally often, and its time is scaled up.
"""

from functools import cache, partial

import numpy as np

from benchmarks.harness import Row, cpu_seconds, data_file
from labelweave import LLSF, read_dataset
from labelweave.core.folds import Split, split_rows
from labelweave.core.metrics import score_all
from labelweave.core.tuning.spaces import PAPER_SPACES, Candidate, Space, candidates_of
from labelweave.core.tuning.walk import Fold, plan_walks, walk
from labelweave.data.dataset import Dataset
from labelweave.flows.selection.search import Tuning, prepare_fold, search

METRIC = "average_precision"
PEER = "separate cold fits to the same tolerance"
ONE_IN = 7
# For each data set, the step between the deltas that both sides take.
DELTA_STEPS = {"emotions": 1, "genbase": 1, "scene": 1, "yeast": 1, "birds": 3, "medical": 3}


def whole_grid(quick: bool) -> list[Row]:
    """Every point on one fold. Quality is the mean average precision over the lattice."""
    note = "The peer is timed on one point in seven. On birds and medical, both sides take every third δ."
    row = Row("LLSF over the paper's 21 × 21 grid", PEER, 10, note=note)
    _compile()
    for name in ["emotions"] if quick else DELTA_STEPS:
        space = _space(quick)
        space["delta"] = space["delta"][:: DELTA_STEPS[name]]
        candidates, lattice = candidates_of(space), _lattice(space)
        order = plan_walks(LLSF(), candidates, 1)[0]
        dataset = read_dataset(data_file(f"{name}.arff.gz"))
        fold = _fold(dataset, split_rows(dataset.Y)[0])
        ours, found = cpu_seconds(partial(walk, LLSF(), [candidates[number] for number in order], fold))
        theirs, cold = cpu_seconds(partial(_cold_fits, [candidates[number] for number in lattice], [fold]))
        row.ratios[name] = theirs * len(candidates) / len(lattice) / ours
        row.quality[name] = float(np.mean([found[order.index(n)][METRIC] for n in lattice])), cold
    return [row]


def halved_search(quick: bool) -> list[Row]:
    """What `tune --space paper` does. Quality is the winner's mean score, beside a full search's."""
    work = "Choosing from that grid on five folds, with successive halving"
    row = Row(work, PEER, 10, note="The peer is timed on one point in seven. Halving skips most later fits.")
    space = _space(quick)
    candidates = candidates_of(space)
    lattice = [candidates[number] for number in _lattice(space)]
    _compile()
    for name in ["emotions"] if quick else ["emotions", "yeast"]:
        dataset = read_dataset(data_file(f"{name}.arff.gz"))
        folds = [_fold(dataset, split) for split in split_rows(dataset.Y)]
        _, exhaustive = search(dataset, LLSF(), Tuning(space, METRIC, 5, halving=False), None, 0)
        ours, (_, halved) = cpu_seconds(partial(search, dataset, LLSF(), Tuning(space, METRIC, 5), None, 0))
        theirs, _ = cpu_seconds(partial(_cold_fits, lattice, folds))
        row.ratios[name] = theirs * len(candidates) / len(lattice) / ours
        row.quality[name] = halved["score"], exhaustive["score"]
    return [row]


@cache
def _compile() -> None:
    dataset = read_dataset(data_file("emotions.arff.gz"))
    fold, candidates = _fold(dataset, split_rows(dataset.Y)[0]), candidates_of(_space(quick=True))
    walk(LLSF(), candidates, fold)
    _cold_fits(candidates, [fold])


def _space(quick: bool) -> Space:
    return {name: values[:: 4 if quick else 1] for name, values in PAPER_SPACES["LLSF"].items()}


def _lattice(space: Space) -> list[int]:
    deltas, etas = np.indices((len(space["delta"]), len(space["eta"])))
    return np.flatnonzero((2 * deltas + etas) % ONE_IN == 0).tolist()


def _fold(dataset: Dataset, split: Split) -> Fold:
    return prepare_fold(dataset, split, LLSF().feature_view)


def _cold_fits(candidates: list[Candidate], folds: list[Fold]) -> float:
    scores = []
    for fold in folds:
        for candidate in candidates:
            prediction = LLSF(**candidate).fit(fold.X, fold.Y).predict_all(fold.X_test)
            scores.append(score_all(fold.Y_test, prediction.labels, prediction.scores)[METRIC])
    return float(np.mean(scores))


BENCHMARKS = {"llsf-grid": whole_grid, "llsf-search": halved_search}
