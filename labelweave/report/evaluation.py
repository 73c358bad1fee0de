"""An evaluation's HTML page, and a table and charts for Prefect that contain no text from the data."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from labelweave.core.metrics import METRICS, TAIL_METRICS
from labelweave.report.analysis import Calibration, Review
from labelweave.report.charts import BLUE, GREY, ORANGE, Chart, drawing
from labelweave.report.conclusions import overall_quality, weak_labels
from labelweave.report.findings import Findings, labels_listed
from labelweave.report.names import (
    ALL_TITLES,
    METRIC_MEANINGS,
    METRIC_TITLES,
    TOP_K_MEANINGS,
    TOP_K_NAMES,
    metric_rows,
)
from labelweave.report.page import render_page

LABELS_SHOWN_AT_FIRST = 30


@dataclass(frozen=True)
class Report:
    page: str
    # These two are safe to publish: they have no rows, label names or column names.
    table: list[dict[str, str]]
    markdown: str


def build_report(findings: Findings) -> Report:
    calibration = _calibration_chart(findings.calibration, findings.probabilities)
    review = _review_chart(findings.review)
    hidden = TAIL_METRICS if findings.shortlist else ()
    page = render_page(
        "evaluation.html",
        found=findings,
        conclusion=[*overall_quality(findings), *weak_labels(findings)],
        titles={name: title for name, title in METRIC_TITLES.items() if name not in hidden},
        all_titles=ALL_TITLES,
        top_k_names=TOP_K_NAMES,
        top_k_meanings=TOP_K_MEANINGS,
        meanings=METRIC_MEANINGS,
        higher_is_better=METRICS,
        labels=sorted(findings.labels, key=lambda label: -label.rows)[: labels_listed(len(findings.labels))],
        unseen=set(findings.unseen_labels),
        shown_at_first=LABELS_SHOWN_AT_FIRST,
        calibration_chart=calibration,
        review_chart=review,
    )
    table = metric_rows(findings.to_dict())
    sections = [f"### {chart.description}\n\n{chart.markdown()}" for chart in (calibration, review)]
    summary = f"## {findings.method}\n\n{findings.protocol}, {findings.rows_scored:,} rows."
    return Report(page, table, "\n\n".join([summary, " ".join(overall_quality(findings)), *sections]))


def _calibration_chart(bins: Calibration, probabilities: bool) -> Chart:
    with drawing("How often a label is true, by its score") as chart:
        axes = chart.axes
        if probabilities:
            axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="perfect calibration")
            axes.legend(loc="upper left")
        axes.plot(bins.scores, bins.rates, color=BLUE, linewidth=1.5)
        sizes = 12 + 110 * np.sqrt(bins.cells / bins.cells.max())
        axes.scatter(bins.scores, bins.rates, s=sizes, color=BLUE, zorder=3)
        axes.set(xlabel="Predicted probability" if probabilities else "Score", ylabel="Share that are true")
        axes.set_ylim(-0.04, 1.04)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return chart


def _review_chart(review: Review) -> Chart:
    with drawing("Errors left, by the share of rows that a person reviews") as chart:
        axes = chart.axes
        axes.plot(review.shares, review.errors, color=BLUE, linewidth=2, label="most doubtful rows first")
        axes.axhline(review.errors[0], linestyle="--", color=GREY, linewidth=1, label="rows picked at random")
        if review.marked_share < 1:
            point = review.marked_share, review.unmarked_errors
            axes.plot(*point, "o", color=ORANGE, markersize=8, clip_on=False, label="rows marked for review")
        axes.set(xlabel="Share of rows reviewed", ylabel="Wrong labels per row not reviewed")
        axes.set(xlim=(0, 1), ylim=(0, 1.45 * review.errors.max() or 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.legend(loc="upper right", fontsize=9)
    return chart
