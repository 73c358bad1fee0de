"""Where labelweave keeps its state, in files that only their owner can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_state_path

from labelweave.data.partial_files import replacing


def private_folder(*parts: str) -> Path:
    """A folder under `LABELWEAVE_HOME`, made if it is missing."""
    folder = Path(os.environ.get("LABELWEAVE_HOME") or user_state_path("labelweave")).expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for part in parts:
        folder /= part
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)  # This also fails if someone else made the folder.
    return folder


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which appears at `path` whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        temporary.chmod(0o600)
        yield file
