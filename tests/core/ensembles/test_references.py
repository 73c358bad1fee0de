"""Against Mulan over Weka's J48, on the standard training and test rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, hamming_loss, label_ranking_average_precision_score

from labelweave import BinaryRelevance, ClassifierChain, read_dataset
from labelweave.core.methods import make_estimator
from labelweave.data.features.steps import FeatureSteps


@cache
def standard_split(folder, name):
    """Training and test rows, the nominal columns, and Mulan's scores."""
    oracle = pd.read_csv(folder.parent / "oracles" / f"{name}.csv.gz")
    dataset, steps = read_dataset(folder / f"{name}.arff.gz"), FeatureSteps("tree")
    test = oracle.row[oracle.method == "br"].to_numpy()
    train = np.setdiff1d(np.arange(len(dataset)), test)
    X = steps.fit_transform(dataset.features)
    return X[train], dataset.Y[train], X[test], dataset.Y[test], steps.categorical_features, oracle


def mean_metrics(folder, name, method):
    X, Y, new, truth, nominal, _ = standard_split(folder, name)
    # Mulan's scores are plain votes.
    settings = {"categorical_features": nominal} | ({"order_ties": False} if method == "rakel" else {})
    runs = []
    for seed in range(3):
        prediction = make_estimator(method, settings, seed).fit(X, Y).predict_all(new)
        f1 = [
            f1_score(truth, prediction.labels, average=mean, zero_division=0) for mean in ("micro", "macro")
        ]
        precision = label_ranking_average_precision_score(truth, prediction.scores)
        runs.append([hamming_loss(truth, prediction.labels), *f1, precision])
    return np.mean(runs, axis=0)


@pytest.mark.parametrize("name", ["emotions", "birds", "medical", "yeast"])
@pytest.mark.parametrize(("key", "method"), [("br", BinaryRelevance), ("cc", ClassifierChain)])
def test_scores_are_mulans(real_data, name, key, method):
    X, Y, new, _, nominal, oracle = standard_split(real_data, name)
    expected = oracle[oracle.method == key].iloc[:, 2:].to_numpy()
    prediction = method(categorical_features=nominal).fit(X, Y).predict_all(new)
    assert (np.abs(prediction.scores - expected) <= 1e-5).mean() >= 0.99
    assert (
        f1_score(expected >= 0.5 if key == "cc" else expected > 0.5, prediction.labels, average="micro")
        >= 0.98
    )


# Hamming loss, micro F1, macro F1 and average precision of one run of Mulan each.
@pytest.mark.parametrize(
    ("name", "method", "expected"),
    [
        ("emotions", "rakel", (0.2236, 0.6494, 0.6421, 0.7667)),
        ("emotions", "ecc", (0.2277, 0.6167, 0.5967, 0.7664)),
        ("emotions", "cocoa", (0.2442, 0.6126, 0.5940, 0.7424)),
        ("emotions", "eccru", (0.2236, 0.6485, 0.6490, 0.7826)),
        ("emotions", "eccru3", (0.2071, 0.6882, 0.6814, 0.7963)),
        ("yeast", "rakel", (0.2331, 0.6106, 0.3912, 0.7006)),
        ("yeast", "ecc", (0.2091, 0.6177, 0.3687, 0.7445)),
        ("yeast", "cocoa", (0.2246, 0.6125, 0.4125, 0.5680)),
        ("birds", "rakel", (0.0494, 0.3903, 0.2802, 0.7145)),
        ("birds", "ecc", (0.0425, 0.3800, 0.1917, 0.7892)),
        ("birds", "cocoa", (0.0530, 0.4482, 0.3583, 0.7698)),
        ("birds", "eccru", (0.0587, 0.4137, 0.3336, 0.7590)),
        ("birds", "eccru3", (0.0577, 0.4080, 0.2681, 0.7684)),
        ("medical", "rakel", (0.0113, 0.7884, 0.3749, 0.7937)),
    ],
)
def test_randomised_methods_land_near_mulans_runs(real_data, name, method, expected):
    # Macro F1 on birds differs by 0.05 between seeds.
    assert (np.abs(mean_metrics(real_data, name, method) - expected) < [0.02, 0.05, 0.07, 0.03]).all()


def test_eccru_ranks_like_mulans_on_very_rare_labels_and_errs_less(real_data):
    hamming, micro, macro, precision = mean_metrics(real_data, "medical", "eccru")
    assert (macro, precision) == pytest.approx((0.3231, 0.8305), abs=0.03)
    assert hamming < 0.0432
    assert micro > 0.4954
