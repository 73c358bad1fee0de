import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from statsmodels.stats.multitest import multipletests

from labelweave.core import statistics

METHODS = ["IFTWLE", "LLSF", "MLkNN", "LIFT", "MLTSVM", "GLOCAL", "ACkEL"]
# From the IFTWLE paper: mean ranks, the z of each other method (Tables 4 to 8), and Table 3's statistic.
PAPER = {
    "hamming_loss": (
        [3.4375, 5.0, 3.8125, 2.625, 3.9375, 5.5625, 3.625],
        [-1.4466, -0.3472, 0.7522, -0.4629, -1.9674, -0.1736],
        9.991071,
    ),
    "ranking_loss": (
        [2.0, 3.6875, 3.125, 3.125, 5.875, 3.5625, 6.625],
        [-1.562321, -1.041548, -1.041548, -3.587553, -1.446594, -4.281918],
        27.816964,
    ),
    "one_error": (
        [3.625, 4.625, 4.5, 2.625, 1.25, 4.375, 7.0],
        [-0.9258, -0.8101, 0.9258, 2.1988, -0.6944, -3.1246],
        33.214286,
    ),
    "coverage": (
        [1.1875, 1.8125, 3.0, 5.0, 6.375, 5.875, 4.75],
        [-0.578638, -1.678049, -3.529689, -4.802692, -4.339782, -3.2982345],
        41.852679,
    ),
    "average_precision": (
        [2.4375, 4.0625, 3.8125, 3.25, 4.4375, 3.25, 6.75],
        [-1.504458, -1.273003, -0.752229, -1.85164, -0.752229, -3.992599],
        19.473214,
    ),
}


def paper_contrasts(metric):
    mean_ranks = dict(zip(METHODS, PAPER[metric][0], strict=True))
    return {contrast.method: contrast for contrast in statistics.holm_on_ranks(mean_ranks, "IFTWLE", 8)}


@pytest.mark.parametrize("metric", PAPER)
def test_the_papers_z_values_are_reproduced_with_two_sided_p_values(metric):
    contrasts = paper_contrasts(metric)
    for method, z in zip(METHODS[1:], PAPER[metric][1], strict=True):
        assert contrasts[method].statistic == pytest.approx(z, abs=6e-5)
        assert contrasts[method].p == pytest.approx(math.erfc(abs(z) / math.sqrt(2)), rel=1e-3)


@pytest.mark.parametrize(
    ("metric", "method", "p"),
    [
        ("ranking_loss", "MLTSVM", 0.000334),  # as printed
        ("coverage", "MLkNN", 0.093338),  # as printed
        ("hamming_loss", "LIFT", 0.451913),  # printed as 1
        ("one_error", "MLTSVM", 0.027891),  # printed as 1
        ("average_precision", "ACkEL", 0.000065),  # printed as 0.000134
    ],
)
def test_p_values_where_the_paper_is_right_and_where_it_is_not(metric, method, p):
    assert paper_contrasts(metric)[method].p == pytest.approx(p, abs=1e-6)


@pytest.mark.parametrize("metric", PAPER)
def test_holms_p_values_are_those_of_statsmodels(metric):
    contrasts = [paper_contrasts(metric)[method] for method in METHODS[1:]]
    expected = multipletests([contrast.p for contrast in contrasts], method="holm")[1]
    assert [contrast.holm_p for contrast in contrasts] == pytest.approx(expected)


def test_holm_rejects_what_the_paper_rejects():
    rejected = {
        metric: {m for m, c in paper_contrasts(metric).items() if c.holm_p < 0.05} for metric in PAPER
    }
    assert rejected == {
        "hamming_loss": set(),
        "ranking_loss": {"ACkEL", "MLTSVM"},
        "one_error": {"ACkEL"},
        "coverage": {"MLTSVM", "GLOCAL", "LIFT", "ACkEL"},
        "average_precision": {"ACkEL"},
    }


@pytest.mark.parametrize(("metric", "f"), list(zip(PAPER, [1.84, 9.65, 15.72, 47.66, 4.78], strict=True)))
def test_the_papers_table_3_holds_chi_square_and_hamming_loss_is_not_significant(metric, f):
    found = statistics.iman_davenport(PAPER[metric][2], 7, 8)
    assert found.f == pytest.approx(f, abs=0.005)
    assert (found.p < 0.05) == (f > 2.3239) == (metric != "hamming_loss")


@given(st.integers(2, 6), st.integers(2, 9), st.integers(0, 1000))
def test_friedman_follows_demsars_formula_without_ties(k, n, seed):
    ranks = statistics.rank_methods(np.random.default_rng(seed).random((n, k)), True)
    expected = 12 * n / (k * (k + 1)) * ((ranks.mean(axis=0) ** 2).sum() - k * (k + 1) ** 2 / 4)
    assert statistics.friedman(ranks).chi_square == pytest.approx(expected, abs=1e-9)


@given(arrays(float, (4, 3), elements=st.sampled_from([0.1, 0.2, 0.3, np.nan])), st.booleans())
def test_ranks_sum_up_and_give_a_p_value_whatever_ties_and_fails(values, higher_is_better):
    ranks = statistics.rank_methods(values, higher_is_better)
    assert (ranks.sum(axis=1) == 6).all()
    assert 0 < statistics.friedman(ranks).p <= 1


def test_failures_rank_last_and_rounding_makes_no_winner():
    values = np.array([[0.1 + 0.2, 0.3, np.nan, 0.9, np.nan]])
    assert statistics.rank_methods(values, True).tolist() == [[2.5, 2.5, 4.5, 1, 4.5]]
    assert statistics.rank_methods(values, False).tolist() == [[1.5, 1.5, 4.5, 3, 4.5]]


def test_two_data_sets_that_agree_are_as_significant_as_counting_says():
    orders = list(itertools.permutations([1.0, 2.0, 3.0]))
    found = statistics.friedman(np.array([orders[0], orders[0]]))
    assert found.f == math.inf
    assert found.p == pytest.approx(1 / len(orders))


def test_the_critical_difference_matches_demsars_example():
    assert statistics.critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)
    assert statistics.critical_difference(4, 14, alpha=0.1) == pytest.approx(1.12, abs=0.005)


def test_groups_are_the_longest_runs_within_the_critical_difference():
    ranks = {"c": 2.4, "a": 1.0, "b": 1.5, "d": 2.45, "e": 5.0}
    assert statistics.alike_groups(ranks, 1.0) == [["a", "b"], ["b", "c", "d"]]


def test_the_corrected_t_test_shrinks_the_plain_one():
    control, other = np.array([0.8, 0.82, 0.79, 0.85, 0.81]), np.array([0.78, 0.81, 0.75, 0.8, 0.8])
    (found,) = statistics.holm_on_folds({"a": control, "b": other}, "a", test_to_train=1 / 4)
    # √(1/5) over √(1/5 + 1/4) is 2/3.
    t = stats.ttest_rel(control, other).statistic * 2 / 3
    assert (found.difference, found.statistic, found.p) == pytest.approx((0.026, t, 2 * stats.t.sf(t, 4)))


def test_identical_folds_are_no_difference():
    (found,) = statistics.holm_on_folds({"a": np.full(5, 0.3), "b": np.full(5, 0.1 + 0.2)}, "a", 0.25)
    assert (found.statistic, found.holm_p) == (0, 1)
