"""A file as a stream of text: unpacked, decoded, and kept within the limits."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import chardet
import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name, open_binary

COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zip")
SAMPLE_BYTES = 4 * limits.MEGABYTE
# Below this confidence, the text is too short or too mixed to tell one code page from another.
_LEAST_CONFIDENCE = 0.06


@contextmanager
def open_unpacked(location: Location) -> Iterator[IO[bytes]]:
    name = display_name(location)
    with open_binary(location) as packed:
        if not packed.seekable():
            raise UserError(f"{name} can be read only once, like a pipe. Save it as a file first.")
        with io.BufferedReader(_Unpacked(packed, name)) as stream:
            yield stream


@contextmanager
def open_text(
    location: Location, encoding: str | None = None, usual: str | None = None, newline: str | None = None
) -> Iterator[io.TextIOWrapper]:
    """The text of a file. `usual` is the encoding of earlier files from the same source."""
    name = display_name(location)
    encoding = encoding or _guess_encoding(location, usual)
    with open_unpacked(location) as stream:
        try:
            # This codec reads UTF-8 with or without a byte-order mark.
            codec = "utf_8_sig" if encoding.lower().replace("-", "_") in ("utf_8", "utf8") else encoding
            yield io.TextIOWrapper(stream, codec, newline=newline)
        except UnicodeError as error:
            raise UserError(
                f"{name} is not {encoding.replace('_', '-')} text throughout: see line "
                f"{_first_undecodable_line(location, codec)}. Correct that line or, if the whole file has "
                "another encoding, name it with --encoding, such as cp1252."
            ) from error


def share_read(stream: io.TextIOWrapper) -> float:
    """How far a stream from `open_text` is through its file, by the bytes as they are stored."""
    return stream.buffer.raw.share_read  # type: ignore[attr-defined]


def _guess_encoding(location: Location, usual: str | None) -> str:
    with open_unpacked(location) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if not sample:
        raise UserError(f"{display_name(location)} is empty.")
    if _is_mostly_utf8(sample):
        return "utf-8"
    found = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=SAMPLE_BYTES, prefer_superset=True
    )
    if found["encoding"] is None:
        raise UserError(
            f"{display_name(location)} is a binary file, or text in an unusual encoding. "
            "Name its format with --format, or its encoding with --encoding."
        )
    encoding = codecs.lookup(found["encoding"]).name if found["confidence"] >= _LEAST_CONFIDENCE else "cp1252"
    return usual if usual and not usual.startswith("utf") and not encoding.startswith("utf") else encoding


def _is_mostly_utf8(sample: bytes) -> bool:
    """UTF-8 with a few bad bytes has to fail as UTF-8: a code page would accept it, and garble all of it."""
    good, marked = (
        codecs.getincrementaldecoder("utf-8")(way).decode(sample) for way in ("ignore", "replace")
    )
    beyond_ascii = len(good) - len(good.encode("ascii", "ignore"))
    return 0 not in sample[:4] and len(marked) - len(good) <= beyond_ascii


def _first_undecodable_line(location: Location, encoding: str) -> int:
    decoder, number = codecs.getincrementaldecoder(encoding)(), 1
    with open_unpacked(location) as stream, suppress(UnicodeError):
        for line in stream:
            number += decoder.decode(line).count("\n")
    return number


class _Unpacked(io.RawIOBase):
    """The bytes of a file, whatever it is compressed with."""

    def __init__(self, packed: IO[bytes], name: str) -> None:
        self.name = name
        self._packed, self._packed_size = packed, packed.seek(0, io.SEEK_END)
        self._size = self._line_size = 0
        with self._reporting_damage():
            self._stream = self._open(packed)

    @property
    def share_read(self) -> float:
        return self._packed.tell() / max(1, self._packed_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._reporting_damage():
            chunk = self._stream.read(min(len(buffer), limits.MEGABYTE))
        self._size += len(chunk)
        self._line_size = 0 if b"\n" in chunk or b"\r" in chunk else self._line_size + len(chunk)
        if self._line_size > limits.LINE_BYTES:
            raise UserError(f"{self.name} has a line over the limit of {limits.LINE_BYTES >> 20} MB.")
        if limits.unpacks_too_far(self._packed_size, self._size):
            raise UserError(
                f"{self.name} unpacks to over {limits.UNPACKED_RATIO} times its size, which is the limit. "
                "If that is as it should be, unpack it first."
            )
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _open(self, packed: IO[bytes]) -> Any:
        packed.seek(0)
        magic = packed.read(10)
        packed.seek(0)
        if magic.startswith(b"\x1f\x8b"):
            return gzip.open(packed)
        if magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
            return bz2.open(packed)
        if magic.startswith(b"\xfd7zXZ"):
            return lzma.open(packed)
        if magic.startswith(b"\x28\xb5\x2f\xfd"):
            return pa.CompressedInputStream(packed, "zstd")
        if magic.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(packed)
            members = [m for m in archive.namelist() if not m.endswith("/") and not m.startswith("__MACOSX")]
            if len(members) != 1:
                raise UserError(f"{self.name} is an archive of {len(members)} files. Unpack the one to read.")
            return archive.open(members[0])
        return packed

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise UserError(f"{self.name} is cut short or damaged: {error}") from error
