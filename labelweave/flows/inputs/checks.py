"""Refusing a job's mistaken arguments before it starts, above all an output that would replace an input.

The `check_` function of a flow takes that flow's arguments.
"""

import re
from collections.abc import Iterable
from typing import Any

from labelweave.core.methods import make_estimator
from labelweave.data.dataset import check_source
from labelweave.data.io.files import MissingFile, check_output, display_name, local_path
from labelweave.data.io.patterns import expand
from labelweave.data.model_file import read_summary
from labelweave.data.options import DataOptions
from labelweave.flows.inputs.reading import paths_among
from labelweave.flows.inputs.validation import current_validation

# To see the start of such a file takes as long as to read it all, so only small ones are previewed.
_READ_WHOLE = re.compile(r"\.(xls[xmb]?|ods|json)(\.\w+)?$", re.IGNORECASE)
_SMALL_BYTES = 200_000


def check_training(data: Any, out: Any, method: Any, settings: Any, **arguments: Any) -> None:
    make_estimator("weave" if method is None else method, settings)
    check_outputs([out], [data])
    check_data([data], options_among(**arguments))


def check_data(sources: Iterable[Any], options: DataOptions) -> None:
    """Refuses labelled data that is missing or, in a preview, lacks the columns which the options name."""
    for source in sources:
        require_files(source)
        paths = paths_among(source)
        # Where files are joined, any one of them may lack the labels.
        if len(paths) == 1 and not options.corrections and _may_preview(path := paths[0]):
            check_source(path, options)


def check_outputs(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Refuses to write over the `inputs`, their corrections, or a file that names their labels."""
    options = options_among(**{"options": None, **current_validation().arguments})
    sources = [*inputs, *options.corrections]
    sources += expand(paths_among(*sources), may_match_nothing=True)
    protected = paths_among(*(path for source in sources for path in _with_label_files(source, options)))
    for out in paths_among(*outputs):
        check_output(out, *protected)


def _with_label_files(data: Any, options: DataOptions) -> list[Any]:
    """The data, and the files that name its labels or set their rules."""
    named = [name for name in options.labels if name.lower().endswith(".xml")]
    beside = [re.sub(r"(?i)\.arff(\.\w+)?$", ".xml", str(path)) for path in paths_among(data)]
    return [data, options.label_names, options.rules, *named, *beside]


def check_model_and_data(model: Any, data: Any) -> None:
    for path in filter(_may_preview, paths_among(model)):
        read_summary(path)
    require_files(model, data)


def require_files(*sources: Any) -> None:
    """Refuses a local file that is missing. A remote one is left to the job, to spare a request."""
    for source in expand([s for s in paths_among(*sources) if local_path(s)]):
        if (path := local_path(source)) and not path.exists():
            raise MissingFile(f"There is no file {display_name(source)}. Check its name and folder.")


def _may_preview(source: Any) -> bool:
    path = local_path(source)
    if path is None or not current_validation().previews:
        return False
    if path.is_file():
        return not _READ_WHOLE.search(path.name) or path.stat().st_size <= _SMALL_BYTES
    return path.is_dir()


def options_among(options: Any, **arguments: Any) -> DataOptions:
    named = {name: arguments.get(name) for name in ("labels", "id", "ignore", "group", "time", "corrections")}
    return DataOptions.of(options, **named)
