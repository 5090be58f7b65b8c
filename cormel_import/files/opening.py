"""Open an input file, which may be gzipped."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from cormel_import.errors import BadFileError

AVRO_MAGIC, GZIP_MAGIC = b"Obj\x01", b"\x1f\x8b"


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        if not stream.peek(2).startswith(GZIP_MAGIC):
            yield stream
            return
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadFileError(path, f"is not a whole gzip file: {error}") from None


def first_text(path: Path) -> str:
    """How the file starts, white space aside: enough to tell its format by."""
    with open_input(path) as stream:
        start = stream.read(4096)
    return start.decode(json.detect_encoding(start), errors="replace").lstrip()
