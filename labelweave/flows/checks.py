"""Mistakes that are cheap to find, so that nobody waits for the engines only to hear of a typing error.

The `check_` function of a flow takes that flow's arguments.
"""

import re
from collections.abc import Iterable
from typing import Any

from labelweave.core.errors import UserError
from labelweave.core.methods import make_estimator
from labelweave.data.dataset import check_source
from labelweave.data.files import check_output, display_name, exists
from labelweave.data.model_file import read_summary
from labelweave.data.options import DataOptions
from labelweave.flows.reading import paths_among


def check_training(data: Any, out: Any, method: Any, settings: Any, **arguments: Any) -> None:
    make_estimator("weave" if method is None else method, settings)
    check_outputs([out], inputs_of(data, options_among(**arguments)))
    for path in paths_among(data):
        check_source(path, options_among(**arguments))


def check_outputs(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    for out in paths_among(*outputs):
        check_output(out, *paths_among(*inputs))


def inputs_of(data: Any, options: DataOptions) -> list[Any]:
    """The data, and the files that name its labels."""
    named = [name for name in options.labels if name.lower().endswith(".xml")]
    beside = [re.sub(r"(?i)\.arff(\.\w+)?$", ".xml", str(path)) for path in paths_among(data)]
    return [data, options.label_names, *named, *beside]


def check_model_and_data(model: Any, data: Any) -> None:
    for path in paths_among(model):
        read_summary(path)
    require_files(data)


def require_files(*sources: Any) -> None:
    for path in paths_among(*sources):
        if not exists(path):
            raise UserError(f"There is no file {display_name(path)}. Check its name and folder.")


def options_among(options: Any, **arguments: Any) -> DataOptions:
    named = {name: arguments.get(name) for name in ("labels", "id", "ignore", "group", "time")}
    return DataOptions.of(options, **named)
