"""The search behind `tune` and `--tune`: scores candidate settings on folds, and picks the best."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.base import clone

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.folds import Split
from labelweave.core.metrics import ALL_METRICS, TOP_K_METRICS, check_metric, inverse_propensities
from labelweave.core.parallel.outline import divide
from labelweave.core.runner import Handle, Runner, running
from labelweave.core.tuning.halving import fits_per_round, race
from labelweave.core.tuning.spaces import Candidate, Space, candidates_of, resolved, space_for
from labelweave.core.tuning.walk import Fold, plan_walks, walk
from labelweave.data.dataset import Dataset
from labelweave.data.features.steps import View
from labelweave.data.model import Model, feature_view, fit_model, prepare_features
from labelweave.flows.selection.cross_validation import Fit, split_name, splits_of

_SECONDS_PER_CELL = 2e-5
# Only a label tree takes more, and its cost grows little with them.
_MOST_LABELS_THAT_COST = 1000
_SHOWN = 10


@dataclass(frozen=True)
class Tuning:
    """How to search.

    Parameters
    ----------
    space : "default", "paper" or dict, default="default"
        A dict maps the name of each setting to the values to try.
    metric : str, optional
        By default the metric that the method itself optimises, or else "micro_f1".
    folds : int, default=3
    folds_used : int, optional
        Score on only this many of the folds. 1 is a single split.
    halving : bool, optional
        Drop the worst two thirds of the candidates after each fold. By default, if there are over 24.
    split_copies : bool, default=False
        Let copies of a row fall on both sides of a split, as the papers' protocols do.
    """

    space: str | dict[str, Any] = "default"
    metric: str | None = None
    folds: int = 3
    folds_used: int | None = None
    halving: bool | None = None
    split_copies: bool = False

    def __post_init__(self) -> None:
        if self.metric is not None:
            check_metric(self.metric)
        if self.folds < 2:
            raise UserError(f"A search needs at least 2 folds, not {self.folds}.")
        if self.folds_used is not None and not 1 <= self.folds_used <= self.folds:
            raise UserError(f"folds_used must be from 1 to {self.folds}, not {self.folds_used}.")

    @classmethod
    def of(cls, given: "bool | dict[str, Any] | Tuning") -> "Tuning":
        if not isinstance(given, dict):
            return given if isinstance(given, Tuning) else cls()
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise UserError(
                f"tune has no key {name!r}. It takes {', '.join(known)}; a grid goes under space."
            )
        return cls(**given)

    def space_of(self, estimator: Any, fixed: Collection[str] | None = None) -> Space:
        """The values to try for `estimator`, less the settings that are `fixed`. Never empty."""
        space = space_for(estimator, self.space, fixed or ())
        if not space:
            named = f"its {self.space} space" if isinstance(self.space, str) else "the grid"
            raise UserError(
                f"There is nothing to tune for {type(estimator).__name__}: {named} has no setting that is "
                "free to vary. Name the values to try, with --grid NAME=A,B or space={NAME: [A, B]}."
            )
        return space


def tuned_fit(
    tuning: Tuning, fixed: Collection[str] | None = None, seed: int = 0, fit: Fit = fit_model
) -> Fit:
    """Wraps `fit` so that it first searches for settings, and records the search under "tuning"."""

    def search_and_fit(dataset: Dataset, estimator: Any) -> Model:
        best, summary = search(dataset, estimator, tuning, fixed, seed)
        model = fit(dataset, estimator.set_params(**clone(best, safe=False)))
        model.summary["tuning"] = summary
        return model

    return search_and_fit


def search(
    dataset: Dataset, estimator: Any, tuning: Tuning, fixed: Collection[str] | None, seed: int
) -> tuple[Candidate, dict[str, Any]]:
    """The best settings by cross-validation on `dataset`, and an account of the search in JSON values."""
    dataset.supervision().check(estimator)
    candidates = [
        resolved(c, len(dataset.label_names)) for c in candidates_of(tuning.space_of(estimator, fixed))
    ]
    metric = tuning.metric or getattr(estimator, "optimize", "micro_f1")
    sign = 1 if ALL_METRICS[metric] else -1
    # Last first: of folds by time, that one is most like the final fit.
    splits = _inner_splits(dataset, tuning, seed)[::-1][: tuning.folds_used]
    errors: dict[int, str] = {}
    one_fit, fits = rough_seconds(dataset), fits_per_round(len(candidates), len(splits), tuning.halving)
    # The rest is the fit with the best settings, on all rows.
    rounds = iter(divide([count * one_fit for count in fits], rest=2 * one_fit))
    with running() as runner:
        grid = Grid(runner, dataset, estimator, candidates, splits, at_k=metric in TOP_K_METRICS)

        def evaluate(numbers: list[int], folds: list[int]) -> Array:
            scores = np.full((len(numbers), len(folds)), np.nan)
            for column, found in enumerate(next(rounds).run(grid.score, numbers, folds)):
                for row, (number, result) in enumerate(zip(numbers, found, strict=True)):
                    if isinstance(result, str):
                        errors.setdefault(number, result)
                    elif np.isnan(result[metric]):
                        raise UserError(
                            f"{metric} needs rows with some labels but not all, and a fold of the search "
                            "has none. Tune for another metric, such as micro_f1."
                        )
                    else:
                        scores[row, column] = sign * result[metric]
            return scores

        standings = race(len(candidates), len(splits), evaluate, tuning.halving)
    finished = [number for number in standings.order if number not in errors]
    if not finished:
        raise UserError(f"Every candidate failed. The first: {next(iter(errors.values()))}")
    leaders = [
        {
            "settings": _plain(candidates[n]),
            "score": float(sign * standings.means[n]),
            "folds": int(standings.folds[n]),
        }
        for n in finished[:_SHOWN]
    ]
    return candidates[finished[0]], {
        "metric": metric,
        "best": leaders[0]["settings"],
        "score": leaders[0]["score"],
        "candidates": len(candidates),
        "rounds": standings.rounds,
        "leaders": leaders,
        "failed": [{"settings": _plain(candidates[n]), "error": error} for n, error in errors.items()],
    }


class Grid:
    """Scores candidates on splits. The feature steps are fitted once a split, on its training rows."""

    def __init__(
        self,
        runner: Runner,
        dataset: Dataset,
        estimator: Any,
        candidates: list[Candidate],
        splits: list[Split],
        at_k: bool = False,
    ) -> None:
        self._runner, self._dataset, self._estimator = runner, dataset, estimator
        self._candidates, self._splits, self._at_k = candidates, splits, at_k
        # A candidate may swap the base learner for one that wants its features in another form.
        self._views = [feature_view(clone(estimator).set_params(**clone(c, safe=False))) for c in candidates]
        self._folds: dict[tuple[int, View], Handle[Fold]] = {}

    def score(self, numbers: list[int], folds: list[int]) -> list[list[dict[str, float] | str]]:
        """For each of `folds`, the metrics of each candidate in `numbers`, or the reason that it failed."""
        # A task shares work between its candidates, so there are only enough tasks to fill the workers.
        most = 1 if self._runner.slots == 1 else -(-2 * self._runner.slots // len(folds))
        walks = []
        for view in sorted({self._views[number] for number in numbers}):
            alike = [number for number in numbers if self._views[number] == view]
            plan = plan_walks(self._estimator, [self._candidates[number] for number in alike], most)
            walks += [(view, [alike[place] for place in places]) for places in plan]
        prepared = {(fold, view): self._fold(fold, view) for fold in folds for view, _ in walks}
        started = [
            (fold, part, self._start(prepared[fold, view], fold, part, f"part {count}" * (len(walks) > 1)))
            for fold in folds
            for count, (view, part) in enumerate(walks, 1)
        ]
        found = {
            (fold, number): result
            for fold, part, handle in started
            for number, result in zip(part, handle.result(), strict=True)
        }
        return [[found[fold, number] for number in numbers] for fold in folds]

    def _fold(self, fold: int, view: View) -> Handle[Fold]:
        if (fold, view) not in self._folds:
            split = self._splits[fold]
            self._folds[fold, view] = self._runner.submit(
                "search features",
                prepare_fold,
                self._dataset,
                split,
                view,
                self._at_k,
                detail=split_name(split),
            )
        return self._folds[fold, view]

    def _start(self, prepared: Handle[Fold], fold: int, numbers: list[int], part: str) -> Handle[list[Any]]:
        return self._runner.submit(
            "search",
            walk,
            self._estimator,
            [self._candidates[number] for number in numbers],
            prepared,
            detail=" · ".join(filter(None, [split_name(self._splits[fold]), part])),
            seconds=len(numbers) * rough_seconds(self._dataset),
        )


def prepare_fold(dataset: Dataset, split: Split, view: View, at_k: bool = False) -> Fold:
    training, test = dataset.take(split.train), dataset.take(split.test)
    steps, X = prepare_features(training, view)
    told, X_test = training.supervision(), steps.transform(test.features)
    label_weights = inverse_propensities(training.labels.counts(), len(training)) if at_k else None
    return Fold(
        X, told.Y, X_test, test.truth, steps.categorical_features, told.weights, told.rules, label_weights
    )


def rough_seconds(dataset: Dataset) -> float:
    """A guess at one fit of an unknown method: enough to order work and to draw progress."""
    return _SECONDS_PER_CELL * len(dataset) * min(len(dataset.label_names), _MOST_LABELS_THAT_COST)


def _inner_splits(dataset: Dataset, tuning: Tuning, seed: int) -> list[Split]:
    try:
        return splits_of(dataset, tuning.folds, 1, seed, tuning.split_copies)
    except UserError as error:
        raise UserError(f"The search cannot split its {len(dataset):,} rows. {error}") from error


def _plain(settings: Candidate) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, (type(None), bool, int, float, str)) else repr(value)

    return {name: plain(value) for name, value in settings.items()}
