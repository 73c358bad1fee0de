"""The results of a comparison: a row for each fold, their means, and the significance tests."""

from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from labelweave.core import statistics
from labelweave.core.metrics import METRICS, TAIL_METRICS
from labelweave.report.names import METRIC_TITLES

OUTPUTS = ("results.csv", "report.html", "summary.md", "tables.md", "tables.tex", "sweeps.csv")
ALPHA = 0.05
# Running time is ranked and tested like the metrics.
HIGHER_IS_BETTER = {**METRICS, "seconds": False}
TITLES = {**METRIC_TITLES, "seconds": "Running time"}


@dataclass(frozen=True)
class Ranking:
    """Methods that are ranked together, and the one that the others are tested against."""

    title: str
    methods: list[str]
    control: str


@dataclass(frozen=True)
class Sweep:
    """One method at many settings. In `results`, `point` is a position in `points`."""

    title: str
    points: list[dict[str, Any]]
    metrics: list[str]
    results: pd.DataFrame

    def means(self, metric: str) -> pd.DataFrame:
        """Data sets × points."""
        return _summarised(self.results, "point", [metric], "mean")[metric]


@dataclass(frozen=True)
class Significance:
    """The tests of one ranking on one measure. Friedman and Nemenyi need two or more data sets."""

    measure: str
    control: str
    n_datasets: int
    mean_ranks: dict[str, float]
    control_ranks: dict[str, float]  # by data set
    contrasts: list[statistics.Contrast]
    friedman: statistics.Friedman | None = None
    critical_difference: float | None = None

    @property
    def may_differ(self) -> bool:
        """Tests of pairs count only once Friedman's test, where there is one, has found a difference."""
        return self.friedman is None or self.friedman.p < ALPHA

    def by_holm(self, contrast: statistics.Contrast) -> str:
        """Whether the control is "better" or "worse" than the contrast's method, or else ""."""
        if not (self.may_differ and contrast.holm_p < ALPHA):
            return ""
        higher_is_better = self.friedman is None and HIGHER_IS_BETTER[self.measure]
        return "better" if (contrast.difference > 0) == higher_is_better else "worse"

    def by_nemenyi(self, contrast: statistics.Contrast) -> str:
        if not self.may_differ or abs(contrast.difference) < (self.critical_difference or np.inf):
            return ""
        return "better" if contrast.difference < 0 else "worse"


@dataclass(frozen=True)
class Study:
    title: str
    protocol: list[str]
    results: pd.DataFrame
    rankings: list[Ranking]
    metrics: list[str] = field(default_factory=lambda: list(METRIC_TITLES))
    sweeps: list[Sweep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def datasets(self) -> list[str]:
        return list(self.results["dataset"].unique())

    @property
    def methods(self) -> list[str]:
        return list(self.results["method"].unique())

    @property
    def measures(self) -> list[str]:
        return [*self.metrics, "seconds"]

    def means(self, measure: str) -> pd.DataFrame:
        """Data sets × methods. NaN where a method did not finish every fold.

        For running time it is the median, since a method's first fold also pays for loading its code.
        """
        return self._summaries["median" if measure == "seconds" else "mean"][measure]

    def deviations(self, measure: str) -> pd.DataFrame:
        return self._summaries["std"][measure]

    @cached_property
    def tests(self) -> list[tuple[Ranking, list[Significance]]]:
        """For each ranking, the tests on each measure that is defined on some data set."""
        found = []
        for ranking in self.rankings:
            defined = [
                name for name in self.measures if self.means(name)[ranking.methods].notna().any(axis=None)
            ]
            tests = [self.test(ranking, measure) for measure in defined]
            if len(ranking.methods) > 1 and tests:
                found.append((ranking, tests))
        return found

    def failures(self) -> list[dict[str, Any]]:
        """For each method that did not finish a data set: on how many folds, and the first reason."""
        runs = [self.results]
        runs += [
            sweep.results.assign(method=f"Sweep: {sweep.title}", status="failed") for sweep in self.sweeps
        ]
        return [
            {
                "dataset": dataset,
                "method": method,
                "status": rows["status"].iloc[0],
                "folds": len(rows.drop_duplicates(["repeat", "fold"])),
                "error": rows["error"].iloc[0],
            }
            for run in runs
            for (dataset, method), rows in run.dropna(subset="error").groupby(
                ["dataset", "method"], sort=False
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        means = {measure: self.means(measure) for measure in HIGHER_IS_BETTER}
        return {
            "title": self.title,
            "protocol": " ".join(self.protocol),
            "mean": {
                dataset: {
                    method: {measure: float(table.loc[dataset, method]) for measure, table in means.items()}
                    for method in self.methods
                }
                for dataset in self.datasets
            },
            "rankings": [
                {**asdict(ranking), "tests": {result.measure: asdict(result) for result in tests}}
                for ranking, tests in self.tests
            ],
            "failures": self.failures(),
            "results": self.results.astype(object).where(self.results.notna(), None).to_dict("records"),
        }

    @cached_property
    def _measured(self) -> pd.DataFrame:
        results = self.results.assign(seconds=self.results["fit_seconds"] + self.results["predict_seconds"])
        # A method with a shortlist has no figure for these, and must not be ranked last for that.
        shortlisted = results["coverage"].isna() & results["average_precision"].notna()
        results.loc[results["dataset"].isin(results["dataset"][shortlisted]), list(TAIL_METRICS)] = np.nan
        return results

    @cached_property
    def _summaries(self) -> dict[str, pd.DataFrame]:
        measures = list(HIGHER_IS_BETTER)
        return {
            how: _summarised(self._measured, "method", measures, how) for how in ("mean", "median", "std")
        }

    def test(self, ranking: Ranking, measure: str) -> Significance:
        """Tests the ranking's control against its other methods, on the data sets with some result."""
        means = self.means(measure)[ranking.methods].dropna(how="all")
        ranks = statistics.rank_methods(means.to_numpy(float), HIGHER_IS_BETTER[measure])
        mean_ranks = dict(zip(ranking.methods, ranks.mean(axis=0).tolist(), strict=True))
        count, control = len(means), ranking.control
        control_ranks = dict(zip(means.index, ranks[:, ranking.methods.index(control)].tolist(), strict=True))
        ranked = partial(Significance, measure, control, count, mean_ranks, control_ranks)
        if count == 1:
            finished = list(means.dropna(axis="columns"))
            return ranked(
                self._on_folds(means.index[0], finished, control, measure) if control in finished else []
            )
        return ranked(
            contrasts=statistics.holm_on_ranks(mean_ranks, control, count),
            friedman=statistics.friedman(ranks),
            critical_difference=statistics.critical_difference(len(mean_ranks), count, ALPHA),
        )

    def _on_folds(
        self, dataset: str, methods: list[str], control: str, measure: str
    ) -> list[statistics.Contrast]:
        rows = self._measured[self._measured["dataset"] == dataset]
        values = {method: rows.loc[rows["method"] == method, measure].to_numpy(float) for method in methods}
        return statistics.holm_on_folds(values, control, rows["test_rows"].sum() / rows["train_rows"].sum())


def _summarised(results: pd.DataFrame, across: str, measures: list[str], how: str) -> pd.DataFrame:
    """A row for each data set, and a column for each measure and each value of `across`."""
    groups = results.astype(dict.fromkeys(measures, float)).groupby(["dataset", across], sort=False)
    # A mean over the folds that happened to work could not be set beside one over all folds.
    values = groups[measures].agg(how).where(groups["error"].count() == 0, axis="index")
    columns = pd.MultiIndex.from_product([measures, results[across].unique()], names=[None, across])
    return values.unstack().reindex(index=results["dataset"].unique(), columns=columns)
