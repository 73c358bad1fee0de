"""Renders a comparison as its output files: CSV, HTML, Markdown and LaTeX."""

from dataclasses import dataclass

import pandas as pd

from labelweave.data.output import spreadsheet_safe
from labelweave.report import study_tables as tables
from labelweave.report.charts import Chart
from labelweave.report.conclusions import study_conclusion
from labelweave.report.page import render_page
from labelweave.report.study_charts import critical_difference_diagram
from labelweave.report.study_results import Study
from labelweave.report.tables import Best, ReportTable, markdown_text

_LATEX_PREAMBLE = r"% Needs \usepackage{booktabs} and \usepackage{adjustbox}."


@dataclass(frozen=True)
class _Section:
    """One measure: its values, and for each ranking its tests and, over several data sets, its diagram."""

    values: ReportTable
    holm_tables: list[ReportTable]
    diagrams: list[Chart | None]


def study_files(study: Study) -> dict[str, str]:
    """The text of each file, by its name."""
    failures = _nonempty([tables.failure_table(study)])
    overview, sweeps = _overview(study), _sweeps(study)
    sections = [_section(study, measure) for measure in study.measures]
    details = [table for section in sections for table in (section.values, *section.holm_tables)]
    everything = [*failures, *overview, *details, *sweeps]
    files = {
        "results.csv": _csv(study.results),
        "report.html": render_page(
            "study.html",
            study=study,
            conclusion=study_conclusion(study),
            failures=failures,
            overview=overview,
            sections=sections,
            sweeps=sweeps,
            is_best=lambda cell: isinstance(cell, Best),
        ),
        "summary.md": _markdown(study, [*failures, *(overview or details), *sweeps]),
        "tables.md": _markdown(study, everything),
        "tables.tex": "\n\n".join([_LATEX_PREAMBLE, *(table.latex() for table in everything)]) + "\n",
    }
    if study.sweeps:
        files["sweeps.csv"] = _csv(_sweep_results(study))
    return files


def study_artifact(study: Study) -> str:
    """The conclusion and a table narrow enough for Prefect's page. Failures' reasons may quote rows."""
    return _markdown(study, [tables.brief_table(study, dataset) for dataset in study.datasets])


def _overview(study: Study) -> list[ReportTable]:
    makers = (tables.rank_table, tables.place_table, tables.friedman_table, tables.outcome_table)
    ranked = _nonempty([make(ranking, tests) for ranking, tests in study.tests for make in makers])
    return [tables.single_table(study), *ranked] if len(study.datasets) == 1 else ranked


def _section(study: Study, measure: str) -> _Section:
    tested = [
        (ranking, result)
        for ranking, tests in study.tests
        for result in tests
        if result.measure == measure and result.contrasts
    ]
    return _Section(
        tables.measure_table(study, measure),
        [tables.holm_table(ranking, result) for ranking, result in tested],
        [critical_difference_diagram(result) if result.friedman else None for _, result in tested],
    )


def _sweeps(study: Study) -> list[ReportTable]:
    return _nonempty([tables.sweep_table(sweep, name) for sweep in study.sweeps for name in sweep.metrics])


def _nonempty(some: list[ReportTable]) -> list[ReportTable]:
    return [table for table in some if table.rows]


def _markdown(study: Study, shown: list[ReportTable]) -> str:
    lead = [*study.protocol, f"Data: {', '.join(study.datasets)}.", *study.notes]
    parts = [
        f"## {markdown_text(study.title)}",
        *map(markdown_text, study_conclusion(study)),
        markdown_text(" ".join(lead)),
        *(t.markdown() for t in shown),
    ]
    return "\n\n".join(parts) + "\n"


def _sweep_results(study: Study) -> pd.DataFrame:
    """With a column for each setting, in place of the number of the point."""
    parts = [
        pd.DataFrame(sweep.points, dtype=object)
        .join(sweep.results.set_index("point"), how="right")
        .assign(sweep=sweep.title)
        for sweep in study.sweeps
    ]
    settings = dict.fromkeys(name for sweep in study.sweeps for name in sweep.points[0])
    return pd.concat(parts)[["sweep", *settings, *study.sweeps[0].results.columns.drop("point")]]


def _csv(results: pd.DataFrame) -> str:
    safe = results.astype(object).map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, lineterminator="\n")
