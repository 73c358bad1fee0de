"""What each part of Weave adds: `python -m benchmarks.ablation experts|selection|precision|text`."""

import argparse
import copy
from collections import Counter

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score

from benchmarks.harness import TEN, data_file, folds, print_table
from labelweave import Weave, read_dataset
from labelweave.core.metrics import row_ranking, score_all
from labelweave.core.runner import SerialRunner
from labelweave.data.model import fit_model

STEPS = {
    "first stage alone": {"defer": 0},
    "+ LEMLL": {"experts": ["lemll"], "defer": 1},
    "+ network": {"experts": ["lemll", "network"], "defer": 1},
    "+ forest": {"experts": ["lemll", "network", "forest"], "defer": 1},
    "+ logistic": {"experts": ["lemll", "network", "forest", "logistic"], "defer": 1},
    "+ CCkEL": {"experts": ["lemll", "network", "forest", "logistic", "cckel"], "defer": 1},
    "default": {},
}
GOEMOTIONS_ROWS = 43_410, 5_426, 5_427


def experts(names: list[str], n_folds: int) -> None:
    measured = {step: [] for step in STEPS}

    def rows():
        for name in names:
            splits, weights, deferred = folds(name)[:n_folds], Counter(), []
            for step, settings in STEPS.items():
                found = []
                for X, Y, new, truth in splits:
                    model = Weave(**settings).fit(X, Y)
                    prediction = model.predict_all(new)
                    metrics = score_all(truth, prediction.labels, prediction.scores)
                    found.append([metrics["average_precision"], metrics["ranking_loss"]])
                    if not settings:
                        weights.update(model.training_summary()["expert_weights"])
                        deferred.append(model.explain(new).deferred.mean())
                measured[step].append(np.mean(found, axis=0))
            shares = ", ".join(
                f"{k} {v / len(splits):.2f}" for k, v in weights.most_common() if v / len(splits) >= 0.05
            )
            yield [
                name,
                *(f"{values[-1][0]:.3f}" for values in measured.values()),
                f"{np.mean(deferred):.0%}",
                shares,
            ]
        yield ["mean", *(f"{np.mean(values, axis=0)[0]:.3f}" for values in measured.values()), "", ""]
        yield ["ranking loss", *(f"{gmean(np.array(v)[:, 1] + 1e-4):.4f}" for v in measured.values()), "", ""]

    print_table(["data", *STEPS, "deferred", "weights in the blend"], rows())


def selection(names: list[str], n_folds: int) -> None:
    """How well each rule finds the first stage's wrong rows, and the gain from deferring 30% by it."""

    def rules(X, Y, new, truth):
        model = Weave(defer=1).fit(X, Y)
        alone = copy.deepcopy(model)
        alone.policy_.selection.cutoff = np.inf
        cheap, full = alone.predict_proba(new), model.predict_proba(new)
        output = model.first_stage_.read(model.scaling_.transform(model._check(new)), SerialRunner())
        priorities = (
            model.explain(new).candidates.sum(axis=1),
            -np.abs(output.llsf_scores - 0.5).min(axis=1),
            model.policy_.selection.priority(output, cheap),
        )
        before, after = (row_ranking(truth, scores).average_precision for scores in (cheap, full))
        ranked = ~np.isnan(before)
        before, gains = before[ranked], (after - before)[ranked]
        ties = np.random.default_rng(0).random(len(before))
        first = [np.lexsort((ties, -priority[ranked]))[: int(0.3 * len(before))] for priority in priorities]
        areas = [roc_auc_score(before < 1, priority[ranked]) for priority in priorities]
        return [*areas, *(gains[rows].sum() / len(gains) for rows in first), gains.mean()]

    found = np.array(
        [np.nanmean([rules(*split) for split in folds(name)[:n_folds]], axis=0) for name in names]
    )
    means = np.nanmean(found, axis=0)
    print_table(
        ["rule", "finds misranked rows (ROC area)", "share of the experts' gain at 30% deferred"],
        [
            [rule, f"{means[i]:.3f}", f"{means[3 + i] / means[-1]:.0%}"]
            for i, rule in enumerate(("the paper's count of candidates", "LLSF's least margin", "Weave's"))
        ],
    )


def precision(names: list[str], n_folds: int, target: float = 0.95) -> None:
    def row(name):
        hits = tags = reached = 0
        promised, reviewed = [], []
        for X, Y, new, truth in folds(name)[:n_folds]:
            model = Weave(target_precision=target).fit(X, Y)
            prediction, summary = model.predict_all(new), model.training_summary()
            automatic = prediction.labels[~prediction.review]
            hits, tags = hits + (automatic * truth[~prediction.review]).sum(), tags + automatic.sum()
            reached += summary["target_reached"]
            promised.append(summary["review_share"])
            reviewed.append(prediction.review.mean())
        found = f"{hits / tags:.3f} ± {2 * np.sqrt(target * (1 - target) / tags):.3f}" if tags else "none"
        return [
            name,
            f"{reached} of {n_folds}",
            f"{np.mean(promised):.0%}",
            f"{np.mean(reviewed):.0%}",
            found,
        ]

    header = ["data", "folds that reach it", "review share foretold", "on test rows", "precision ± 2 errors"]
    print_table(header, map(row, names))


def text(names: list[str], n_folds: int) -> None:
    """GoEmotions from raw text, on its standard split. The development rows are not used."""
    dataset = read_dataset(data_file("goemotions.tsv.gz"), labels="2")
    train, _, test = map(dataset.take, np.split(np.arange(len(dataset)), np.cumsum(GOEMOTIONS_ROWS)[:-1]))
    model = fit_model(train, Weave(encoder="none"))
    prediction = model.predict_all(test)
    print(score_all(test.Y, prediction.labels, prediction.scores), model.summary["expert_weights"])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (experts, selection, precision, text)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*", default=TEN)
    parser.add_argument("--folds", type=int, default=5, help="use only the first few of the five")
    options = parser.parse_args()
    tables[options.table](options.names, options.folds)
