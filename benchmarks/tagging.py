"""Measures `suggest` against random rows, and `audit` against cleanlab.

LABELWEAVE_DATA=FOLDER python -m benchmarks.tagging suggest|audit [--data A,B] [--seeds 3] [--rows N]
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from benchmarks import harness, text_data
from labelweave import flows
from labelweave.core.tagging.mistakes import LEAST_SUSPICION

TEXTS = ("banking", "cooking", "goemotions", "reuters")
SLIPS = ("other row", "exchanged", "added", "left out")
_ROUNDS, _ROUND_ROWS, _TEST_ROWS, _FIRST = 3, 100, 1000, 100


def load(name: str, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, int]:
    """Features, labels and label names of sampled training rows, then test rows; and where those start."""
    if name in TEXTS:
        data = text_data.load(name).sample(rows, seed)
        test = np.random.default_rng(0).permutation(len(data.test))[:_TEST_ROWS]
        frame = pd.DataFrame({"text": np.concatenate([data.train, data.test[test]])})
        return frame, np.vstack([data.Y, data.test_Y[test]]), np.array(data.names), len(data.Y)
    X, Y = harness.load(name)
    order = np.random.default_rng(seed).permutation(len(Y))[: rows + _TEST_ROWS]
    frame = pd.DataFrame(X[order] if isinstance(X, np.ndarray) else X[order].toarray()).add_prefix("x")
    names = np.array([f"t{label}" for label in range(Y.shape[1])])
    return frame, Y[order], names, min(rows, len(Y) * 2 // 3)


def with_tags(features: pd.DataFrame, Y: np.ndarray, names: np.ndarray) -> pd.DataFrame:
    tags = [names[row > 0].tolist() for row in Y]
    return features.assign(id=[f"r{row}" for row in range(len(Y))], tags=tags)


def rows_of(sheet: pd.DataFrame) -> list[int]:
    return [int(name[1:]) for name in sheet["id"]]


def measure_suggest(name: str, seed: int, rows: int, encoder: str) -> Iterator[dict]:
    """Micro F1 of Weave after three rounds from no tags, and after as many or more random rows."""
    features, Y, names, n = load(name, rows, seed)
    table = with_tags(features, Y, names)
    pool, chosen = table[:n], []
    reading = {"labels": "tags", "id": "id", "seed": seed, "direct": True}
    for _ in range(_ROUNDS):
        partly = pool.assign(tags=pool["tags"].where(pool.index.isin(chosen), None))
        chosen += rows_of(flows.suggest(partly, rows=_ROUND_ROWS, encoder=encoder, **reading))

    def micro_f1(training: list[int]) -> float:
        model = flows.train(pool.iloc[training], settings={"encoder": encoder}, **reading)
        pairs = zip(model.predict(features[n:])["labels"], table["tags"][n:], strict=True)
        counts = np.sum([(len({*given} & {*true}), len(given) + len(true)) for given, true in pairs], axis=0)
        return 2 * counts[0] / counts[1]

    random = np.random.default_rng([seed, 1]).permutation(n).tolist()
    arms = {"300 random": random[:300], "500 random": random[:500], "300 suggested": chosen}
    yield {"data": name} | {arm: micro_f1(training) for arm, training in arms.items()}


def corrupt(Y: np.ndarray, slip: str, rng: np.random.Generator) -> np.ndarray:
    """A fifth of the rows get this slip, or all that can. Wrong labels are drawn by their frequency."""
    wrong, rates = Y.copy(), Y.mean(axis=0)
    able = np.flatnonzero(Y.sum(axis=1) >= {"left out": 2, "exchanged": 1}.get(slip, 0))
    for row in rng.permutation(able)[: len(Y) // 5]:
        if slip == "other row":
            wrong[row] = Y[rng.choice(np.flatnonzero((Y[row] != Y).any(axis=1)))]
        if slip in ("exchanged", "left out"):
            wrong[row, rng.choice(np.flatnonzero(Y[row]))] = 0
        if slip in ("exchanged", "added"):
            chances = rates * (Y[row] == 0)
            wrong[row, rng.choice(len(rates), p=chances / chances.sum())] = 1
    return wrong


def cleanlab_ranking(features: pd.DataFrame, Y: np.ndarray, seed: int) -> np.ndarray:
    """Worst first, by cleanlab's label quality over five folds of logistic regression."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores

    Y = Y[:, Y.any(axis=0)]
    if "text" in features:
        X, C = (
            TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2).fit_transform(features["text"]),
            10,
        )
    else:
        X, C = (features / features.abs().max().clip(lower=1e-9)).to_numpy(), 1
    chances = np.zeros(Y.shape)
    for train, test in KFold(5, shuffle=True, random_state=seed).split(Y):
        for label in np.flatnonzero(np.ptp(Y[train], axis=0)):
            model = LogisticRegression(C=C, solver="liblinear").fit(X[train], Y[train, label])
            chances[test, label] = model.predict_proba(X[test])[:, 1]
    return np.argsort(get_label_quality_scores([np.flatnonzero(row).tolist() for row in Y], chances))


def measure_audit(name: str, seed: int, rows: int, encoder: str) -> Iterator[dict]:
    """Corrupted rows among the first hundred listed, and how many of those get their true labels back."""
    features, Y, names, _ = load(name, rows, seed)
    features, Y = features[:rows], Y[:rows]
    for slip in SLIPS:
        given = corrupt(Y, slip, np.random.default_rng([seed, 2]))
        is_wrong, table = (given != Y).any(axis=1), with_tags(features, given, names)
        sheet = flows.audit(
            table, labels="tags", id="id", rows=len(Y), encoder=encoder, seed=seed, direct=True
        )
        first = rows_of(sheet)[:_FIRST]
        proposals = zip(first, sheet["suggested"], strict=False)
        yield {
            "data": name,
            "slip": slip,
            "corrupted": is_wrong.sum(),
            "listed": (sheet["doubt"] >= LEAST_SUSPICION).sum(),
            "audit": is_wrong[first].sum(),
            "put right": sum({*proposed} == {*names[Y[row] > 0]} for row, proposed in proposals),
            "cleanlab": is_wrong[cleanlab_ranking(features, given, seed)[:_FIRST]].sum(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["suggest", "audit"])
    parser.add_argument("--data", default=",".join(TEXTS), help="These, or the names of ARFF files.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--rows", type=int, default=2000, help="The size of the pool, or of the audited data."
    )
    parser.add_argument("--encoder", default="auto")
    asked = parser.parse_args()
    measure = {"suggest": measure_suggest, "audit": measure_audit}[asked.command]
    results = []
    for seed in range(asked.seeds):
        for name in asked.data.split(","):
            for result in measure(name, seed, asked.rows, asked.encoder):
                print(f"seed {seed}:", *(f"{key} {value}," for key, value in result.items()), flush=True)
                results.append(result)
    table = pd.DataFrame(results)
    means = table.groupby([key for key in ("data", "slip") if key in table]).mean()
    print(means.round(3).to_string(), means.mean().round(3).to_string(), sep="\n\nMean\n")


if __name__ == "__main__":
    main()
