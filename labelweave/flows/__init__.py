"""One short flow for each job."""

from importlib import import_module
from typing import Any

from labelweave.tasks.imports import collector_paused

# Loaded on first use: predicting should not pay for the imports of a comparison study.
_HOMES = {
    "train": "training",
    "predict": "prediction",
    "evaluate": "evaluation",
    "tune": "tuning",
    "compare": "comparison",
    "retrain": "retraining",
    "suggest": "suggestion",
    "audit": "auditing",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelweave.flows' has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(f"labelweave.flows.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
