"""The critical-difference diagram (Demšar, JMLR 7, 2006)."""

from labelweave.core.statistics import alike_groups
from labelweave.report.charts import BLUE, GREY, INK, ORANGE, Chart, drawing
from labelweave.report.study_results import TITLES, Significance

_LINE_INCHES = 0.24
_LETTER_INCHES = 0.08
_LONGEST_NAME = 26
_BAR_SPACING = 0.4


def critical_difference_diagram(result: Significance) -> Chart:
    """Methods hang from an axis of mean ranks, and a bar joins those that the tests cannot tell apart."""
    ranks, critical = result.mean_ranks, result.critical_difference or 0.0
    order = sorted(ranks, key=ranks.__getitem__)
    count, on_left = len(order), (len(order) + 1) // 2
    groups = alike_groups(ranks, critical) if result.may_differ else [order]
    texts = {method: f"{_shortened(method)} ({ranks[method]:.2f})" for method in order}
    left, right = (
        0.2 + _LETTER_INCHES * max(len(texts[method]) for method in side)
        for side in (order[:on_left], order[on_left:])
    )
    # Depths are in lines of text, below the axis.
    first_name = 1 + _BAR_SPACING * len(groups)
    depth = first_name + on_left - 0.4
    size = (left + max(3.0, 0.25 * count) + right, 0.8 + _LINE_INCHES * depth)
    description = f"Critical-difference diagram for {TITLES[result.measure]}. Best first: {', '.join(order)}."
    with drawing(description, size, margins=(left, 0.05, right, 0.75)) as chart:
        axes = chart.axes
        axes.set(xlim=(1, count), ylim=(depth, 0), xticks=range(1, count + 1), yticks=[])
        axes.grid(False)
        axes.xaxis.tick_top()
        for side, spine in axes.spines.items():
            spine.set_visible(side == "top")
        overhang = 0.02 * (count - 1)
        for place, method in enumerate(order):
            is_left = place < on_left
            level = first_name + (place if is_left else count - 1 - place)
            edge, outwards = (1, -overhang) if is_left else (count, overhang)
            colour = BLUE if method == result.control else INK
            path = [ranks[method], ranks[method], edge + outwards], [0, level, level]
            axes.plot(*path, color=BLUE if method == result.control else GREY, linewidth=1, clip_on=False)
            align = "right" if is_left else "left"
            axes.text(edge + 2 * outwards, level, texts[method], color=colour, va="center", ha=align)
        for place, group in enumerate(groups):
            level = 0.6 + _BAR_SPACING * place
            span = [ranks[group[0]], ranks[group[-1]]]
            axes.plot(span, [level, level], color=ORANGE, linewidth=3.5, clip_on=False)
        # With few data sets the critical difference is longer than the axis.
        if critical <= count - 1:
            axes.plot([1, 1 + critical], [-1.7, -1.7], color=INK, linewidth=1, marker="|", clip_on=False)
        axes.text(1, -2.1, f"Critical difference: {critical:.2f}", fontsize=9)
    return chart


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
