"""Read the framing of an Avro container file: its header and its blocks.

Each block is a record count, a size, the compressed records, and the file's 16-byte *sync marker*.
Searching for that marker divides a file into *splits*, which workers can read independently.
"""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import AVRO_MAGIC, GZIP_MAGIC
from cormel_import.formats.codecs import CODECS, MAX_BLOCK_BYTES, Bytes, DecompressionError

SYNC_BYTES = 16
MAX_HEADER_BYTES = 16 << 20
SPLIT_BYTES = 16 << 20


@dataclass(frozen=True)
class Container:
    """Represents an Avro file's header, with the offset at which its first block starts.

    `path` is the file's name in messages. The bytes are at `location`: the same file's absolute
    path or, if `is_copy`, a working copy with some of its records. The size and modification time
    reveal a file that changes while it is in use.
    """

    path: Path
    location: Path
    schema: str
    codec: str
    sync: bytes
    body_start: int
    size: int
    modified_ns: int
    is_copy: bool = False


@dataclass(frozen=True)
class FileSplit:
    """Represents a run of whole blocks in one file, from byte `start` up to byte `end`."""

    file: Container
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Block:
    """Represents a block of `count` records, decompressed.

    `start` and `end` are its offsets in the file.
    """

    start: int
    end: int
    count: int
    data: Bytes


def open_container(path: Path) -> Container:
    """Read a file's header. Metadata other than the schema and the codec may hold any bytes."""
    with path.open("rb") as stream:
        stat = os.fstat(stream.fileno())
        _check_magic(path, stream.read(len(AVRO_MAGIC)))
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
    """Open a working copy, for which messages will name the `original` file."""
    return replace(open_container(location), path=original, is_copy=True)


def split_file(file: Container) -> list[FileSplit]:
    """Divide a file at sync markers into splits of about equal size, without reading it all."""
    split_count = -(-file.size // SPLIT_BYTES)
    boundaries = [file.body_start]
    if split_count > 1:
        with (
            _reopen(file) as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as view,
        ):
            for i in range(1, split_count):
                marker = view.find(file.sync, max(i * file.size // split_count, boundaries[-1]))
                if marker < 0:
                    break
                boundaries.append(marker + SYNC_BYTES)
    return [
        FileSplit(file, start, end)
        for start, end in pairwise([*boundaries, file.size])
        if start < end
    ]


def read_blocks(file_split: FileSplit, decompress: bool = True) -> Iterator[Block]:
    """Yield each block of a split, after checking its count, size and sync marker."""
    file = file_split.file
    start = file_split.start
    decode_block = CODECS[file.codec if decompress else "null"]
    with _reopen(file) as stream:
        stream.seek(start)
        while start < file_split.end:
            try:
                count = _read_long(stream)
                size = _read_long(stream)
                if count < 0 or size < 0:
                    raise ValueError("has a negative count or size")
                remaining = file.size - stream.tell()
                if size + SYNC_BYTES > remaining:
                    raise EOFError(f"needs {size + SYNC_BYTES:,} bytes and {remaining:,} remain")
                if size > MAX_BLOCK_BYTES:
                    raise ValueError(f"is over the limit of {MAX_BLOCK_BYTES >> 20} MiB")
                raw = memoryview(stream.read(size + SYNC_BYTES))
                end = stream.tell()
                if raw[size:] != file.sync or end > file_split.end:
                    raise ValueError("does not end with the file's sync marker")
                data = decode_block(raw[:size])
            except (EOFError, ValueError, DecompressionError) as error:
                stream.seek(start)
                if stream.read(len(AVRO_MAGIC)) == AVRO_MAGIC:
                    raise BadFileError(
                        file.path,
                        f"is several Avro files in one: a second file starts at byte {start:,}. "
                        "Pass them separately, or join them with `cormel-import select`",
                    ) from None
                problem = "cut short" if isinstance(error, EOFError) else "corrupt"
                raise BadFileError(
                    file.path, f"is {problem}: the block at byte {start:,} {error}"
                ) from None
            yield Block(start, end, count, data)
            start = end


def _reopen(file: Container) -> BinaryIO:
    """Open the file again, and raise if it has changed since its header was read."""
    stat = file.location.stat()
    if (stat.st_size, stat.st_mtime_ns) != (file.size, file.modified_ns):
        raise BadFileError(file.path, "changed while it was being read")
    return file.location.open("rb", buffering=1 << 18)


def _check_magic(path: Path, magic: bytes) -> None:
    if not magic:
        raise BadFileError(path, "is empty")
    if magic.startswith(GZIP_MAGIC):
        raise BadFileError(path, "is not an Avro file: it is gzip, so decompress it first")
    if not AVRO_MAGIC.startswith(magic):
        raise BadFileError(
            path, f"is not an Avro file: it starts with {magic!r}, not {AVRO_MAGIC!r}"
        )


def _read_metadata(stream: BinaryIO) -> dict[bytes, bytes]:
    metadata = {}
    while count := _read_long(stream):
        if count < 0:
            # A negative count is followed by the entries' size in bytes.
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
    """Read one of Avro's variable-length, zigzag-encoded integers."""
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise EOFError("ends before its size")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (value >> 1) ^ -(value & 1)
    raise ValueError("has a number of more than ten bytes")
