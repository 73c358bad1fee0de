"""The comparison methods and the samplers, beside scikit-multilearn-ng and `benchmarks/plain`.

Both sides get the same settings and the same first fold, with dense features min-max scaled. Where the
peer would take minutes, both get only a sample of the rows or evenly spaced labels, as each note says.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler

from benchmarks.harness import Row, cpu_seconds, folds, inputs
from benchmarks.plain import classifiers, samplers
from labelweave import GLOCAL, LIFT, MLROS, MLRUS, MLSMOTE, MLTSVM, ACkEL, MLkNN
from labelweave.core.arrays import dense
from labelweave.core.metrics import ranking_metrics

PLAIN = "numpy and scikit-learn"
QUICK = ("emotions", "medical")
# From training features, training labels and test features to test scores.
Method = Callable[[Any, np.ndarray, Any], np.ndarray]


def first_fold(name: str, rows: int | None = None, labels: int | None = None) -> tuple[Any, ...]:
    X, Y, X_test, Y_test = folds(name)[0]
    kept = np.sort(np.random.default_rng(0).permutation(len(Y))[:rows])
    columns = np.unique(np.linspace(0, Y.shape[1] - 1, labels or Y.shape[1]).round().astype(int))
    X, Y, Y_test = X[kept], Y[kept][:, columns], Y_test[:, columns]
    if not sparse.issparse(X):
        scaler = MinMaxScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return X, Y, X_test, Y_test


def race(
    row: Row, ours: Method, peer: Method, quick: bool, rows: int | None = None, labels: int | None = None
) -> Row:
    limits = [f"{limit:,} {what}" for limit, what in ((rows, "training rows"), (labels, "labels")) if limit]
    row.note = "Quality is average precision." + (f" At most {' and '.join(limits)}." if limits else "")
    for name in QUICK:
        for method in (ours, peer):
            method(*first_fold(name, 150, 6)[:3])
    for name in QUICK if quick else inputs:
        *data, Y_test = first_fold(name, 300 if quick else rows, labels)
        (our_time, found), (peer_time, expected) = (
            cpu_seconds(partial(side, *data)) for side in (ours, peer)
        )
        row.ratios[name] = peer_time / our_time
        row.quality[name] = tuple(ranking_metrics(Y_test, s)["average_precision"] for s in (found, expected))
    return row


def fit_and_score(model: Any) -> Method:
    return lambda X, Y, X_test: model.fit(X, Y).predict_scores(X_test)


def mlknn(quick: bool) -> list[Row]:
    from skmultilearn.adapt import MLkNN as PeerMLkNN

    def peer(X: Any, Y: np.ndarray, X_test: Any) -> np.ndarray:
        model = PeerMLkNN(k=10).fit(sparse.csr_matrix(X) if sparse.issparse(X) else X, Y.astype(int))
        return dense(model.predict_proba(X_test))

    return [race(Row("MLkNN", "scikit-multilearn-ng", 5), fit_and_score(MLkNN()), peer, quick, 2000, 30)]


def lift(quick: bool) -> list[Row]:
    def peer(X: Any, Y: np.ndarray, X_test: Any) -> np.ndarray:
        return classifiers.lift(X, Y, X_test, C=8 / classifiers.summed_variance(X))

    return [race(Row("LIFT", PLAIN, 3), fit_and_score(LIFT(random_state=0)), peer, quick, 2000, 20)]


def ackel(quick: bool) -> list[Row]:
    def peer(X: Any, Y: np.ndarray, X_test: Any, disjoint: bool) -> np.ndarray:
        return classifiers.ackel(
            X, Y, X_test, 1 / classifiers.summed_variance(X), ACkEL().C, disjoint=disjoint
        )[0]

    rows = []
    for work, disjoint in (("ACkEL, overlapping", False), ("ACkEL, disjoint", True)):
        ours = fit_and_score(ACkEL(disjoint=disjoint, random_state=0))
        rows.append(race(Row(work, PLAIN, 3), ours, partial(peer, disjoint=disjoint), quick, 2000, 24))
    return rows


def mltsvm(quick: bool) -> list[Row]:
    linear = partial(classifiers.mltsvm, c=MLTSVM().c, ridge=MLTSVM().regularization)

    def rbf(X: Any, Y: np.ndarray, X_test: Any) -> np.ndarray:
        return linear(X, Y, X_test, gamma=1 / classifiers.summed_variance(X))

    return [
        race(Row("MLTSVM, linear", PLAIN, 3), fit_and_score(MLTSVM()), linear, quick, 3000, 20),
        race(Row("MLTSVM, RBF", PLAIN, 3), fit_and_score(MLTSVM(kernel="rbf")), rbf, quick, 1000, 14),
    ]


def glocal(quick: bool) -> list[Row]:
    ours = fit_and_score(GLOCAL(rank=20, random_state=0))
    peer = partial(classifiers.glocal, rank=20, regularization=GLOCAL().regularization)
    return [race(Row("GLOCAL, rank 20", PLAIN, 3), ours, peer, quick)]


def resampling(quick: bool) -> list[Row]:
    rows = []
    for sampler, peer in ((MLROS, samplers.mlros), (MLRUS, samplers.mlrus), (MLSMOTE, samplers.mlsmote)):
        note = "Quality is 1 / MeanIR afterwards. The peer checks no input."
        rows.append(Row(sampler.__name__, PLAIN, 3, note=note))
        sides = sampler(random_state=0).fit_resample, peer
        for name in QUICK if quick else inputs:
            X, Y = first_fold(name)[:2]
            for side in sides:
                side(X, Y)
            (our_time, found), (peer_time, expected) = (cpu_seconds(partial(side, X, Y)) for side in sides)
            rows[-1].ratios[name] = peer_time / our_time
            rows[-1].quality[name] = tuple(1 / samplers.imbalance(new[1])[2] for new in (found, expected))
    return rows


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "mlknn": mlknn,
    "lift": lift,
    "ackel": ackel,
    "mltsvm": mltsvm,
    "glocal": glocal,
    "samplers": resampling,
}
