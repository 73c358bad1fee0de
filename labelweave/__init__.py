"""Multi-label classification, from a file of your own to scheduled predictions."""

from importlib import import_module
from typing import Any

from labelweave.core.methods import HOMES

__version__ = "0.1.0"

# Names load on first use, so that the command line starts at once.
_HOMES = {
    **HOMES,
    "Tagger": "labelweave.tagger",
    "UserError": "labelweave.core.errors",
    "read_dataset": "labelweave.data.dataset",
    "load_model": "labelweave.data.model_file",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelweave' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
