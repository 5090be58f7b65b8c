"""Open an input file, which may be packed with gzip or zstd."""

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

AVRO_MAGIC, GZIP_MAGIC = b"Obj\x01", b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        if not (start := stream.peek(4)).startswith((GZIP_MAGIC, ZSTD_MAGIC)):
            yield stream
            return
        packing = "gzip" if start.startswith(GZIP_MAGIC) else "zstd"
        try:
            unpacked = gzip.GzipFile(fileobj=stream) if packing == "gzip" else zstd.ZstdFile(stream)
            yield cast(IO[bytes], unpacked)
        except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
            raise BadFileError(path, f"is not a whole {packing} file: {error}") from None


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """Bytes that are not UTF-8 come as surrogates."""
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
    """Tell whether Python has a text encoding of this name."""
    try:
        "".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def unpacked(path: Path, copy: Path) -> Path:
    """The full path of its content, for a reader that seeks: `copy` is written only if need be."""
    if not is_packed(path):
        return path.absolute()
    with open_input(path) as stream, copy.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy.absolute()


def is_packed(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4).startswith((GZIP_MAGIC, ZSTD_MAGIC))


def first_text(path: Path) -> str:
    """How the file starts, white space aside: enough to tell its format by."""
    with open_input(path) as stream:
        start = stream.read(4096)
    return start.decode(json.detect_encoding(start), errors="replace").lstrip()
