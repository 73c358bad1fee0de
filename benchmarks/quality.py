"""Weave beside what people use now: `python -m benchmarks.quality [DATA_SET ...]`.

Five shuffled folds of each data set, one thread, CPU seconds for fit and predict.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.stats import gmean
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from benchmarks.harness import TEN, cpu_seconds, folds, print_table
from labelweave import Weave
from labelweave.core.metrics import ranking_metrics, score_all
from labelweave.core.weave.decisions.thresholds import fit_decision
from labelweave.core.weave.splits import Splits


class PerLabel:
    """One binary model for each label that varies."""

    def __init__(self, make: Callable) -> None:
        self.make = make

    def fit(self, X, Y):
        self.models = [self.make().fit(X, y) if y.min() < y.max() else float(y[0]) for y in Y.T]
        return self

    def predict_proba(self, X):
        return np.column_stack(
            [
                np.full(X.shape[0], m) if isinstance(m, float) else m.predict_proba(X)[:, 1]
                for m in self.models
            ]
        )


def per_label_lightgbm() -> PerLabel:
    return PerLabel(lambda: LGBMClassifier(max_bin=63, n_jobs=1, verbose=-1))


def logistic(X, Y, new):
    """One C for all labels, by Brier score on a quarter of the training rows."""
    scaler = make_pipeline(Normalizer() if sparse.issparse(X) else StandardScaler()).fit(X)
    X, new = scaler.transform(X), scaler.transform(new)

    def model(C):
        return PerLabel(lambda: LogisticRegression(C=C, solver="liblinear", intercept_scaling=10))

    A, B, Y_A, Y_B = train_test_split(X, Y, test_size=0.25, random_state=0)
    grid = (3, 10, 30, 100) if sparse.issparse(X) else (0.003, 0.03, 0.3, 3)
    best = min(grid, key=lambda C: ((model(C).fit(A, Y_A).predict_proba(B) - Y_B) ** 2).mean())
    return model(best).fit(X, Y).predict_proba(new)


def lightgbm(X, Y, new):
    return per_label_lightgbm().fit(X, Y).predict_proba(new)


def extra_trees(X, Y, new):
    return ExtraTreesRegressor(200, max_features="sqrt", random_state=0).fit(X, Y).predict(new)


def weave(X, Y, new):
    return Weave().fit(X, Y).predict_all(new)


PEERS = {"logistic": logistic, "LightGBM": lightgbm, "extra trees": extra_trees}


def best_possible_f1(truth, scores) -> float:
    precision, recall, _ = precision_recall_curve(truth.ravel(), scores.ravel())
    return (2 * precision * recall / (precision + recall + 1e-12)).max()


def tuned_f1(fit_and_score, X, Y, truth, scores) -> float:
    """With the threshold tuned as Weave's is, on the same inner folds."""
    splits = Splits.of(Y, 0)
    inner = map(splits.split, range(splits.folds))
    held_out = splits.join([fit_and_score(X[train], Y[train], X[held]) for train, held in inner])
    decision = fit_decision(held_out, Y[splits.validation_rows], "micro_f1", 0, None)
    return score_all(truth, decision.labels(scores), scores)["micro_f1"]


def measure(name: str, n_folds: int) -> dict[str, np.ndarray]:
    """For each method: average precision, ranking loss, micro F1 and seconds, as means over the folds.

    Tuning a peer's threshold costs four more fits. So a peer first gets the threshold that is best on the
    test rows themselves, and is tuned honestly only where that is enough to beat Weave.
    """
    splits, ours = folds(name)[:n_folds], []
    for X, Y, new, truth in splits:
        seconds, prediction = cpu_seconds(partial(weave, X, Y, new), 1e-9)
        metrics = score_all(truth, prediction.labels, prediction.scores)
        ours.append([metrics["average_precision"], metrics["ranking_loss"], metrics["micro_f1"], seconds])
    found, weave_means = {}, np.mean(ours, axis=0)
    for method, peer in PEERS.items():
        rows, retunings = [], []
        for X, Y, new, truth in splits:
            seconds, scores = cpu_seconds(partial(peer, X, Y, new), 1e-9)
            metrics = ranking_metrics(truth, scores)
            rows.append(
                [
                    metrics["average_precision"],
                    metrics["ranking_loss"],
                    best_possible_f1(truth, scores),
                    seconds,
                ]
            )
            retunings.append(partial(tuned_f1, peer, X, Y, truth, scores))
        found[method] = np.mean(rows, axis=0)
        if found[method][2] >= weave_means[2]:
            found[method][2] = np.mean([retune() for retune in retunings])
    return found | {"Weave": weave_means}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TEN)
    parser.add_argument("--folds", type=int, default=5, help="use only the first few of the five")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for warm_up in ("emotions", "medical"):
        X, Y, new, _ = folds(warm_up)[0]
        Weave().fit(X, Y).predict(new)

    results = {}

    def rows():
        for name in options.names:
            results[name] = measure(name, options.folds)
            yield [
                name,
                *("{:.3f} / {:.3f} / {:.3f} / {:.1f}".format(*cell) for cell in results[name].values()),
            ]

    print_table(["data", *PEERS, "Weave"], rows())
    ours = np.array([found["Weave"] for found in results.values()])
    peers = np.array([[found[peer] for peer in PEERS] for found in results.values()])
    gains = ours[:, 0] - peers[:, :, 0].max(axis=1)
    # genbase's losses are all but zero, so their ratio is noise.
    losses = (ours[:, 1] / peers[:, :, 1].min(axis=1))[[name != "genbase" for name in results]]
    print(
        f"\nAverage precision over the best peer: {gains.mean():+.4f} on average, {gains.min():+.4f} at least"
    )
    print(f"Ranking loss over the best peer's: {gmean(losses):.3f}")
    print(f"Micro F1 above every peer: {(ours[:, 2] > peers[:, :, 2].max(axis=1)).sum()} of {len(ours)}")
    print(f"CPU time over the three peers' together: {gmean(ours[:, 3] / peers[:, :, 3].sum(axis=1)):.3f}")
    print(f"LightGBM's CPU time over Weave's: {gmean(peers[:, 1, 3] / ours[:, 3]):.2f}")


if __name__ == "__main__":
    main()
