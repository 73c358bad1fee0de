"""What to try for each method. A space maps the name of a setting to its values."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any, TypeAlias

from labelweave.core.errors import UserError
from labelweave.core.methods import make_estimator

Space: TypeAlias = dict[str, list[Any]]
Candidate: TypeAlias = dict[str, Any]
MOST_CANDIDATES = 10_000


def _powers_of_two(first: int, last: int, step: int = 1) -> list[float]:
    return [2.0**power for power in range(first, last + 1, step)]


# The first value of a nested setting must be its default, since `get_params` may not list it.
_TREE: Space = {"estimator__confidence": [0.25, 0.05, 0.5], "estimator__min_leaf": [2, 5, 15]}

DEFAULT_SPACES: dict[str, Space] = {
    "Weave": {"defer": ["auto", 0.0, 1.0]},
    "IFTWLE": {"delta": ["auto", 0.0], "eta": ["auto", *_powers_of_two(-4, 6, 2)]},
    "LLSF": {"delta": ["auto", 0.0, 0.25, 4.0], "eta": ["auto", *_powers_of_two(-3, 7)]},
    "LEMLL": {"width": [0.25, 1.0, 4.0], "alpha": _powers_of_two(-4, 2, 2), "gamma": [0.0, 0.25]},
    "BinaryRelevance": _TREE,
    "LabelPowerset": _TREE,
    "ClassifierChain": _TREE,
    "ECC": _TREE,
    "COCOA": _TREE,
    "ECCRU": _TREE,
    "LDAMLIMB": {"n_topics": [2, 3, 5], "estimator__min_leaf": [2, 5]},
    "Resampled": {
        "sampler__share": [0.1, 0.25],
        "sampler__k": [5, 3],
        "estimator__estimator__min_leaf": [2, 5, 15],
    },
    "RAkEL": {"k": [2, 3, 5, 8], "estimator__min_leaf": [2, 5]},
    "CCkEL": {"k": [None, 2, 3, 5, "q/2"], "lambda1": [0.02, 0.2], "lambda2": [1.0, 4.0, 10.0, 50.0]},
    "MLkNN": {"k": [3, 5, 7, 10, 14, 20], "smoothing": [0.25, 1.0]},
    "LIFT": {"ratio": [0.1, 0.2, 0.3], "C": ["scale", 1.0]},
    "MLTSVM": {"regularization": _powers_of_two(-5, 1, 2), "c": _powers_of_two(-5, 1, 2)},
    "GLOCAL": {"rank": [None, 5, 20], "regularization": _powers_of_two(-7, -1, 2)},
    "ACkEL": {"beta": [0.3, 0.7], "C": _powers_of_two(0, 6, 2)},
}

PAPER_SPACES: dict[str, Space] = {
    "IFTWLE": {"radius": [0.01, 0.1]},
    "LLSF": {"delta": _powers_of_two(-10, 10), "eta": _powers_of_two(-10, 10)},
    "LEMLL": {name: _powers_of_two(-6, 6, 2) for name in ("alpha", "beta", "gamma")},
    "CCkEL": {"lambda1": [step / 100 for step in range(1, 21)], "lambda2": list(range(1, 21))},
    "LIFT": {"ratio": [0.1, 0.2, 0.3, 0.4, 0.5]},
    "MLTSVM": {"kernel": ["rbf"], "gamma": _powers_of_two(-4, 4), "c": _powers_of_two(-6, 6)},
    # The paper's σ runs from 2⁻³ to 2¹¹, and gamma is 1 / 2σ².
    "ACkEL": {"gamma": _powers_of_two(-23, 5, 2), "beta": [0.1, 0.3, 0.5, 0.7, 0.9]},
}


def entry_for(estimator: Any, table: Mapping[str, Any]) -> Any:
    """The entry of `table` for the estimator's class or its nearest labelweave base class, or None."""
    ours = [kind.__name__ for kind in type(estimator).__mro__ if kind.__module__.startswith("labelweave.")]
    return next((table[name] for name in ours if name in table), None)


def space_for(estimator: Any, space: str | Mapping[str, Any], fixed: Collection[str] = ()) -> Space:
    """Checks a user's grid, or looks up the "default" or "paper" one, which may be empty.

    The settings named in `fixed` are left out of a named space.
    """
    if isinstance(space, Mapping):
        return _checked(estimator, space, fixed)
    if space not in ("default", "paper"):
        raise UserError(f"A search space is 'default', 'paper' or a table of values to try, not {space!r}.")
    named = entry_for(estimator, DEFAULT_SPACES if space == "default" else PAPER_SPACES) or {}
    free = {name: v for name, v in named.items() if name not in fixed and _takes(estimator, name, v[0])}
    if space == "paper":
        return free
    # The current settings are the first candidate, so only better ones replace them.
    current = estimator.get_params()
    return {name: list(dict.fromkeys([current.get(name, v[0]), *v])) for name, v in free.items()}


def candidates_of(space: Space) -> list[Candidate]:
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def resolved(candidate: Candidate, n_labels: int) -> Candidate:
    """`candidate`, with each value such as "q/3" (a share of the labels) turned into a whole number."""
    return {name: _resolved(value, n_labels) for name, value in candidate.items()}


def _resolved(value: Any, n_labels: int) -> Any:
    share = re.fullmatch(r"q/([1-9]\d*)", value) if isinstance(value, str) else None
    return max(1, n_labels // int(share[1])) if share else value


def _takes(estimator: Any, name: str, value: Any) -> bool:
    """Whether the estimator accepts this setting. A user's own base classifier lacks those of `C45`."""
    try:
        make_estimator(estimator, {name: value})
    except UserError:
        return False
    return True


def _checked(estimator: Any, given: Mapping[str, Any], fixed: Collection[str]) -> Space:
    space = {name: _as_list(values) for name, values in given.items()}
    count = math.prod(map(len, space.values()))
    if count > MOST_CANDIDATES:
        raise UserError(f"The grid has {count:,} points, and the limit is {MOST_CANDIDATES:,}. Thin it out.")
    for name, values in space.items():
        if name in fixed:
            raise UserError(f"{name} is both set and in the grid. Leave it out of one of them.")
        if not values:
            raise UserError(f"The grid has no values for {name}.")
        # A nested setting may belong to a part that the grid itself supplies.
        parts = {part: space[part][0] for part in space if name.startswith(f"{part}__") and space[part]}
        for value in values:
            make_estimator(estimator, {**parts, name: _resolved(value, 1)})
    return space


def _as_list(values: Any) -> list[Any]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    single = isinstance(values, (str, Mapping)) or not isinstance(values, Iterable)
    return [values] if single else list(values)
