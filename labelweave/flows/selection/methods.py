"""The methods of a comparison: their names, their settings and their searches."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from labelweave.core.errors import UserError
from labelweave.core.methods import make_estimator, method_name
from labelweave.core.tuning.spaces import space_for
from labelweave.flows.selection.search import Tuning


@dataclass(frozen=True)
class ComparedMethod:
    """An unfitted estimator, and the search to nest in each fold, if any."""

    estimator: Any
    tuning: Tuning | None = None

    @classmethod
    def of(
        cls, method: Any, settings: Mapping[str, Any], tuning: Tuning | None, seed: int
    ) -> "ComparedMethod":
        """From a name or an estimator. One with nothing to tune in the space of `tuning` gets no search."""
        estimator = make_estimator(method, settings, seed)
        space = space_for(estimator, tuning.space, settings) if tuning else {}
        return cls(estimator, replace(tuning, space=space) if tuning and space else None)


def methods_to_compare(
    methods: Any, settings: Mapping[str, Any] | None, tune: Any, seed: int
) -> dict[str, ComparedMethod]:
    """Each method by the name to show, from the arguments of `compare`."""
    estimators = {name: make_estimator(method, seed=seed) for name, method in _named(methods).items()}
    own_settings = _settings_by_method(settings or {}, estimators)
    tuning = Tuning.of(tune) if tune else None
    tunings = dict.fromkeys(estimators, tuning)
    if tuning and isinstance(tuning.space, Mapping):
        grids = _settings_by_method(tuning.space, estimators)
        tunings = {name: replace(tuning, space=grid or "default") for name, grid in grids.items()}
    return {
        name: ComparedMethod.of(estimators[name], own_settings[name], tunings[name], seed)
        for name in estimators
    }


def find_method(typed: str, names: Mapping[str, Any]) -> str:
    """The name that `typed` stands for: itself, or another spelling of the same method."""
    matches = [typed] if typed in names else [name for name in names if _spelling(name) == _spelling(typed)]
    if not matches:
        raise UserError(f"{typed!r} is not among the methods compared: {', '.join(names)}.")
    return matches[0]


def _named(methods: Any) -> dict[str, Any]:
    if isinstance(methods, str):
        methods = methods.replace(",", " ").split()
    if not methods:
        raise UserError("Name the methods to compare, such as --methods weave,cckel,mlknn.")
    if isinstance(methods, Mapping):
        return {str(name): method for name, method in methods.items()}
    short = [method.strip() if isinstance(method, str) else type(method).__name__ for method in methods]
    counts = Counter(map(_spelling, short))
    # Estimators of one class are told apart by their settings.
    names = [
        name if isinstance(method, str) or counts[_spelling(name)] == 1 else " ".join(repr(method).split())
        for name, method in zip(short, methods, strict=True)
    ]
    for name, count in Counter(map(_spelling, names)).items():
        if count > 1:
            raise UserError(f"The method {name} is listed {count} times. List it once.")
    return dict(zip(names, methods, strict=True))


def _settings_by_method(values: Mapping[str, Any], estimators: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Gives `METHOD.NAME` to that method, and a bare `NAME` to every method that has the setting."""
    shares: dict[str, dict[str, Any]] = {name: {} for name in estimators}
    for key in sorted(values, key=lambda key: "." in key):
        method, _, setting = key.rpartition(".")
        if method:
            takers = [find_method(method, estimators)]
        else:
            takers = [name for name, e in estimators.items() if setting.partition("__")[0] in e.get_params()]
        if not takers:
            raise UserError(
                f"None of the methods has a setting {setting!r}. The form is NAME or METHOD.NAME."
            )
        for name in takers:
            shares[name][setting] = values[key]
    return shares


def _spelling(name: str) -> str:
    with suppress(UserError):
        return method_name(name)
    return name
