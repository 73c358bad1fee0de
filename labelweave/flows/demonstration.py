"""The `demo` flow: train, predict and evaluate on made-up tickets."""

from itertools import count
from pathlib import Path
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.io.files import atomic_path
from labelweave.data.made_up import made_up_tickets
from labelweave.flows.evaluation import evaluate
from labelweave.flows.job import job
from labelweave.flows.prediction import predict
from labelweave.flows.training import train

DEFAULT_FOLDER = "labelweave-demo"
TRAINING_ROWS, NEW_ROWS, EXAMPLES = 800, 300, 3
_FILES = {
    "tickets": "tickets.csv",
    "new": "new.csv",
    "model": "tickets.model",
    "predictions": "predictions.csv",
    "report": "report.html",
}


def _free_folder(out: str | Path | None, **_: Any) -> Path:
    """The folder for the demo's files: `out` if it is new or empty, or by default a new one."""
    if out is None:
        names = (DEFAULT_FOLDER if number == 1 else f"{DEFAULT_FOLDER}-{number}" for number in count(1))
        return next(folder for folder in map(Path, names) if not folder.exists())
    folder = Path(out).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{out} is already in use, and the demo overwrites nothing. Name a new folder.")
    return folder


@job(checkpoints=False, check=_free_folder)
def demo(out: str | Path | None = None, *, seed: int = 0) -> dict[str, Any]:
    """Make up support tickets, train a model on them, and predict and evaluate on new ones."""
    folder = _free_folder(out)
    files = {what: str(folder / name) for what, name in _FILES.items()}
    tickets = made_up_tickets(TRAINING_ROWS, seed)
    new = made_up_tickets(NEW_ROWS, seed, first_number=TRAINING_ROWS + 1)
    for frame, path in ((tickets, files["tickets"]), (new, files["new"])):
        with atomic_path(path) as temporary:
            frame.to_csv(temporary, index=False)

    model = train(files["tickets"], files["model"], labels="tags", seed=seed)
    predict(model, files["new"], files["predictions"], explain=True)
    measured = evaluate(files["new"], folder, model=model)

    examples = model.predict(new.head(EXAMPLES)).assign(text=new["text"])
    return {
        "files": files,
        "test_rows": measured["rows_scored"],
        "mean": measured["mean"],
        "baseline": measured["baseline"],
        "examples": examples[["text", "labels", "review"]].to_dict("records"),
    }
