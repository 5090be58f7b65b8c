"""Open input files, which may be compressed with gzip or zstd."""

import gzip
import io
import json
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from cormel_import.errors import BadFileError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

AVRO_MAGIC = b"Obj\x01"
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, and decompress it if its first bytes are gzip's or zstd's."""
    with path.open("rb") as stream:
        magic = stream.peek(4)
        if not magic.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
            yield stream
            return
        codec = "gzip" if magic.startswith(GZIP_MAGIC) else "zstd"
        try:
            reader = gzip.GzipFile(fileobj=stream) if codec == "gzip" else zstd.ZstdFile(stream)
            yield cast(IO[bytes], reader)
        except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
            raise BadFileError(path, f"is not a whole {codec} file: {error}") from None


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """Open a file as text, detecting UTF-8, UTF-16 or UTF-32 if no encoding is given.

    Bytes that are not valid UTF-8 are read as surrogates, so that the caller can reject their row.
    """
    with open_input(path) as raw:
        encoding = encoding or json.detect_encoding(raw.read(4))
    with (
        open_input(path) as raw,
        io.TextIOWrapper(raw, encoding, "surrogateescape", newline="") as stream,
    ):
        try:
            yield stream
        except UnicodeError as error:
            raise BadFileError(path, f"is not {encoding} text: {error}") from None


def is_encoding(name: str) -> bool:
    """Return True if Python has a text encoding of this name."""
    try:
        "".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def decompressed_path(path: Path, copy: Path) -> Path:
    """Return the absolute path of the file's decompressed content, for a reader that seeks.

    `copy` is written only if the file is compressed.
    """
    if not is_compressed(path):
        return path.absolute()
    with open_input(path) as stream, copy.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy.absolute()


def is_compressed(path: Path) -> bool:
    """Return True if the file starts as gzip or zstd does."""
    with path.open("rb") as stream:
        return stream.read(4).startswith((GZIP_MAGIC, ZSTD_MAGIC))


def read_leading_text(path: Path) -> str:
    """Return the file's first text after any white space, which is enough to detect its format."""
    with open_input(path) as stream:
        start = stream.read(4096)
    return start.decode(json.detect_encoding(start), errors="replace").lstrip()
