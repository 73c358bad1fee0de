"""`scored.json`: which files have been predicted into a folder, and from which input folder each came.

An entry's key is also the start of its output's name. It is the file's own name, unless another
input folder has taken that. Entries from the first release name no folder.
"""

import hashlib
import shutil
from pathlib import PurePosixPath
from typing import Any

from labelweave.core.errors import UserError
from labelweave.data.io.files import atomic_path, display_name, exists, local_path, open_binary
from labelweave.flows.batch.inbox_files import InboxFile
from labelweave.flows.batch.locks import identity
from labelweave.flows.inputs.reading import log
from labelweave.report.files import inside, read_record, write_json

LEDGER = "scored.json"


class Ledger:
    """The record in `out`, as a run on `folder` uses it."""

    def __init__(self, out: str, folder: str) -> None:
        self.path = inside(out, LEDGER)
        self._out, self._folder = out, identity(folder)
        self._entries = read_record(self.path)
        self._has_claims = False

    def knows_folder(self) -> bool:
        return any(entry.get("folder", self._folder) == self._folder for entry in self._entries.values())

    def entry(self, key: str) -> dict[str, Any]:
        return self._entries.get(key, {})

    def record(self, key: str, entry: dict[str, Any]) -> None:
        self._entries[key] = {**entry, "folder": self._folder}
        write_json(self.path, self._entries)

    def keys_for(self, found: list[tuple[InboxFile, str]]) -> list[str]:
        """The key of each file, given with its state."""
        keys = [self._key_for(file, state) for file, state in found]
        if self._has_claims:
            write_json(self.path, self._entries)
        return keys

    def _key_for(self, file: InboxFile, state: str) -> str:
        mark = hashlib.sha256(self._folder.encode()).hexdigest()[:6]
        qualified = f"{file.name}.{PurePosixPath(self._folder).name}-{mark}"
        earlier = f"{file.name}.earlier"
        for key in (qualified, file.name, earlier):
            if self.entry(key).get("folder") == self._folder:
                return key
        if file.name not in self._entries:
            return file.name
        for key in (file.name, earlier):
            if self._is_unowned(key) and self._describes(key, file, state):
                return self._claim(key)
        if "folder" in self.entry(file.name):
            return qualified
        # The file has changed, or the entry is another folder's. Nothing tells which, so both are kept.
        self._copy(file.name, earlier)
        return self._claim(file.name)

    def _is_unowned(self, key: str) -> bool:
        """Whether the entry names no folder, or one that has since been moved."""
        if key not in self._entries:
            return False
        owner = self._entries[key].get("folder")
        return owner is None or ((path := local_path(owner)) is not None and not path.exists())

    def _describes(self, key: str, file: InboxFile, state: str) -> bool:
        entry = self._entries[key]
        try:
            return entry.get("state") == state or entry.get("digest") == file.digest
        except UserError:  # The file cannot be read, which predicting it will report.
            return False

    def _claim(self, key: str) -> str:
        self._entries[key]["folder"], self._has_claims = self._folder, True
        return key

    def _copy(self, key: str, new_key: str) -> None:
        entry = self._entries[key]
        if "out" not in entry:
            return
        ending = f".predictions{PurePosixPath(entry['out']).suffix}"
        output, copy = (inside(self._out, name + ending) for name in (key, new_key))
        self._entries[new_key] = {**entry, "out": display_name(copy)}
        if exists(output):
            with (
                atomic_path(copy, mode_of=output) as partial,
                open_binary(output) as source,
                partial.open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
            log.info("The earlier predictions for %s are kept as %s.", key, display_name(copy))
