"""From the setting `encoder` to an `Encoder`: the default one, a model on the hub, or a folder."""

import hashlib
import logging
import os
import re
import time
from functools import lru_cache
from pathlib import Path
from threading import Lock

from labelweave.core.encoders.encoder import Encoder
from labelweave.core.errors import UserError

DEFAULT = "Xenova/all-MiniLM-L6-v2"
_GRAPHS, _TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_CHECKSUMS = {
    _GRAPHS[0]: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    _TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SHA256 = re.compile("[0-9a-f]{64}")
_SECONDS_TO_ANSWER = 5
# For so long a hub that gave no answer is not asked again, so that each fold does not wait for it.
_SECONDS_BETWEEN_TRIES = 300

log = logging.getLogger("labelweave")
_finding = Lock()
_failures: dict[str, tuple[float, "EncoderUnavailable"]] = {}


class EncoderUnavailable(UserError):
    """The encoder's files cannot be had, or are not those of a working encoder."""


def encoder_name(setting: str | os.PathLike[str] | Encoder | None) -> str | None:
    """The model's name or folder that a setting stands for, or None for no encoder."""
    if isinstance(setting, Encoder):
        return setting.name
    name = "none" if setting is None else os.fspath(setting).strip()
    if name.lower() == "auto":
        name = os.environ.get("LABELWEAVE_ENCODER", "").strip() or "auto"
    return {"auto": DEFAULT, "none": None}.get(name.lower(), name)


def find_encoder(source: str, name: str) -> Encoder:
    """The encoder in the folder `name`, or else the one of that name on the hub, which is downloaded once."""
    with _finding:
        folder = Path(name).expanduser()
        if folder.is_dir():
            files = _files_in(folder)
        elif _HUB_NAME.fullmatch(name):
            files = _files_from_hub(name)
        else:
            raise EncoderUnavailable(f"The encoder {name!r} is neither a folder nor a name like {DEFAULT}.")
        return _read(source, name, *files, tuple(file.stat().st_mtime_ns for file in files))


def _files_in(folder: Path) -> tuple[Path, Path]:
    graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
    if graph is None or not (folder / _TOKENIZER).is_file():
        raise EncoderUnavailable(
            f"The encoder's folder {folder} needs {_TOKENIZER} and {' or '.join(_GRAPHS)}."
        )
    return graph, folder / _TOKENIZER


def _files_from_hub(name: str) -> tuple[Path, Path]:
    from huggingface_hub import try_to_load_from_cache

    # A mirror may have only the main branch. The checksums then show whether its files are the same.
    revisions = (_DEFAULT_REVISION, "main") if name == DEFAULT else ("main",)
    choices = [(revision, graph) for graph in _GRAPHS for revision in revisions]
    for revision, graph in choices:
        held = [try_to_load_from_cache(name, file, revision=revision) for file in (graph, _TOKENIZER)]
        if isinstance(held[0], str) and isinstance(held[1], str):
            return Path(held[0]), Path(held[1])
    if name in _failures and time.monotonic() < _failures[name][0]:
        raise _failures[name][1]
    try:
        return _download(name, choices)
    except EncoderUnavailable as error:
        _failures[name] = time.monotonic() + _SECONDS_BETWEEN_TRIES, error
        raise


def _download(name: str, choices: list[tuple[str, str]]) -> tuple[Path, Path]:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    token = False if name == DEFAULT else None
    for revision, graph in choices:
        try:
            # A download tries again for minutes, so one quick request first shows whether the hub answers.
            url = hf_hub_url(name, graph, revision=revision)
            size = get_hf_file_metadata(url, token=token, timeout=_SECONDS_TO_ANSWER).size or 0
            log.info("Downloading the text encoder %s (%.0f MB). This happens once.", name, size / 1e6)
            files = [
                hf_hub_download(name, file, revision=revision, token=token) for file in (graph, _TOKENIZER)
            ]
            return Path(files[0]), Path(files[1])
        except HfHubHTTPError:
            continue
        except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
            raise EncoderUnavailable(
                f"The encoder {name} could not be downloaded ({type(error).__name__})."
            ) from None
    raise EncoderUnavailable(f"The model hub gave no {_GRAPHS[0]} and {_TOKENIZER} for the encoder {name}.")


@lru_cache(maxsize=2)
def _read(source: str, name: str, graph: Path, tokenizer: Path, changed: tuple[int, ...]) -> Encoder:
    """`changed`, the files' times, only keeps an encoder that was replaced from being remembered."""
    try:
        contents = [_verified(name, graph, _GRAPHS[0]), _verified(name, tokenizer, _TOKENIZER)]
        return Encoder.of(source, name, *contents)
    except (ValueError, OSError) as error:
        raise EncoderUnavailable(f"The encoder {name} cannot be used: {error}.") from None


def _verified(name: str, file: Path, role: str) -> bytes:
    content = file.read_bytes()
    # The hub's client names a large file by the checksum that the hub gave for it.
    expected = _DEFAULT_CHECKSUMS[role] if name == DEFAULT else file.resolve().name
    if _SHA256.fullmatch(expected) and hashlib.sha256(content).hexdigest() != expected:
        raise ValueError(f"{file.resolve()} does not match its checksum. Delete it to download it again")
    return content
