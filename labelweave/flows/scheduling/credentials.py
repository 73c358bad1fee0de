"""The credentials in a schedule's arguments, which stay on this machine and out of Prefect."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from labelweave.tasks.processes.home import private_file, private_folder
from labelweave.tasks.redaction import without_credentials


def withhold_credentials(schedule: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """Moves any credentials to a private file, and returns the parameters without them."""
    shown = without_credentials(parameters)
    withheld = {name: value for name, value in parameters.items() if value != shown[name]}
    forget_credentials(schedule)
    if withheld:
        with private_file(_file(schedule)) as file:
            file.write(json.dumps(withheld).encode())
    return shown


def restore_credentials(schedule: str | None, parameters: dict[str, Any]) -> dict[str, Any]:
    """Puts the credentials back into a run's parameters, except those that were changed in the UI."""
    if schedule is None or not _file(schedule).exists():
        return parameters
    withheld = json.loads(_file(schedule).read_bytes())
    return parameters | {n: v for n, v in withheld.items() if _stands_for(parameters.get(n), v)}


def _stands_for(shown: Any, whole: Any) -> bool:
    """Whether `shown` is `whole` with its secrets masked, by this version or by one that masked more."""
    pattern = ".*".join(map(re.escape, json.dumps(shown).split("***")))
    return without_credentials(whole) == shown or re.fullmatch(pattern, json.dumps(whole)) is not None


def forget_credentials(schedule: str) -> None:
    _file(schedule).unlink(missing_ok=True)


def _file(schedule: str) -> Path:
    return private_folder("schedules") / f"{quote(schedule, safe='')}.json"
