"""The plain sentences that a report opens with."""

import math

from labelweave.core.statistics import Contrast
from labelweave.data.schema.names import listing
from labelweave.report.findings import Findings
from labelweave.report.names import number, percent
from labelweave.report.study_results import TITLES, Ranking, Study

# With fewer test rows than this, a label's F1 says little.
_FEWEST_ROWS = 5
_WEAK_F1 = 0.5
_MOST_NAMED = 5
_HEADLINE_METRICS = ("micro_f1", "average_precision")


def overall_quality(found: Findings) -> list[str]:
    """How good the model is. These sentences name no label, so Prefect may see them."""
    f1, guess = found.mean["micro_f1"], found.baseline["micro_f1"]
    low, high = found.intervals["micro_f1"]
    if high < guess:
        standing = "worse than"
    else:
        standing = "clearly better than" if low > guess else "not clearly better than"
    sentences = [
        f"Micro F1 is {number(f1, 2)}, {standing} guessing the commonest labels ({number(guess, 2)})."
    ]
    given, true = (sum(getattr(label, name) for label in found.labels) for name in ("predicted", "rows"))
    hits = sum(label.recall * label.rows for label in found.labels if label.rows)
    if given and true:
        sentences.append(
            f"Of the labels that the model gives, {percent(hits / given)} are right, and it finds "
            f"{percent(hits / true)} of the true ones. It gets every label right on "
            f"{percent(found.mean['subset_accuracy'])} of the rows."
        )
    if found.shortlist:
        sentences.append(
            f"It scores a shortlist of about {found.shortlist.length:,.0f} labels for each row, and these "
            f"hold {percent(found.shortlist.recall)} of the true labels."
        )
    return sentences


def weak_labels(found: Findings) -> list[str]:
    """Which labels the model does badly on, and which have too few rows to judge."""
    judged = sorted((label for label in found.labels if label.rows >= _FEWEST_ROWS), key=lambda one: one.f1)
    weak = [label.name for label in judged if label.f1 < _WEAK_F1]
    rare = [label.name for label in found.labels if label.rows < _FEWEST_ROWS]
    sentences = []
    if weak:
        sentences.append(
            f"Weak labels, with an F1 under {_WEAK_F1}, worst first: {listing(weak, _MOST_NAMED)}."
        )
    elif len(judged) > 1:
        sentences.append(f"The weakest label is {judged[0].name!r}, with an F1 of {number(judged[0].f1, 2)}.")
    if rare:
        sentences.append(f"On too few rows to judge: {listing(rare, _MOST_NAMED)}.")
    return sentences


def study_conclusion(study: Study) -> list[str]:
    """For each ranking, which method wins on the main metrics or that it is too close to say."""
    metrics = [name for name in _HEADLINE_METRICS if name in study.metrics] or study.metrics[:1]
    sentences = []
    for ranking, tests in study.tests:
        found = [_leader(study, ranking, t.measure, t.mean_ranks) for t in tests if t.measure in metrics]
        sentences += [f"{ranking.title}. {sentence}" if ranking.title else sentence for sentence in found]
    seconds = study.means("seconds").sum(skipna=False).dropna()
    if len(seconds) > 1:
        work = "a fold" if len(study.datasets) == 1 else "a fold of every data set"
        sentences.append(
            f"The fastest is {seconds.idxmin()}, with {seconds.min():,.3f} s for {work}, and "
            f"the slowest is {seconds.idxmax()}, with {seconds.max():,.3f} s."
        )
    if failed := sorted({failure["method"] for failure in study.failures()}):
        sentences.append(f"Did not always finish: {', '.join(failed)}.")
    return sentences


def _leader(study: Study, ranking: Ranking, metric: str, mean_ranks: dict[str, float]) -> str:
    best = min(mean_ranks, key=mean_ranks.__getitem__)
    result = study.test(Ranking(ranking.title, ranking.methods, best), metric)
    mean = study.means(metric)[best].mean()
    standing = number(mean) if result.n_datasets == 1 else f"mean rank {number(mean_ranks[best], 2)}"
    lead = f"On {TITLES[metric][0].lower()}{TITLES[metric][1:]}"
    if not result.contrasts or math.isnan(mean):
        return f"{lead}, only {best} has a result ({standing})."
    close = [contrast for contrast in result.contrasts if result.by_holm(contrast) != "better"]
    if not close:
        return f"{lead}, {best} wins ({standing}): it is significantly better than every other method."
    beaten = [contrast for contrast in result.contrasts if contrast not in close]
    sentence = f"{lead}, it is too close to say whether {best} ({standing}) is better than {_names(close)}."
    return f"{sentence} It is significantly better than {_names(beaten)}." if beaten else sentence


def _names(contrasts: list[Contrast]) -> str:
    return ", ".join(contrast.method for contrast in contrasts)
