"""The model file: a zip of JSON and plain arrays. Opening it runs no code from it."""

import json
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np

from labelweave import __version__
from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.data.io import limits
from labelweave.data.io.files import Location, atomic_path, display_name, downloaded, open_binary
from labelweave.data.model import Model
from labelweave.data.storage.foreign import dump_foreign, load_foreign
from labelweave.data.storage.migrations import FORMAT, migrate, migrate_foreign
from labelweave.data.storage.packing import Packer, UnknownClass, Unpacker
from labelweave.data.storage.soundness.model import check_model

_ABOUT, _OBJECTS, _ARRAYS, _FOREIGN = "labelweave.json", "model.json", "arrays.bin", "estimator.skops"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, TypeError, LookupError, AttributeError,
    RuntimeError, OverflowError,
)  # fmt: skip


def save_model(model: Model, path: Location) -> None:
    """Writes the model to a path or URL. A file that is already there stays until the new one is whole."""
    packer = Packer()
    objects = packer.pack(model)
    about = {"format": FORMAT, "written_by": __version__, "summary": packer.pack(model.summary)}
    members = {
        _OBJECTS: [json.dumps(objects, separators=(",", ":")).encode()],
        _ARRAYS: packer.chunks,
    }
    if packer.foreign:
        members[_FOREIGN] = [dump_foreign(packer.foreign)]
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, chunks in members.items():
            _write_member(archive, name, chunks)
        about["checksums"] = _checksums(archive)
        _write_member(archive, _ABOUT, [json.dumps(about, indent=1).encode()])


def load_model(path: Location, trust: str | Collection[str] = ()) -> Model:
    """Opens a model file.

    Parameters
    ----------
    path : path or URL
    trust : type names, such as "lightgbm.sklearn.LGBMClassifier"
        Only for a model with an `estimator=` of your own: the types in it that skops does not know to be
        safe. Name them only if you trust whoever made the file.
    """
    name, trusted = display_name(path), [trust] if isinstance(trust, str) else list(trust)
    with _open_archive(path) as archive:
        about = _read_about(archive, name)
        if about["format"] > 1 and about["checksums"] != _checksums(archive):
            raise ValueError("it was changed after it was written")
        objects = migrate(json.loads(archive.read(_OBJECTS)), about["format"])
        foreign = cache(lambda: migrate_foreign(_read_foreign(archive, trusted, name), about["format"]))
        model = Unpacker(_read_arrays(archive), foreign).unpack(objects)
        check_model(model)
        return model


def read_summary(path: Location) -> dict[str, Any]:
    """The `summary` of a saved model, without loading the model."""
    with _open_archive(path) as archive:
        summary = _read_about(archive, display_name(path))["summary"]
        return Unpacker(np.empty(0, np.uint8), list).unpack(summary)


def _write_member(archive: zipfile.ZipFile, name: str, chunks: list[Any]) -> None:
    with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
        member.writelines(chunks)


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """Each member's CRC. The file keeps a second copy, since a zip tool renews these after an edit."""
    return {member.filename: member.CRC for member in archive.infolist() if member.filename != _ABOUT}


@contextmanager
def _open_archive(path: Location) -> Iterator[zipfile.ZipFile]:
    name = display_name(path)
    with downloaded(path) as location, open_binary(location) as stream:
        if stream.read(2) != b"PK":
            raise UserError(f"{name} is not a labelweave model. `labelweave train` makes one.")
        try:
            with zipfile.ZipFile(stream) as archive:
                _check_size(archive, name)
                yield archive
        except UserError:
            raise
        except UnknownClass as error:
            raise UserError(
                f"{name} uses {error}, which this labelweave lacks. Upgrade labelweave."
            ) from error
        except _DAMAGE as error:
            raise UserError(
                f"{name} is damaged or cut short ({error}). Restore it, or train again."
            ) from error


def _check_size(archive: zipfile.ZipFile, name: str) -> None:
    size = sum(member.file_size for member in archive.infolist())
    packed = sum(member.compress_size for member in archive.infolist())
    if size > limits.MODEL_BYTES or limits.unpacks_too_far(packed, size):
        raise UserError(
            f"{name} unpacks to {size / limits.GIGABYTE:,.1f} GB. The limits for a model are "
            f"{limits.MODEL_BYTES >> 30} GB, and {limits.UNPACKED_RATIO} times the size of its file."
        )
    require_memory(size, f"Loading {name}", "Use a larger machine.")


def _read_about(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    if _ABOUT not in archive.namelist():
        raise UserError(f"{name} is not a labelweave model, or it is damaged. `labelweave train` makes one.")
    about = json.loads(archive.read(_ABOUT))
    if about["format"] > FORMAT:
        raise UserError(
            f"{name} is in model format {about['format']}, from a newer labelweave. This is labelweave "
            f"{__version__}, which reads up to format {FORMAT}. Upgrade labelweave."
        )
    return about


def _read_arrays(archive: zipfile.ZipFile) -> np.ndarray:
    """Reads the array bytes in pieces, so that a large model is not in memory twice."""
    content = np.empty(archive.getinfo(_ARRAYS).file_size, np.uint8)
    with archive.open(_ARRAYS) as member:
        for start in range(0, len(content), limits.MEGABYTE):
            content[start : start + limits.MEGABYTE] = np.frombuffer(member.read(limits.MEGABYTE), np.uint8)
    return content


def _read_foreign(archive: zipfile.ZipFile, trusted: list[str], name: str) -> list[Any]:
    content = archive.read(_FOREIGN)
    with zipfile.ZipFile(BytesIO(content)) as inner:
        _check_size(inner, name)
    return load_foreign(content, trusted, name)
