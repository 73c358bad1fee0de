import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from labelweave.core.base import Prediction
from labelweave.core.metrics import METRICS
from labelweave.report import analysis
from labelweave.report.charts import drawing
from labelweave.report.intervals import fold_intervals, frequency_baseline, row_intervals


def cells(*rows):
    return np.array(rows, dtype=np.uint8)


def test_label_results_by_hand():
    first, second = analysis.label_results(
        ["a", "b"], cells([1, 1], [1, 0], [0, 0]), cells([1, 0], [0, 0], [0, 0])
    )
    assert first == analysis.LabelResult("a", 2, 1, 1.0, 0.5, pytest.approx(2 / 3))
    assert np.isnan(second.precision)
    assert (second.recall, second.f1) == (0, 0)


def test_calibration_by_hand():
    bins = analysis.calibration(
        cells([0, 1], [1, 1]), np.array([[0.02, 1.0], [0.04, 0.9]]), probabilities=True
    )
    assert bins.scores == pytest.approx([0.03, 0.95])
    assert bins.rates == pytest.approx([0.5, 1])
    assert bins.mean_gap == pytest.approx((0.47 + 0.05) / 2)


def test_reviewing_the_most_doubtful_rows_removes_their_errors():
    Y, labels = cells([1, 0], [1, 0], [0, 1], [1, 1]), cells([1, 0], [0, 1], [0, 1], [1, 0])
    doubt = np.array([0.1, 0.9, 0.2, 0.5])
    review = analysis.review(Y, Prediction(labels, labels, labels, doubt, doubt > 0.8))
    assert review.shares == pytest.approx([0, 0.25, 0.5, 0.75])
    assert review.errors == pytest.approx([3 / 4, 1 / 3, 0, 0])
    assert (review.marked_share, review.unmarked_precision) == (0.25, 1)
    assert review.mistakes_marked == pytest.approx(2 / 3)


@given(seed=st.integers(0, 1000), scale=st.sampled_from([0.01, 1, 50]))
def test_flipped_labels_are_suspected_but_an_unlearnable_label_is_not(seed, scale):
    rng = np.random.default_rng(seed)
    Y = (rng.random((400, 3)) < [0.4, 0.3, 0.03]).astype(np.uint8)
    scores = scale * (Y * [1, 1, 0] + rng.uniform(0, 0.2, Y.shape))
    flipped = {(int(np.argsort(scores[:, 0])[-50]), 0), (int(np.argsort(scores[:, 1])[100]), 1)}
    for cell in flipped:
        Y[cell] ^= 1
    assert {cell[:2] for cell in analysis.suspect_cells(Y, scores)} == flipped


def test_fold_intervals_follow_nadeau_and_bengio():
    values = np.array([0.5, 0.6, 0.55, 0.65, 0.7])
    reach = stats.t.ppf(0.975, 4) * np.sqrt(values.var(ddof=1) * (1 / 5 + 1 / 4))
    found = fold_intervals([dict.fromkeys(METRICS, value) for value in values], test_to_train=1 / 4)
    assert found["micro_f1"] == pytest.approx((0.6 - reach, 0.6 + reach))


def test_row_intervals_cover_the_truth_and_widen_for_groups():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(60):
        Y = (rng.random((200, 3)) < 0.4).astype(np.uint8)
        labels = Y ^ (rng.random(Y.shape) < 0.2)
        low, high = row_intervals(Y, labels, labels)["hamming_loss"]
        covered += low < 0.2 < high
    assert covered >= 53
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.16 / 600), rel=0.5)
    groups = np.tile(np.arange(200), 9)
    copies = row_intervals(Y[groups], labels[groups], labels[groups], groups)
    assert copies["hamming_loss"] == pytest.approx((low, high))


def test_the_baseline_takes_the_better_guess_for_each_metric():
    Y = cells([1, 0], [0, 1], [0, 0], [0, 0])
    baseline = frequency_baseline(np.array([0.4, 0.3]), Y)
    assert baseline["hamming_loss"] == 0.25
    assert baseline["micro_f1"] == pytest.approx(1 / 3)


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_charts():
    with drawing("a chart") as chart:
        chart.axes.set_title("$5 to $10 <b> 海")
    assert "$5 to $10 &lt;b&gt; 海" in chart.svg
