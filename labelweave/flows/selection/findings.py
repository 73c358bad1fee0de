"""From held-out predictions to the findings of an evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, dense
from labelweave.core.base import Prediction
from labelweave.core.metrics import METRICS, TOP_K_METRICS
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.explanations import top_features
from labelweave.data.features.typed import Features
from labelweave.data.model import Model
from labelweave.data.ruled import own_estimator
from labelweave.data.safeguards.recognition import RowsToFind, find_rows
from labelweave.flows.inputs.reading import tell
from labelweave.flows.selection.cross_validation import Scored, label_weights
from labelweave.report import analysis
from labelweave.report.findings import Findings, Suspect, TopFeatures, labels_listed
from labelweave.report.intervals import Metrics, fold_intervals, frequency_baseline, mean_over, row_intervals

_MOST_ROWS_FOR_TOP_FEATURES = 5000
_FORMATS_OF_LINES = ("csv", "tsv", "jsonl", "arff", "libsvm", "fasttext")
_EXCERPT_CHARACTERS, _EXCERPT_VALUES = 240, 3


@dataclass(frozen=True)
class ModelFacts:
    method: str
    settings: dict[str, Any]
    probabilities: bool
    notes: list[str]
    top_features: TopFeatures
    training_counts: Array


@dataclass(frozen=True)
class FoldResult:
    """What is kept of one fit and test. Its model is not, since the models of all folds could fill memory."""

    record: dict[str, Any]
    baseline: Metrics
    rows: Array | None
    prediction: Prediction | None
    facts: ModelFacts | None

    @classmethod
    def of(
        cls, name: str, scored: Scored, test: Dataset, rows: Array | None, described: Dataset | None
    ) -> "FoldResult":
        """Keeps the prediction if given its `rows`, and describes the model if given rows to do so on."""
        summary = scored.model.summary
        record = {
            "name": name,
            "training_rows": summary["rows"],
            "test_rows": len(test),
            "metrics": {name: scored.metrics[name] for name in METRICS},
            "top_k": {name: scored.metrics[name] for name in TOP_K_METRICS},
        }
        if "tuning" in summary:
            record["tuning"] = summary["tuning"]
        known = np.maximum(summary.get("known_counts", summary["rows"]), 1)
        rates, weights = np.asarray(summary["label_counts"]) / known, label_weights(scored.model, test)
        baseline = frequency_baseline(rates, test.truth, weights, sparse.issparse(scored.prediction.scores))
        prediction = None if rows is None else scored.prediction
        return cls(
            record,
            baseline,
            rows,
            prediction,
            None if described is None else _facts(scored.model, described, test),
        )


def examine(
    dataset: Dataset,
    results: list[FoldResult],
    protocol: str,
    model: Model | None = None,
    training: Dataset | None = None,
) -> Findings:
    """`dataset` has the scored rows. Without folds, pass the one `model` and its `training` rows."""
    rows = np.concatenate([result.rows for result in results if result.rows is not None])
    prediction = Prediction.joined([result.prediction for result in results if result.prediction is not None])
    facts = next(result.facts for result in results if result.facts is not None)
    Y, records = dataset.truth[rows], [result.record for result in results]
    metrics = [record["metrics"] | record["top_k"] for record in records]
    if model is None:
        test_to_train = sum(r["test_rows"] for r in records) / sum(r["training_rows"] for r in records)
        intervals, warnings = fold_intervals(metrics, test_to_train), []
    else:
        intervals = row_intervals(
            Y, prediction.labels, prediction.scores, dataset.groups, label_weights(model, dataset)
        )
        warnings = [] if training is None else _leak_warnings(dataset, training)
    tell(warnings)
    if training is not None and model is not None and hasattr(model.estimator, "suspects_"):
        suspects, from_training = _suspects(training, _own_suspects(model, training)), True
    else:
        cells = [(rows[row], *rest) for row, *rest in analysis.suspect_cells(Y, prediction.scores)]
        suspects, from_training = _suspects(dataset, cells), model is None
    return Findings(
        data=dataset.name,
        method=facts.method,
        settings=facts.settings,
        protocol=protocol,
        rows_scored=len(rows),
        mean=mean_over(metrics),
        intervals=intervals,
        baseline=mean_over([result.baseline for result in results]),
        folds=records,
        labels=analysis.label_results(dataset.label_names, Y, prediction.labels),
        bands=analysis.frequency_bands(facts.training_counts, Y, prediction.labels),
        shortlist=analysis.shortlist(Y, prediction.scores),
        unseen_labels=list(dataset.unseen_labels),
        probabilities=facts.probabilities,
        calibration=analysis.calibration(Y, prediction.scores, facts.probabilities),
        review=analysis.review(Y, prediction),
        top_features=facts.top_features,
        suspects=suspects,
        suspects_are_training_rows=from_training,
        columns=dataset.describe_columns(),
        notes=[*warnings, *dataset.notes],
        model_notes=facts.notes,
    )


def _facts(model: Model, dataset: Dataset, test: Dataset) -> ModelFacts:
    sample = dataset.take(
        np.sort(stream(0, "top features").permutation(len(dataset))[:_MOST_ROWS_FOR_TOP_FEATURES])
    )
    with running() as runner:
        # The report lists the labels that are commonest among the test rows, which may differ a little.
        labels = np.argsort(-dataset.labels.counts(), kind="stable")[
            : 2 * labels_listed(len(test.label_names))
        ]
        arguments = model, sample.features, sample.labels.matrix, labels
        found = runner.submit("top features", top_features, *arguments, seconds=0.1)
        top = TopFeatures(*found.result())
    estimator = own_estimator(model.estimator)
    settings = {
        name: value if isinstance(value, (bool, int, float, str, type(None))) else str(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in ("n_jobs", "categorical_features")
    }
    notes = list(model.summary.get("notes", []))
    counts = model.training_counts(test.label_names)
    return ModelFacts(
        type(estimator).__name__, settings, hasattr(estimator, "predict_proba"), notes, top, counts
    )


def _leak_warnings(test: Dataset, training: Dataset) -> list[str]:
    leaks = {"repeat a training row": find_rows(RowsToFind.of(training), test) >= 0}
    if training.groups is not None and test.groups is not None:
        leaks["share a group with a training row"] = _shares_a_group(test, training)
    if training.times is not None and test.times is not None:
        leaks["are no later than the last training row"] = test.times <= training.times.max()
    return [
        f"{rows.sum():,} of the {len(test):,} test rows {what}, so these figures may flatter the model."
        for what, rows in leaks.items()
        if rows.any()
    ]


def _shares_a_group(test: Dataset, training: Dataset) -> Array:
    # Each file numbers its own groups, so they are compared by name.
    column = str(training.layout.options["group"])
    known = {name.strip().casefold() for name in training.column(column) if name} - {""}
    return np.array([bool(name) and name.strip().casefold() in known for name in test.column(column)])


def _own_suspects(model: Model, training: Dataset) -> list[Any]:
    cells = [(int(row), int(label), float(chance)) for row, label, chance in model.estimator.suspects_]
    cells.sort(key=lambda cell: -abs(float(training.truth[cell[:2]]) - cell[2]))
    return cells[: analysis.MOST_SUSPECTS]


def _suspects(dataset: Dataset, cells: list[Any]) -> list[Suspect]:
    names = dataset.label_names
    place = "line" if dataset.layout.style.get("format") in _FORMATS_OF_LINES else "row"
    return [
        Suspect(
            row=f"{place} {dataset.row_numbers[row]}" if dataset.ids is None else str(dataset.ids[row]),
            excerpt=_excerpt(dataset.features.take([row])),
            given=[names[given] for given in dataset.labels.matrix[[row]].indices],
            label=names[label],
            score=score,
        )
        for row, label, score in cells
    ]


def _excerpt(row: Features) -> str:
    """A row's text or, if it has none, its first few values."""
    text = " · ".join(filter(None, (texts[0] for texts in row.texts.values())))
    if not text:
        values = dense(row.values)[0]
        shown = np.flatnonzero(np.nan_to_num(values))[:_EXCERPT_VALUES]
        text = ", ".join(f"{row.names[at]} = {_cell_text(row, at, values[at])}" for at in shown)
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…"


def _cell_text(row: Features, column: int, value: float) -> str:
    if column in row.levels:
        return row.levels[column][int(value)]
    return (
        str(np.datetime64(int(value), "s").astype("M8[D]")) if row.kinds[column] == "date" else f"{value:g}"
    )
