"""Several models' scores on the same rows, their paired differences, and what to conclude."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import stdtrit

from labelweave.core.arrays import Array
from labelweave.core.metrics import METRICS, score_all
from labelweave.data.schema.names import counted
from labelweave.report.intervals import JACKKNIFE_PARTS, row_intervals
from labelweave.report.names import METRIC_TITLES
from labelweave.report.page import render_page

_LEVEL = 0.05


def paired_scores(
    Y: Array, answers: Mapping[str, tuple[Array, Array]], control: str, units: Array | None
) -> dict[str, Any]:
    """Scores each model's labels and scores. Rows with the same number in `units` count as one case."""
    cases = np.arange(len(Y)) if units is None else np.unique(units, return_inverse=True)[1]
    part_of = np.random.default_rng(0).permutation(cases.max() + 1)[cases] % JACKKNIFE_PARTS
    # All rows, then all but each part in turn.
    samples = [rows for part in (-1, *np.unique(part_of)) if (rows := part_of != part).any()]
    scored = {
        name: np.array([list(score_all(Y[rows], labels[rows], scores[rows]).values()) for rows in samples]).T
        for name, (labels, scores) in answers.items()
    }
    # Bonferroni's correction, so that more models give no more false findings.
    level = _LEVEL / (len(answers) - 1)
    differences = {
        name: {m: _difference(m, gaps, level) for m, gaps in zip(METRICS, own - scored[control], strict=True)}
        for name, own in scored.items()
        if name != control
    }
    mean = {name: dict(zip(METRICS, own[:, 0].tolist(), strict=True)) for name, own in scored.items()}
    return {
        "rows": len(Y),
        "control": control,
        "mean": mean,
        "intervals": {name: row_intervals(Y, *answer, units) for name, answer in answers.items()},
        "differences": differences,
        "conclusion": [
            _sentence(name, control, mean, gaps["micro_f1"]) for name, gaps in differences.items()
        ],
    }


def _difference(metric: str, gaps: Array, level: float) -> dict[str, Any]:
    """The first of `gaps`, with a jackknife interval from the others."""
    whole, partial = float(gaps[0]), gaps[1:]
    freedom = len(partial) - 1
    half = (
        float(stdtrit(freedom, 1 - level / 2) * np.sqrt(partial.var() * freedom)) if freedom > 0 else np.nan
    )
    verdict = "unclear" if not abs(whole) > half else "better" if (whole > 0) == METRICS[metric] else "worse"
    return {"difference": whole, "interval": (whole - half, whole + half), "verdict": verdict}


def _sentence(name: str, control: str, mean: dict[str, dict[str, float]], gap: dict[str, Any]) -> str:
    finding = (
        f"These rows do not show whether {name} or {control} is better"
        if gap["verdict"] == "unclear"
        else f"{name} is {gap['verdict']} than {control}"
    )
    low, high = gap["interval"]
    return (
        f"{finding}: micro F1 {mean[name]['micro_f1']:.3f} against {mean[control]['micro_f1']:.3f}, "
        f"a difference of {gap['difference']:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )


def paired_page(result: dict[str, Any]) -> str:
    title = f"{counted(len(result['mean']), 'model')} on {counted(result['rows'], 'row')}"
    return render_page("paired.html", heading=title, titles=METRIC_TITLES, **result)
