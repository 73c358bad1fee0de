"""Tests of whether methods really differ.

Over several data sets they follow Demšar (JMLR 7, 2006). On one data set, whose folds share training
rows, they follow Nadeau and Bengio (Machine Learning 52, 2003). All p values are two-sided.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from labelweave.core.arrays import Array

# Values are rounded to this many digits, so that rounding error in a mean does not break a tie.
_DIGITS = 12


@dataclass(frozen=True)
class Friedman:
    """Friedman's χ², corrected for ties, with Iman and Davenport's F and the p value of that."""

    chi_square: float
    f: float
    p: float


@dataclass(frozen=True)
class Contrast:
    """One method against the control. `difference` is the control's mean, or mean rank, less the method's."""

    method: str
    difference: float
    statistic: float
    p: float
    holm_p: float


def rank_methods(values: Array, higher_is_better: bool) -> Array:
    """Ranks within each row of `values` (data sets × methods). 1 is best; methods with NaN share the last."""
    losses = np.round(-values if higher_is_better else values, _DIGITS)
    return stats.rankdata(np.where(np.isnan(losses), np.inf, losses), axis=1)


def friedman(ranks: Array) -> Friedman:
    """Whether any of the methods differ, from their ranks on two or more data sets."""
    n_datasets, n_methods = ranks.shape
    if (ranks == ranks[:, :1]).all():
        return Friedman(0.0, 0.0, 1.0)
    if n_methods == 2:  # Friedman's test is then the sign test, and scipy's takes three methods or more.
        result = stats.chisquare((ranks == 1).sum(axis=0))
    else:
        result = stats.friedmanchisquare(*ranks.T)
    return iman_davenport(float(result.statistic), n_methods, n_datasets)


def iman_davenport(chi_square: float, n_methods: int, n_datasets: int) -> Friedman:
    disagreement = n_datasets * (n_methods - 1) - chi_square
    f = (n_datasets - 1) * chi_square / disagreement if disagreement > 1e-9 else math.inf
    p = float(stats.f.sf(f, n_methods - 1, (n_methods - 1) * (n_datasets - 1)))
    # With few data sets, F's p can fall below the true floor: the chance that all rank alike by luck.
    least_p = math.exp((1 - n_datasets) * math.lgamma(n_methods + 1))
    return Friedman(chi_square, f, max(p, least_p))


def holm_on_ranks(mean_ranks: Mapping[str, float], control: str, n_datasets: int) -> list[Contrast]:
    """Each method against `control`, by the z of their mean ranks. A negative z favours the control."""
    error = _rank_error(len(mean_ranks), n_datasets)
    tests = []
    for method, rank in mean_ranks.items():
        if method != control:
            difference = mean_ranks[control] - rank
            z = difference / error
            tests.append((method, difference, z, float(2 * stats.norm.sf(abs(z)))))
    return _with_holm(tests)


def holm_on_folds(values: Mapping[str, Array], control: str, test_to_train: float) -> list[Contrast]:
    """Each method against `control` by the corrected paired t test, from their values on the same folds."""
    tests = []
    for method, own in values.items():
        differences = np.round(values[control] - own, _DIGITS)
        differences = differences[~np.isnan(differences)]
        if method != control and len(differences) > 1:
            tests.append((method, float(differences.mean()), *corrected_t_test(differences, test_to_train)))
    return _with_holm(tests)


def corrected_t_test(differences: Array, test_to_train: float) -> tuple[float, float]:
    """t and p for the mean of `differences`, given the ratio of test rows to training rows in a fold."""
    mean, count = float(differences.mean()), len(differences)
    error = math.sqrt(differences.var(ddof=1) * (1 / count + test_to_train))
    if not error:
        return (math.copysign(math.inf, mean), 0.0) if mean else (0.0, 1.0)
    return mean / error, float(2 * stats.t.sf(abs(mean / error), count - 1))


def critical_difference(n_methods: int, n_datasets: int, alpha: float = 0.05) -> float:
    """The gap between two mean ranks that Nemenyi's test finds significant."""
    quantile = stats.studentized_range.ppf(1 - alpha, n_methods, np.inf) / math.sqrt(2)
    return float(quantile * _rank_error(n_methods, n_datasets))


def alike_groups(mean_ranks: Mapping[str, float], critical: float) -> list[list[str]]:
    """The maximal groups of two or more methods, best first, whose ranks are within `critical`."""
    order = sorted(mean_ranks, key=mean_ranks.__getitem__)
    groups: list[list[str]] = []
    for place, first in enumerate(order):
        group = [method for method in order[place:] if mean_ranks[method] - mean_ranks[first] < critical]
        if len(group) > 1 and (not groups or groups[-1][-1] != group[-1]):
            groups.append(group)
    return groups


def _rank_error(n_methods: int, n_datasets: int) -> float:
    return math.sqrt(n_methods * (n_methods + 1) / (6 * n_datasets))


def _with_holm(tests: list[tuple[str, float, float, float]]) -> list[Contrast]:
    # By hand, since statsmodels runs a full garbage collection in each call.
    ordered = sorted(tests, key=lambda test: test[-1])
    scaled = [(len(ordered) - place) * p for place, (*_, p) in enumerate(ordered)]
    adjusted = np.minimum(np.maximum.accumulate(scaled), 1)
    return [Contrast(*test, float(holm_p)) for test, holm_p in zip(ordered, adjusted, strict=True)]
