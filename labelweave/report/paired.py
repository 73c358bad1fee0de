"""Several models' scores on the same rows, their paired differences, and what to conclude."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from labelweave.core.arrays import Array, Matrix
from labelweave.core.metrics import ALL_METRICS, METRICS, TAIL_METRICS, comparable
from labelweave.data.schema.names import counted
from labelweave.report.intervals import jackknife, jackknife_intervals
from labelweave.report.names import ALL_TITLES
from labelweave.report.page import render_page

_LEVEL = 0.05
# Shown in place of `TAIL_METRICS` if a model scores only a shortlist.
_SHORTLIST_METRICS = ["precision_at_1", "precision_at_3", "precision_at_5", "ndcg_at_3", "ndcg_at_5"]


def paired_scores(
    Y: Matrix, answers: Mapping[str, tuple[Matrix, Matrix]], control: str, units: Array | None
) -> dict[str, Any]:
    """Scores each model's labels and scores. Rows with the same number in `units` count as one case."""
    metrics = list(METRICS)
    if any(sparse.issparse(scores) for _, scores in answers.values()):
        metrics += _SHORTLIST_METRICS
    samples = {
        name: [
            {metric: comparable(found, scores)[metric] for metric in metrics}
            for found in jackknife(Y, labels, scores, units)
        ]
        for name, (labels, scores) in answers.items()
    }
    scored = {name: np.array([list(found.values()) for found in own]).T for name, own in samples.items()}
    # Bonferroni's correction, so that more models give no more false findings.
    level = _LEVEL / (len(answers) - 1)
    differences = {
        name: {m: _difference(m, gaps, level) for m, gaps in zip(metrics, own - scored[control], strict=True)}
        for name, own in scored.items()
        if name != control
    }
    mean = {name: own[0] for name, own in samples.items()}
    return {
        "rows": Y.shape[0],
        "control": control,
        "mean": mean,
        "intervals": {name: jackknife_intervals(own) for name, own in samples.items()},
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
    verdict = (
        "unclear" if not abs(whole) > half else "better" if (whole > 0) == ALL_METRICS[metric] else "worse"
    )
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
    found = result["mean"][result["control"]]
    hidden = TAIL_METRICS if _SHORTLIST_METRICS[0] in found else ()
    titles = {name: shown for name, shown in ALL_TITLES.items() if name in found and name not in hidden}
    return render_page("paired.html", heading=title, titles=titles, **result)
