"""What a saved model can say about itself: its training, its settings and how good it is."""

import zipfile
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from labelweave.data.io.files import display_name, local_path
from labelweave.data.model import Model
from labelweave.data.schema.names import counted, listing

LABEL_FIGURES = ("precision", "recall", "f1", "support")
_WEAK_F1 = 0.5
# A label's figures mean little on fewer rows than this.
_FEWEST_ROWS = 10
_MOST_NAMED, _MOST_LISTED = 5, 100
_LONGEST_SETTING = 200


@dataclass(frozen=True)
class Quality:
    """Figures from held-out rows. `labels` has a list for each of `LABEL_FIGURES`, or is empty."""

    measured: str
    metrics: dict[str, float | None]
    labels: dict[str, list[Any]]


def is_model_file(location: str) -> bool:
    """Whether a path holds a model. A damaged or remote one is known by its name."""
    path = local_path(location)
    if path is not None and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "labelweave.json" in archive.namelist()
    return display_name(location).partition("?")[0].endswith((".model", ".model.previous"))


def held_out_quality(model: Model) -> Quality | None:
    """The model's out-of-fold figures, or those of a copy that was trained on a sample, if it has any."""
    summary = model.summary
    if "out_of_fold" in summary:
        return Quality(
            "On rows held out in training", summary["out_of_fold"], summary.get("label_quality", {})
        )
    for reference in summary.get("references", []):
        if found := reference.get("quality"):
            measured = (
                f"With a copy trained on {found['training_rows']:,} of the rows and tested on "
                f"{reference['rows']:,} others"
            )
            return Quality(measured, found["metrics"], found["labels"])
    return None


def quality_sentences(model: Model) -> list[str]:
    """How good the model is, in plain words."""
    quality = held_out_quality(model)
    if quality is None or quality.metrics.get("micro_f1") is None:
        return ["Its quality was not measured. Test it on other tagged rows with evaluate --model."]
    sentences = [
        f"{quality.measured}, micro F1 was {quality.metrics['micro_f1']:.2f} (1 is perfect), and "
        f"{quality.metrics['subset_accuracy']:.0%} of rows got exactly the right labels."
    ]
    if quality.labels:
        sentences += _label_sentences(_label_rows(model, quality))
    rare = sum(count < _FEWEST_ROWS for count in model.summary["label_counts"])
    if rare:
        sentences.append(
            f"{rare:,} of its {counted(len(model.label_names), 'label')} had fewer than {_FEWEST_ROWS} "
            "training rows, which is seldom enough to learn from."
        )
    return sentences


def _label_sentences(labels: list[dict[str, Any]]) -> list[str]:
    measured = [label for label in labels if label["support"]]
    if not measured:
        return []
    found = sum(label["recall"] * label["support"] for label in measured)
    sentences = [f"It found {found / sum(label['support'] for label in measured):.0%} of the true labels."]
    weak = [label for label in measured if label["support"] >= _FEWEST_ROWS and label["f1"] < _WEAK_F1]
    if weak:
        names = listing((label["label"] for label in sorted(weak, key=lambda one: one["f1"])), _MOST_NAMED)
        sentences.append(f"It is weak (F1 under {_WEAK_F1}) on {counted(len(weak), 'label')}: {names}.")
    return sentences


def _label_rows(model: Model, quality: Quality | None) -> list[dict[str, Any]]:
    figures = quality.labels if quality else {}
    return [
        {"label": name, "training_rows": model.summary["label_counts"][at]}
        | {part: figures[part][at] if figures else None for part in LABEL_FIGURES}
        for at, name in enumerate(model.label_names)
    ]


def model_facts(model: Model) -> dict[str, Any]:
    """Everything that `describe` knows of a model. What an older model did not record is None."""
    summary, quality = model.summary, held_out_quality(model)
    trained = summary.get("trained", {})
    return {
        "method": summary["method"],
        "trained_at": trained.get("at"),
        "trained_on": trained.get("on"),
        "rows": summary["rows"],
        "features": summary["features"],
        "columns": dict(zip(model.layout.names, model.layout.kinds, strict=True)),
        "options": model.layout.options,
        "settings": model.estimator.get_params(deep=False),
        "quality": quality and {"measured": quality.measured, **quality.metrics},
        "review_share": summary.get("review_share"),
        "labels": _label_rows(model, quality),
    }


def card_sections(model: Model) -> dict[str, list[str]]:
    """The lines that `describe` prints, under their headings."""
    facts = model_facts(model)
    training = [f"{counted(facts['rows'], 'row')}, {counted(len(model.label_names), 'label')}"]
    if facts["trained_at"]:
        training.append(f"on {facts['trained_on']!r}, at {facts['trained_at']}")
    settings = facts["settings"] | {name: value for name, value in facts["options"].items() if value}
    quality = quality_sentences(model)
    if facts["review_share"] is not None:
        quality.append(f"About {facts['review_share']:.0%} of rows will be marked for review.")
    return {
        "Trained": training,
        "Columns": model.layout.describe(),
        "Settings": [f"{name} = {shorten(str(value), _LONGEST_SETTING)}" for name, value in settings.items()],
        "Quality": quality,
        "Labels": _label_table(facts["labels"]),
    }


def _label_table(labels: list[dict[str, Any]]) -> list[str]:
    lines = [f"{'rows':>9} {'precision':>10} {'recall':>7} {'F1':>5}  label"]
    for label in sorted(labels, key=lambda one: -one["training_rows"])[:_MOST_LISTED]:
        precision, recall, f1 = (
            f"{label[part]:.2f}" if label["support"] else "-" for part in LABEL_FIGURES[:3]
        )
        lines.append(f"{label['training_rows']:>9,} {precision:>10} {recall:>7} {f1:>5}  {label['label']}")
    if len(labels) > _MOST_LISTED:
        lines.append(f"and {len(labels) - _MOST_LISTED:,} rarer ones, which --json lists")
    return lines
