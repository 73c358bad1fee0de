"""The tables of a comparison, which the page, the Markdown and the LaTeX all show."""

import math
from collections.abc import Callable

import pandas as pd

from labelweave.core.statistics import Contrast
from labelweave.report.names import number
from labelweave.report.study_results import (
    ALPHA,
    HIGHER_IS_BETTER,
    TITLES,
    Ranking,
    Significance,
    Study,
    Sweep,
)
from labelweave.report.tables import Best, ReportTable, describe_settings

_MOST_POINTS_SHOWN = 12


def measure_table(study: Study, measure: str, with_deviations: bool = True) -> ReportTable:
    means, deviations = study.means(measure), study.deviations(measure)
    reasons = {(failure["dataset"], failure["method"]): failure["status"] for failure in study.failures()}
    with_deviations &= measure != "seconds"

    def cell(dataset: str, method: str) -> str:
        spread = f" ± {_value(deviations.loc[dataset, method], measure)}" if with_deviations else ""
        mean = means.loc[dataset, method]
        return reasons.get((dataset, method), "–") if math.isnan(mean) else _value(mean, measure) + spread

    rows = [
        [dataset, *_best_marked([cell(dataset, method) for method in means], row, HIGHER_IS_BETTER[measure])]
        for dataset, row in means.iterrows()
    ]
    if measure == "seconds":
        note = (
            "Median seconds to fit and predict a fold on one core, with any search and without compilation."
        )
    else:
        note = f"Mean{' ± standard deviation' * with_deviations} over the folds. "
        note += "Higher is better." if HIGHER_IS_BETTER[measure] else "Lower is better."
    return ReportTable(TITLES[measure], ["Data set", *means], rows, note)


def single_table(study: Study) -> ReportTable:
    """Every method on every measure, for a study of one data set."""
    columns = [measure_table(study, name, with_deviations=False).rows[0][1:] for name in study.measures]
    rows = [list(cells) for cells in zip(study.methods, *columns, strict=True)]
    note = "The best in each column is in bold. Running time is the median, in seconds for one fold."
    return ReportTable(
        "Means over the folds", ["Method", *(TITLES[name] for name in study.measures)], rows, note
    )


def brief_table(study: Study, dataset: str) -> ReportTable:
    """Every method on one data set, by the first metric and the running time."""
    measures, place = [study.metrics[0], "seconds"], study.datasets.index(dataset)
    columns = [measure_table(study, name, with_deviations=False).rows[place][1:] for name in measures]
    rows = [list(cells) for cells in zip(study.methods, *columns, strict=True)]
    return ReportTable(dataset, ["Method", *(TITLES[name] for name in measures)], rows)


def rank_table(ranking: Ranking, tests: list[Significance]) -> ReportTable:
    rows = []
    for result in tests:
        ranks = pd.Series(result.mean_ranks)
        rows.append([TITLES[result.measure], *_best_marked([number(r, 2) for r in ranks], ranks, False)])
    note = "1 is best. A method that did not finish a data set is ranked last on it."
    return ReportTable(_titled("Mean ranks", ranking), ["Measure", *ranking.methods], rows, note)


def place_table(ranking: Ranking, tests: list[Significance]) -> ReportTable:
    datasets = list(dict.fromkeys(dataset for result in tests for dataset in result.control_ranks))

    def cell(rank: float | None) -> str:
        return "–" if rank is None else (Best if rank == 1 else str)(f"{rank:g}")

    rows = [
        [TITLES[result.measure], *(cell(result.control_ranks.get(dataset)) for dataset in datasets)]
        for result in tests
        if len(datasets) > 1
    ]
    return ReportTable(
        _titled(f"Rank of {ranking.control} on each data set", ranking), ["Measure", *datasets], rows
    )


def friedman_table(ranking: Ranking, tests: list[Significance]) -> ReportTable:
    rows = [
        [
            TITLES[result.measure],
            str(result.n_datasets),
            number(result.friedman.chi_square, 2),
            _statistic(result.friedman.f),
            (Best if result.may_differ else str)(_p_value(result.friedman.p)),
            number(result.critical_difference, 2),
        ]
        for result in tests
        if result.friedman
    ]
    statistics = ["Friedman chi-square", "Iman-Davenport F", "p", "Nemenyi critical difference"]
    header = ["Measure", "Data sets", *statistics]
    note = f"Where p is below {ALPHA}, in bold, the methods are not all alike."
    return ReportTable(_titled("Friedman test", ranking), header, rows, note)


def outcome_table(ranking: Ranking, tests: list[Significance]) -> ReportTable:
    """For each measure, the methods that the control is significantly better or worse than."""
    procedures: dict[str, Callable[[Significance, Contrast], str]] = {"Holm": Significance.by_holm}
    if any(result.friedman for result in tests):
        procedures["Nemenyi"] = Significance.by_nemenyi
    columns = [(test, outcome) for test in procedures for outcome in ("better", "worse")]

    def cell(result: Significance, test: str, outcome: str) -> str:
        return ", ".join(c.method for c in result.contrasts if procedures[test](result, c) == outcome) or "–"

    rows = [[TITLES[t.measure], *(cell(t, *column) for column in columns)] for t in tests if t.contrasts]
    header = ["Measure", *(f"{outcome.capitalize()} than ({test})" for test, outcome in columns)]
    note = f"Differences that are significant at {ALPHA}. A dash does not show that methods are equal."
    return ReportTable(
        _titled(f"{ranking.control} against the others", ranking), header, rows, note, len(header)
    )


def holm_table(ranking: Ranking, result: Significance) -> ReportTable:
    on_ranks = result.friedman is not None
    rows = [
        [
            contrast.method,
            number(contrast.difference, 2) if on_ranks else _value(contrast.difference, result.measure),
            _statistic(contrast.statistic),
            _p_value(contrast.p),
            _p_value(contrast.holm_p),
            Best(outcome) if (outcome := result.by_holm(contrast)) else "–",
        ]
        for contrast in result.contrasts
    ]
    header = ["Against", "Difference", "z" if on_ranks else "t", "p", "Holm p", f"{result.control} is"]
    if not on_ranks:
        note = "Paired t test over the folds, corrected for the training rows that they share."
    else:
        note = "Differences of mean rank."
    if result.may_differ:
        note += " p is two-sided."
    else:
        note += " The Friedman test found no difference, so none counts as significant."
    return ReportTable(_titled(f"{TITLES[result.measure]}, Holm's procedure", ranking), header, rows, note)


def failure_table(study: Study) -> ReportTable:
    rows = [[f["dataset"], f["method"], f["status"], str(f["folds"]), f["error"]] for f in study.failures()]
    return ReportTable(
        "Not finished", ["Data set", "Method", "Status", "Folds", "First reason"], rows, text_columns=5
    )


def sweep_table(sweep: Sweep, metric: str) -> ReportTable:
    """Every point of a short sweep, and the extremes of a long one."""
    title = f"{sweep.title}: {TITLES[metric]}"
    means, higher_is_better = sweep.means(metric).dropna(how="all"), HIGHER_IS_BETTER[metric]
    if len(means) > 1:
        means = pd.concat([means, means.mean(skipna=False).to_frame("Mean").T]).dropna(how="all")
    names = [describe_settings(point) for point in sweep.points]
    rows = []
    for dataset, row in means.iterrows():
        if len(names) <= _MOST_POINTS_SHOWN:
            cells = _best_marked([_value(mean, metric) for mean in row], row, higher_is_better)
        else:
            best, worst = (row.idxmax(), row.idxmin())[:: 1 if higher_is_better else -1]
            cells = [_value(row[best], metric), names[best], _value(row[worst], metric), names[worst]]
            cells.append(_value(row.max() - row.min(), metric))
        rows.append([dataset, *cells])
    header = names if len(names) <= _MOST_POINTS_SHOWN else ["Best", "at", "Worst", "at", "Range"]
    return ReportTable(title, ["Data set", *header], rows, f"Means over the folds, at {len(names)} settings.")


def _titled(title: str, ranking: Ranking) -> str:
    return f"{title}: {ranking.title}" if ranking.title else title


def _best_marked(cells: list[str], values: pd.Series, higher_is_better: bool) -> list[str]:
    best = values.max() if higher_is_better else values.min()
    return [
        Best(cell) if math.isclose(value, best) else cell for cell, value in zip(cells, values, strict=True)
    ]


def _value(value: float, measure: str) -> str:
    return number(value, 4 if measure == "hamming_loss" else 3)


def _statistic(value: float) -> str:
    return number(value, 2).replace("inf", "∞")


def _p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.0e}" if p else "0"
