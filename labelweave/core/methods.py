"""Where each public estimator lives, and the names by which the command line knows the methods."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from labelweave.core.errors import UserError

_MODULES = {
    "Weave": "weave.estimator",
    "IFTWLE": "cascade.iftwle",
    "LLSF": "linear.llsf",
    "LEMLL": "linear.lemll",
    "C45": "trees.c45",
    "BinaryRelevance": "ensembles.binary_relevance",
    "LabelPowerset": "ensembles.powerset",
    "RAkEL": "ensembles.rakel",
    "CCkEL": "ensembles.cckel",
    "ClassifierChain": "ensembles.chains",
    "ECC": "ensembles.chains",
    "COCOA": "ensembles.cocoa",
    "ECCRU": "ensembles.eccru",
    "LDAMLIMB": "ensembles.ldamlimb",
    "MLkNN": "baselines.mlknn",
    "LIFT": "baselines.lift",
    "MLTSVM": "baselines.mltsvm",
    "GLOCAL": "baselines.glocal",
    "ACkEL": "baselines.ackel",
    "MLROS": "sampling.mlros",
    "MLRUS": "sampling.mlrus",
    "MLSMOTE": "sampling.mlsmote",
    "Resampled": "sampling.resampled",
}
HOMES = {name: f"labelweave.core.{module}" for name, module in _MODULES.items()}

_NOT_METHODS = {"C45", "MLROS", "MLRUS", "MLSMOTE", "Resampled"}
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name.lower(): (name, {}) for name in _MODULES if name not in _NOT_METHODS},
    "rakeld": ("RAkEL", {"disjoint": True}),
    "ackeld": ("ACkEL", {"disjoint": True}),
    "eccru2": ("ECCRU", {"variant": 2}),
    "eccru3": ("ECCRU", {"variant": 3}),
    **{name: ("Resampled", {"sampler": name}) for name in ("mlros", "mlrus", "mlsmote")},
}
_SHORT_NAMES = {"br": "binaryrelevance", "lp": "labelpowerset", "cc": "classifierchain"}
_WANTS_ONE_LABEL = re.compile(
    "y should be a 1d array|multilabel-indicator|[Mm]ulti-?(label|output).* not supported"
)


def method_name(name: str) -> str:
    """The key in `METHODS` for a name as typed: case, hyphens and underscores do not matter."""
    key = name.strip().lower().replace("-", "").replace("_", "")
    key = _SHORT_NAMES.get(key, key)
    if key not in METHODS:
        raise UserError(f"There is no method {name!r}.{_hint(key, METHODS)}")
    return key


def make_estimator(method: Any, settings: Mapping[str, Any] | None = None, seed: int | None = 0) -> Any:
    """An unfitted estimator from a method's name, or a copy of the user's own, with `settings` applied."""
    from sklearn.base import clone

    if isinstance(method, str):
        name, presets = METHODS[method_name(method)]
        estimator = getattr(import_module(HOMES[name]), name)(**presets)
    else:
        estimator = clone(method)
    known = estimator.get_params()
    if "random_state" in known and (isinstance(method, str) or known["random_state"] is None):
        estimator.set_params(random_state=seed)
    for setting in settings or {}:
        if setting.partition("__")[0] not in known:
            raise UserError(f"{type(estimator).__name__} has no setting {setting!r}.{_hint(setting, known)}")
    try:
        estimator.set_params(**(settings or {}))
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        raise UserError(str(error)) from error
    return estimator


@contextmanager
def advice_for_single_label(estimator: Any) -> Iterator[None]:
    """Turns an estimator's refusal to fit a matrix of labels into a message that names the remedy.

    Its tags cannot tell beforehand, since many estimators that take such a matrix do not declare it.
    """
    try:
        yield
    except ValueError as error:
        if not _WANTS_ONE_LABEL.search(str(error)):
            raise
        name = type(estimator).__name__
        raise UserError(
            f"{name} learns a single label. To fit a copy of it for each label, "
            f"give method=labelweave.BinaryRelevance(estimator={name}(...))."
        ) from None


def _hint(typed: str, choices: Mapping[str, Any]) -> str:
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(typed, choices, n=1))
    return f"{guess} Choose from: {', '.join(sorted(choices))}."
