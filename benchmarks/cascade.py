"""LEMLL, IFTWLE's selection and Weave beside their peers."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.harness import Row, cpu_seconds, folds, inputs, load
from benchmarks.plain.lemll import plain_lemll
from benchmarks.plain.selection import plain_degrees, plain_selection
from benchmarks.quality import per_label_lightgbm
from labelweave import IFTWLE, LEMLL, LLSF, Weave
from labelweave.core.metrics import ranking_metrics

MANY_ROWS = 100_000
# Prediction is linear in rows, so a sample of the many rows is timed.
TIMED_ROWS = 8192
# The peer is cubic in rows.
MOST_LEMLL_ROWS = 6000


def precision(truth, scores) -> float:
    return ranking_metrics(truth, scores)["average_precision"]


def scaled(X, new):
    if sparse.issparse(X):
        return normalize(X), normalize(new)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(new)


def lemll(quick: bool) -> list[Row]:
    row = Row("LEMLL: fit and predict", "reweighted least squares in numpy", 3)
    row.note = f"At most {MOST_LEMLL_ROWS:,} training rows."

    def ours(X, Y, new):
        return LEMLL().fit(X, Y).predict_scores(new)

    for name in inputs[:1] if quick else inputs:
        X, Y, new, truth = folds(name)[0]
        (X, new), Y = scaled(X[:MOST_LEMLL_ROWS], new), Y[:MOST_LEMLL_ROWS]
        ours(X[:50], Y[:50], new)
        (mine, scores), (theirs, plain) = (
            cpu_seconds(partial(run, X, Y, new)) for run in (ours, plain_lemll)
        )
        row.ratios[name], row.quality[name] = (
            theirs / mine,
            (precision(truth, scores), precision(truth, plain)),
        )
    return [row]


def selection(quick: bool) -> list[Row]:
    row = Row("IFTWLE's selection, 7,000 rows, published radii", "all pairs for each label", 20)
    row.note = "The deferred rows are the same, or the run fails."
    for name, radius in (("tmc2007-500", 0.1), ("ohsumed", 0.01)):
        X, Y = load(name)
        X, rows = normalize(X), 500 if quick else 7000
        model = IFTWLE(radius=radius, reference="batch", expert=LLSF()).fit(X[rows:], Y[rows:])
        model.explain(X[:50])
        mine, found = cpu_seconds(partial(model.explain, X[:rows]))
        base = model.base_.coef_, model.base_.intercept_
        theirs, degrees = cpu_seconds(partial(plain_degrees, X[:rows], None, *base, radius))
        np.testing.assert_array_equal(found.deferred, plain_selection(*degrees))
        row.ratios[name] = theirs / mine
    return [row]


def weave(quick: bool) -> list[Row]:
    works = "fit", "predict 1 row", f"predict {MANY_ROWS:,} rows"
    rows = [Row(f"Weave: {work}", "LightGBM per label", 2) for work in works]
    rows[2].note = f"Both sides are timed on {TIMED_ROWS:,} of them."
    for name in ("emotions", "medical"):
        X, Y, new, _ = folds(name)[0]
        Weave().fit(X, Y).predict(new)
    for name in inputs[:1] if quick else inputs:
        X, Y, new, truth = folds(name)[0]
        many = new[np.arange(TIMED_ROWS) % len(truth)]
        seconds, quality = [], []
        for model in (Weave(), per_label_lightgbm()):
            steps = (
                partial(model.fit, X, Y),
                *(partial(model.predict_proba, part) for part in (new[:1], many)),
            )
            seconds.append([cpu_seconds(step, 0.1)[0] for step in steps])
            quality.append(precision(truth, model.predict_proba(new)))
        for row, mine, theirs in zip(rows, *seconds, strict=True):
            row.ratios[name], row.quality[name] = theirs / mine, tuple(quality)
    return rows


BENCHMARKS = {"lemll": lemll, "selection": selection, "weave": weave}
