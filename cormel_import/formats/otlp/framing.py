"""Find the OTLP messages in a file, whatever its *framing*: the way in which they are delimited."""

import codecs
import io
import json
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import ZSTD_MAGIC, is_compressed, open_input
from cormel_import.formats.codecs import CODECS, MAX_BLOCK_BYTES, DecompressionError
from cormel_import.formats.detection import FileFormat
from cormel_import.formats.text.json_values import MAX_JSON_BYTES, find_next_value

SPLIT_BYTES = 32 << 20
MAX_MESSAGE_BYTES = MAX_BLOCK_BYTES
WHOLE_FILE = range(1 << 62)
_DECOMPRESSED_CHUNK_BYTES = 1 << 18

_PREFIX_BYTES = 4


class TruncatedError(BadFileError):
    """The file ends in the middle of a message. Every message before that one has been read."""


class Framing(Enum):
    """Names the way in which messages are delimited in a file."""

    # JSON values, one after another.
    JSON = "JSON"
    # Each message follows its length, in four big-endian bytes, and may be compressed with zstd.
    LENGTH_PREFIXED = "framed"
    # The whole file is one protobuf message.
    BARE = "bare"


# The framing of each file format that can hold OTLP messages.
FRAMING_BY_FORMAT = {
    FileFormat.JSON: Framing.JSON,
    FileFormat.LENGTH_PREFIXED: Framing.LENGTH_PREFIXED,
    FileFormat.PROTOBUF: Framing.BARE,
}


def split_file(path: Path, framing: Framing) -> list[range]:
    """Divide a file into byte ranges that can be read independently. Their readers find errors."""
    if path.stat().st_size <= SPLIT_BYTES or framing == Framing.BARE or is_compressed(path):
        return [WHOLE_FILE]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        find_starts = _json_split_starts if framing == Framing.JSON else _prefixed_split_starts
        starts = find_starts(data)
    return [range(start, stop) for start, stop in pairwise([*starts, WHOLE_FILE.stop])]


def _json_split_starts(data: mmap.mmap) -> list[int]:
    starts = [0]
    if json.detect_encoding(data[:4]) == "utf-8":
        while offset := _find_value_start(data, starts[-1] + SPLIT_BYTES):
            starts.append(offset)
            # The pages that were read would otherwise count as this process's memory.
            data.madvise(mmap.MADV_DONTNEED)
    return starts


def _find_value_start(data: Any, offset: int) -> int:
    """Return what `find_next_value` does. A response is often one line, which `find` skips fast."""
    line_break = data.find(b"\n", offset)
    return find_next_value(data, line_break) if line_break >= 0 else 0


def _prefixed_split_starts(data: mmap.mmap) -> list[int]:
    starts = [0]
    offset = 0
    while length := int.from_bytes(data[offset : offset + _PREFIX_BYTES]):
        offset += _PREFIX_BYTES + length
        if offset >= len(data):
            break
        if offset - starts[-1] >= SPLIT_BYTES:
            starts.append(offset)
            data.madvise(mmap.MADV_DONTNEED)
    return starts


def read_messages(path: Path, framing: Framing, byte_range: range) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the decompressed bytes of each message in a range of the file.

    For JSON, each item is UTF-8 text that holds one or more whole values.
    """
    if framing == Framing.JSON:
        return _read_json_values(path, byte_range)
    return (
        _read_length_prefixed(path, byte_range)
        if framing == Framing.LENGTH_PREFIXED
        else _read_bare(path)
    )


def describe_offset(path: Path, offset: int) -> str:
    """Describe an offset in a JSON file as a line and a column, for a message."""
    line = 1
    column = 1
    with (
        _open_tolerating_truncation(path, must_be_whole=False) as raw,
        _as_utf8(path, raw) as stream,
    ):
        while offset > 0 and (text := stream.read(min(offset, SPLIT_BYTES))[:offset]):
            offset -= len(text)
            line += text.count(b"\n")
            column = len(text) - text.rindex(b"\n") if b"\n" in text else column + len(text)
    return f"line {line:,}, column {column:,}" if column > 1 else f"line {line:,}"


def _read_bare(path: Path) -> Iterator[tuple[int, bytes]]:
    with open_input(path) as stream:
        message = stream.read(MAX_MESSAGE_BYTES + 1)
    if len(message) > MAX_MESSAGE_BYTES:
        raise BadFileError(
            path, f"is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB for a message"
        )
    yield 0, message


def _read_length_prefixed(path: Path, byte_range: range) -> Iterator[tuple[int, bytes]]:
    offset = byte_range.start
    was_empty = False
    with _open_tolerating_truncation(path) as stream:
        if offset:
            stream.seek(offset)
        while offset < byte_range.stop and (prefix := stream.read(_PREFIX_BYTES)):
            size = int.from_bytes(prefix)
            description = f"the message at byte {offset:,}"
            if len(prefix) < _PREFIX_BYTES:
                raise TruncatedError(path, f"is cut short, in the length of {description}")
            if size > MAX_MESSAGE_BYTES:
                limit = f"the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
                raise BadFileError(
                    path, f"is refused: {description} claims {size:,} bytes, over {limit}"
                )
            if was_empty and not size:
                raise BadFileError(path, f"is corrupt: it has only zeros in place of {description}")
            message = stream.read(size)
            if len(message) < size:
                cause = f"{description} needs {size:,} bytes and {len(message):,} remain"
                raise TruncatedError(path, f"is cut short: {cause}")
            if message.startswith(ZSTD_MAGIC):
                try:
                    message = bytes(CODECS["zstandard"](memoryview(message)))
                except DecompressionError as error:
                    raise BadFileError(path, f"cannot be read: {description} {error}") from None
            yield offset, message
            offset = offset + _PREFIX_BYTES + size
            was_empty = not size


def _read_json_values(path: Path, byte_range: range) -> Iterator[tuple[int, bytes]]:
    """Yield runs of whole JSON values, each with its offset."""
    offset = byte_range.start
    pending = bytearray()
    # Where the text is known to end, a last chunk needs neither a search nor a copy.
    text_end = min(byte_range.stop, path.stat().st_size)
    with _open_tolerating_truncation(path) as raw, _as_utf8(path, raw) as stream:
        if stream is not raw or is_compressed(path):
            text_end = byte_range.stop
        if offset:
            stream.seek(offset)
        while chunk := stream.read(min(2 * SPLIT_BYTES, text_end - offset - len(pending))):
            if not pending and offset + len(chunk) == text_end:
                yield offset, chunk
                return
            pending += chunk
            search_start = max(len(pending) - len(chunk), len(pending) - SPLIT_BYTES)
            if end := _find_value_start(pending, search_start):
                yield offset, bytes(memoryview(pending)[:end])
                offset += end
                pending = pending[end:]
            if len(pending) > MAX_JSON_BYTES:
                limit = f"the limit of {MAX_JSON_BYTES >> 30} GiB for one JSON value"
                raise BadFileError(path, f"is over {limit}, at {describe_offset(path, offset)}")
        yield offset, bytes(pending)


class _TruncationTolerantReader(io.RawIOBase):
    """Reads a compressed stream as far as it goes. A plain `read` would lose the last bytes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = cast(io.BufferedIOBase, stream)
        self.is_truncated = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read1(min(len(buffer), _DECOMPRESSED_CHUNK_BYTES))
        except EOFError:
            self.is_truncated = True
            return 0
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _open_tolerating_truncation(
    path: Path, must_be_whole: bool = True
) -> Iterator["io.BufferedReader[Any]"]:
    """Open a file. If its compressed stream is cut short, raise only after it has been read."""
    with open_input(path) as stream:
        if not is_compressed(path):
            yield cast("io.BufferedReader[Any]", stream)
            return
        reader = _TruncationTolerantReader(stream)
        yield io.BufferedReader(reader, _DECOMPRESSED_CHUNK_BYTES)
    if reader.is_truncated and must_be_whole:
        size = path.stat().st_size
        raise TruncatedError(path, f"is cut short: its compressed data stops at byte {size:,}")


@contextmanager
def _as_utf8(path: Path, stream: "io.BufferedReader[Any]") -> Iterator[IO[bytes]]:
    """Yield the stream in UTF-8, converting it if it is UTF-16 or UTF-32."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    try:
        recoded = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", encoding))
        yield stream if encoding == "utf-8" else recoded
    except UnicodeError as error:
        raise BadFileError(path, f"is not {encoding} text: {error}") from None
