"""The framing of an Avro container file: its header, its blocks, and spans of blocks."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import AVRO_MAGIC as MAGIC
from cormel_import.files.decompression import GZIP_MAGIC
from cormel_import.formats.codecs import CODECS, MAX_BLOCK_BYTES, Bytes, InflateError

SYNC_BYTES = 16
MAX_HEADER_BYTES = 16 << 20
SPAN_BYTES = 16 << 20


@dataclass(frozen=True)
class Container:
    """A file's header. `size` and `modified` reveal a file that changes while it is in use.

    `path` is the file that the user knows. The bytes are at `location`, which is the same file
    by its full path, or else a working copy with some of its records.
    """

    path: Path
    location: Path
    schema: str
    codec: str
    sync: bytes
    body: int
    size: int
    modified: int
    is_copy: bool = False


@dataclass(frozen=True)
class FileSplit:
    """Whole blocks of one file, from byte `start` up to byte `end`."""

    file: Container
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Block:
    """`count` records, inflated; the file holds them from byte `start` up to byte `end`."""

    start: int
    end: int
    count: int
    data: Bytes


def open_container(path: Path) -> Container:
    """Read the header. Metadata other than the schema and the codec may hold any bytes."""
    with path.open("rb") as stream:
        stat = os.fstat(stream.fileno())
        _check_magic(path, stream.read(len(MAGIC)))
        try:
            metadata = _read_metadata(stream)
            sync = _read_header_bytes(stream, SYNC_BYTES)
            schema = metadata.get(b"avro.schema", b"").decode()
        except EOFError:
            raise BadFileError(
                path, f"is cut short: it ends at byte {stat.st_size:,}, inside its header"
            ) from None
        except ValueError as error:
            raise BadFileError(path, f"is corrupt: in its header, {error}") from None
        body = stream.tell()
    codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
    if not schema:
        raise BadFileError(path, "is corrupt: its header has no schema")
    if codec not in CODECS:
        raise BadFileError(path, f"uses the codec {codec!r}; Avro's are {', '.join(CODECS)}")
    return Container(
        path, path.resolve(), schema, codec, sync, body, stat.st_size, stat.st_mtime_ns
    )


def open_copy(location: Path, original: Path) -> Container:
    return replace(open_container(location), path=original, is_copy=True)


def split(file: Container) -> list[FileSplit]:
    """Cut a file at sync markers into spans of about equal size, without reading it all."""
    pieces = -(-file.size // SPAN_BYTES)
    cuts = [file.body]
    if pieces > 1:
        with (
            _reopen(file) as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as view,
        ):
            for piece in range(1, pieces):
                found = view.find(file.sync, max(piece * file.size // pieces, cuts[-1]))
                if found < 0:
                    break
                cuts.append(found + SYNC_BYTES)
    return [FileSplit(file, a, b) for a, b in pairwise([*cuts, file.size]) if a < b]


def read_blocks(span: FileSplit, inflated: bool = True) -> Iterator[Block]:
    """Each block of the span in turn, with its frame checked."""
    file, start = span.file, span.start
    inflate = CODECS[file.codec if inflated else "null"]
    with _reopen(file) as stream:
        stream.seek(start)
        while start < span.end:
            try:
                count, size = _read_long(stream), _read_long(stream)
                if count < 0 or size < 0:
                    raise ValueError("has a negative count or size")
                remain = file.size - stream.tell()
                if size + SYNC_BYTES > remain:
                    raise EOFError(f"needs {size + SYNC_BYTES:,} bytes and {remain:,} remain")
                if size > MAX_BLOCK_BYTES:
                    raise ValueError(f"is over the limit of {MAX_BLOCK_BYTES >> 20} MiB")
                raw = memoryview(stream.read(size + SYNC_BYTES))
                end = stream.tell()
                if raw[size:] != file.sync or end > span.end:
                    raise ValueError("does not end with the file's sync marker")
                data = inflate(raw[:size])
            except (EOFError, ValueError, InflateError) as error:
                stream.seek(start)
                if stream.read(len(MAGIC)) == MAGIC:
                    raise BadFileError(
                        file.path,
                        f"is several Avro files in one: a second file starts at byte {start:,}. "
                        "Pass them apart, or join them with `cormel-import select`",
                    ) from None
                state = "cut short" if isinstance(error, EOFError) else "corrupt"
                raise BadFileError(
                    file.path, f"is {state}: the block at byte {start:,} {error}"
                ) from None
            yield Block(start, end, count, data)
            start = end


def _reopen(file: Container) -> BinaryIO:
    stat = file.location.stat()
    if (stat.st_size, stat.st_mtime_ns) != (file.size, file.modified):
        raise BadFileError(file.path, "changed while it was being read")
    return file.location.open("rb", buffering=1 << 18)


def _check_magic(path: Path, magic: bytes) -> None:
    if not magic:
        raise BadFileError(path, "is empty")
    if magic.startswith(GZIP_MAGIC):
        raise BadFileError(path, "is not an Avro file: it is gzip, so unpack it first")
    if not MAGIC.startswith(magic):
        raise BadFileError(path, f"is not an Avro file: it starts with {magic!r}, not {MAGIC!r}")


def _read_metadata(stream: BinaryIO) -> dict[bytes, bytes]:
    metadata = {}
    while count := _read_long(stream):
        if count < 0:
            _read_long(stream)
        for _ in range(abs(count)):
            key = _read_header_bytes(stream, _read_long(stream))
            metadata[key] = _read_header_bytes(stream, _read_long(stream))
    return metadata


def _read_header_bytes(stream: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= MAX_HEADER_BYTES - stream.tell():
        raise ValueError(
            f"a length of {size:,} at byte {stream.tell():,} is negative or passes "
            f"the limit of {MAX_HEADER_BYTES >> 20} MiB"
        )
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _read_long(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise EOFError("ends before its size")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (value >> 1) ^ -(value & 1)
    raise ValueError("has a number of more than ten bytes")
