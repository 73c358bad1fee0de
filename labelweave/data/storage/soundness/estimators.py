"""The check of each method, for d features and q labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labelweave.core.stored import stored_name
from labelweave.data.storage.soundness import cascades, ensembles
from labelweave.data.storage.soundness.arrays import indices, label_rows, numbers, require, within


def check_estimator(model: Any) -> None:
    """Checks a fitted estimator of ours. One inside it is only checked to have the right size."""
    name = stored_name(type(model))
    if name == "C45":
        ensembles.check_tree(model)
    elif name in CHECKS:
        indices(model, "constant_", 2, model.n_labels_, start=-1)
        CHECKS[name](model, model.n_features_in_, model.n_labels_)
        if getattr(model, "ties_", None) is not None:
            for end in ("lowest", "highest"):
                numbers(model.ties_, end, *numbers(model.ties_, "levels", None))


def check_size(model: Any, d: int, q: int) -> None:
    """If this is one of our estimators, it must have been fitted on d features and q labels."""
    if stored_name(type(model)) in CHECKS:
        require((model.n_features_in_, model.n_labels_) == (d, q), model, "size")


def _linear(model: Any, d: int, q: int) -> None:
    numbers(model, "coef_", q, d)
    numbers(model, "intercept_", q)


def _lemll(model: Any, d: int, q: int) -> None:
    if model.centre_ is not None:
        numbers(model, "centre_", d)
    numbers(model, "weights_", d if model.basis_ is None else numbers(model, "basis_", None, d)[0], q)
    numbers(model, "intercept_", q)


def _iftwle(model: Any, d: int, q: int) -> None:
    check_size(model.base_, d, q)
    check_size(model.expert_, d, q)
    if model.reference != "batch":
        cascades.check_profiles(model.profiles_, d, q)
        numbers(model, "mean_count_")


def _weave(model: Any, d: int, q: int) -> None:
    width = cascades.check_views(model.scaling_, d)
    if stored_name(type(model.first_stage_)) == "weave.first_stage":
        check_size(model.first_stage_.model, width, q)
    cascades.check_weave_stages(model, width, q)


def _placement(placement: Any, d: int) -> None:
    numbers(placement, "unit")
    if placement.origin is not None:
        numbers(placement, "origin", d)


def _mlknn(model: Any, d: int, q: int) -> None:
    _placement(model.placement_, d)
    n, _ = numbers(model, "rows_", label_rows(model, "labels_", q), d)
    require(0 < numbers(model, "posterior_", None, q)[0] <= n, model, "posterior_")


def _lift(model: Any, d: int, q: int) -> None:
    _placement(model.placement_, d)
    labels = [label for label in model.models_ if label is not None]
    require(len(labels) == (model.constant_ < 0).sum(), model, "constant_")
    for label in labels:
        numbers(label, "weights", numbers(label, "centres", None, d)[0])
        numbers(label, "intercept")


def _mltsvm(model: Any, d: int, q: int) -> None:
    _placement(model.placement_, d)
    _linear(model, d if model.rows_ is None else numbers(model, "rows_", None, d)[0], q)
    numbers(model, "norms_", q)


def _ackel(model: Any, d: int, q: int) -> None:
    _placement(model.placement_, d)
    for labelset, classes in zip(model.labelsets_, model.combinations_, strict=True):
        require(within(np.array(labelset), q), model, "labelsets_")
        require(within(classes, 2) and classes.shape[1:] == (len(labelset),), model, "combinations_")
    n_classes = sum(map(len, model.combinations_))
    numbers(model, "coefficients_", n_classes, numbers(model, "support_", None, d)[0])
    numbers(model, "intercepts_", n_classes)
    numbers(model, "threshold_")


CHECKS: dict[str | None, Callable[[Any, int, int], None]] = {
    "Weave": _weave,
    "IFTWLE": _iftwle,
    "LLSF": _linear,
    "LEMLL": _lemll,
    "BinaryRelevance": ensembles.check_binary_relevance,
    "LabelPowerset": ensembles.check_labelsets,
    "RAkEL": ensembles.check_labelsets,
    "CCkEL": ensembles.check_compensated_labelsets,
    "ClassifierChain": ensembles.check_chains,
    "ECC": ensembles.check_chains,
    "COCOA": ensembles.check_couples,
    "ECCRU": ensembles.check_balanced_chains,
    "LDAMLIMB": ensembles.check_topics,
    "MLkNN": _mlknn,
    "LIFT": _lift,
    "MLTSVM": _mltsvm,
    "GLOCAL": _linear,
    "ACkEL": _ackel,
    "Resampled": lambda model, d, q: check_size(model.estimator_, d, q),
}
