"""How messages stand in a file: as JSON values in a row, each behind its length, or one alone."""

import codecs
import io
import json
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import ZSTD_MAGIC, is_packed, open_input
from cormel_import.formats.codecs import CODECS, MAX_BLOCK_BYTES, InflateError
from cormel_import.formats.text.json_values import MAX_JSON_BYTES

PIECE_BYTES = 32 << 20
MAX_MESSAGE_BYTES = MAX_BLOCK_BYTES
WHOLE = range(1 << 62)
_INFLATED_BYTES = 1 << 18

_FRAMED = re.compile(rb"(\0{4})?[\0-\x09\x0b-\x10]...(\n|\{|%b)" % re.escape(ZSTD_MAGIC), re.DOTALL)
_BARE = re.compile(rb"\n[\x80-\xff]{0,4}[\0-\x7f][\n\x12]")
_NO_TEXT = re.compile(rb"[\0-\x08\x0e-\x1f]")
_OPENING_LINE = re.compile(rb"\n[{\[]")


class CutShortError(BadFileError):
    """The file ends in mid-message. Every message before that one has been read."""


class Wrapping(Enum):
    JSON = "JSON"
    FRAMED = "framed"
    BARE = "bare"


def wrapping_of(start: bytes) -> Wrapping | None:
    """By the first few thousand bytes, unpacked."""
    if _NO_TEXT.search(start[:256]):
        if _FRAMED.match(start):
            return Wrapping.FRAMED
        if _BARE.match(start):
            return Wrapping.BARE
    text = start.decode(json.detect_encoding(start), errors="replace")
    return Wrapping.JSON if text.lstrip().startswith(("{", "[")) else None


def cut(path: Path, wrapping: Wrapping) -> list[range]:
    """Ranges of bytes that can be read apart. What is wrong with them is left to their readers."""
    size = path.stat().st_size
    if size <= PIECE_BYTES or wrapping == Wrapping.BARE or is_packed(path):
        return [WHOLE]
    starts = [0]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if wrapping == Wrapping.JSON:
            if json.detect_encoding(data[:4]) != "utf-8":
                return [WHOLE]
            while at := _next_value(data, starts[-1] + PIECE_BYTES):
                starts.append(at)
                data.madvise(mmap.MADV_DONTNEED)
        else:
            at = 0
            while (length := int.from_bytes(data[at : at + 4])) and (at := at + 4 + length) < size:
                if at - starts[-1] >= PIECE_BYTES:
                    starts.append(at)
                    data.madvise(mmap.MADV_DONTNEED)
    return [range(*ends) for ends in pairwise([*starts, WHOLE.stop])]


def read_messages(path: Path, wrapping: Wrapping, within: range) -> Iterator[tuple[int, bytes]]:
    """Each one inflated, with its offset. Of JSON, each is some whole values, in UTF-8."""
    if wrapping == Wrapping.JSON:
        return _json_values(path, within)
    return _framed(path, within) if wrapping == Wrapping.FRAMED else _bare(path)


def line_at(path: Path, offset: int) -> str:
    """Where an offset in JSON is, in words."""
    line, column = 1, 1
    with _open_up_to_cut(path, must_be_whole=False) as raw, _as_utf8(path, raw) as stream:
        while offset > 0 and (text := stream.read(min(offset, PIECE_BYTES))[:offset]):
            offset, line = offset - len(text), line + text.count(b"\n")
            column = len(text) - text.rindex(b"\n") if b"\n" in text else column + len(text)
    return f"line {line:,}, column {column:,}" if column > 1 else f"line {line:,}"


def _bare(path: Path) -> Iterator[tuple[int, bytes]]:
    with open_input(path) as stream:
        message = stream.read(MAX_MESSAGE_BYTES + 1)
    if len(message) > MAX_MESSAGE_BYTES:
        raise BadFileError(
            path, f"is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB for a message"
        )
    yield 0, message


def _framed(path: Path, within: range) -> Iterator[tuple[int, bytes]]:
    at, was_empty = within.start, False
    with _open_up_to_cut(path) as stream:
        if at:
            stream.seek(at)
        while at < within.stop and (prefix := stream.read(4)):
            size, place = int.from_bytes(prefix), f"the message at byte {at:,}"
            if len(prefix) < 4:
                raise CutShortError(path, f"is cut short, in the length of {place}")
            if size > MAX_MESSAGE_BYTES:
                limit = f"the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
                raise BadFileError(path, f"is refused: {place} claims {size:,} bytes, over {limit}")
            if was_empty and not size:
                raise BadFileError(path, f"is corrupt: it has only zeros in place of {place}")
            if len(message := stream.read(size)) < size:
                cause = f"{place} needs {size:,} bytes and {len(message):,} remain"
                raise CutShortError(path, f"is cut short: {cause}")
            if message.startswith(ZSTD_MAGIC):
                try:
                    message = bytes(CODECS["zstandard"](memoryview(message)))
                except InflateError as error:
                    raise BadFileError(path, f"cannot be read: {place} {error}") from None
            yield at, message
            at, was_empty = at + 4 + size, not size


def _json_values(path: Path, within: range) -> Iterator[tuple[int, bytes]]:
    at, held = within.start, bytearray()
    with _open_up_to_cut(path) as raw, _as_utf8(path, raw) as stream:
        if at:
            stream.seek(at)
        while more := stream.read(min(2 * PIECE_BYTES, within.stop - at - len(held))):
            if not held and at + len(more) == within.stop:
                yield at, more
                return
            held += more
            if end := _next_value(held, max(len(held) - len(more), len(held) - PIECE_BYTES)):
                yield at, bytes(held[:end])
                at, held = at + end, held[end:]
            if len(held) > MAX_JSON_BYTES:
                limit = f"the limit of {MAX_JSON_BYTES >> 30} GiB for one JSON value"
                raise BadFileError(path, f"is over {limit}, at {line_at(path, at)}")
        yield at, bytes(held)


def _next_value(data: Any, at: int) -> int:
    """Where one starts a line, or 0. Within a value, a comma would stand before it."""
    for found in _OPENING_LINE.finditer(data, at):
        if data[max(found.start() - 16, 0) : found.start()].rstrip().endswith((b"}", b"]")):
            return found.start() + 1
    return 0


class _UpToCut(io.RawIOBase):
    """Reads a compressed stream as far as it goes. A plain `read` would lose the last bytes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = cast(io.BufferedIOBase, stream)
        self.is_cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read1(min(len(buffer), _INFLATED_BYTES))
        except EOFError:
            self.is_cut = True
            return 0
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _open_up_to_cut(path: Path, must_be_whole: bool = True) -> Iterator["io.BufferedReader[Any]"]:
    """Open a file. If its compressed stream is cut short, raise only after it has been read."""
    with open_input(path) as stream:
        if not is_packed(path):
            yield cast("io.BufferedReader[Any]", stream)
            return
        inflated = _UpToCut(stream)
        yield io.BufferedReader(inflated, _INFLATED_BYTES)
    if inflated.is_cut and must_be_whole:
        size = path.stat().st_size
        raise CutShortError(path, f"is cut short: its compressed data stops at byte {size:,}")


@contextmanager
def _as_utf8(path: Path, stream: "io.BufferedReader[Any]") -> Iterator[IO[bytes]]:
    encoding = json.detect_encoding(stream.peek(4)[:4])
    try:
        recoded = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", encoding))
        yield stream if encoding == "utf-8" else recoded
    except UnicodeError as error:
        raise BadFileError(path, f"is not {encoding} text: {error}") from None
