"""Read a text file as UTF-8 bytes, so that a scanner can take whole rows from the front.

Most files are read in place. One that is compressed or has another encoding is converted to a
scratch file first. All bytes that this module returns end in PADDING spare ones, for the kernels.
"""

import codecs
import shutil
from dataclasses import dataclass
from pathlib import Path

from isal.isal_zlib import crc32

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import decompressed_path, open_text
from cormel_import.formats.tabular import chunks
from cormel_import.jit.words import PADDING

_COPY_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class TextRange:
    """Represents some whole rows of the file `path`, whose UTF-8 text is at `location`."""

    path: Path
    location: Path
    start: int
    size: int
    checksum: int

    def read(self) -> bytes:
        """Read the text again. Raise if it is not what it was."""
        data = _read_padded(self.location, self.start, self.size)
        if crc32(memoryview(data)[: self.size]) != self.checksum:
            raise _changed_error(self.path)
        return data


class TextBuffer:
    """Holds the next part of a file that has not been scanned yet.

    `data` holds its bytes, `line` is the line on which it starts, and `is_last` says whether it
    reaches the end of the file.
    """

    def __init__(
        self, path: Path, encoding: str | None, copy: Path, skipped_lines: int = 0
    ) -> None:
        self._path = path
        self._location = _utf8_location(path, encoding, copy)
        self._file_size = self._location.stat().st_size
        self._offset = _start_of_line(self._location, skipped_lines)
        self._validated_offset = self._offset
        self.data = b""
        self.line = skipped_lines + 1
        self.is_last = False

    def fill(self) -> bytes:
        """Read enough for a chunk and for any one row, and return `data`."""
        remaining = self._file_size - self._offset
        size = min(remaining, max(chunks.BYTES_PER_CHUNK, chunks.MAX_ROW_BYTES))
        self.is_last = size == remaining
        self.data = _read_padded(self._location, self._offset, size)
        if len(self.data) < size + PADDING:
            raise _changed_error(self._path)
        self._validate(size)
        return self.data

    def first_bytes(self, size: int) -> TextRange:
        """Return the start of `data` as a range that a worker can read again."""
        checksum = crc32(memoryview(self.data)[:size])
        return TextRange(self._path, self._location, self._offset, size, checksum)

    def advance(self, bytes_consumed: int, next_line: int) -> None:
        """Move past what the scanner has consumed. Raise if a full buffer held no whole row."""
        if not bytes_consumed and not self.is_last:
            raise BadFileError(
                self._path,
                f"is refused: the row at line {next_line:,} is over the limit of "
                f"{chunks.MAX_ROW_BYTES >> 20} MiB, or has a quote that is never closed",
            )
        self._offset += bytes_consumed
        self.line = next_line

    @property
    def is_exhausted(self) -> bool:
        """Return True once the whole file has been consumed."""
        return self._offset == self._file_size

    def ends_within(self, row: str) -> bool:
        """Return True if this row was the last to be consumed, and no line break follows it."""
        has_line_break = row.endswith(("\n", "\r"))
        is_at_end = self.data.endswith(row.encode(), 0, len(self.data) - PADDING)
        return self.is_exhausted and is_at_end and not has_line_break

    def _validate(self, size: int) -> None:
        """Raise unless the bytes that are new in `data` are UTF-8."""
        start = self._validated_offset - self._offset
        try:
            _, length = codecs.utf_8_decode(memoryview(self.data)[start:size], None, self.is_last)
        except UnicodeDecodeError as error:
            line = self.line + self.data.count(b"\n", 0, start + error.start)
            raise BadFileError(
                self._path,
                f"is not UTF-8 text at line {line:,}: save it as UTF-8, or name its "
                "`encoding` in the mapping, such as cp1252. `tables draft` takes --encoding",
            ) from None
        self._validated_offset += length


def pad(text: bytes) -> bytes:
    """Return text with the spare bytes that a scanner needs after it."""
    return text + bytes(PADDING)


def _utf8_location(path: Path, encoding: str | None, copy: Path) -> Path:
    """Return the absolute path of the file's text as UTF-8. `copy` is written only if needed."""
    with open_text(path, encoding) as stream:
        if codecs.lookup(stream.encoding).name in ("utf-8", "utf-8-sig"):  # type: ignore[attr-defined]
            return decompressed_path(path, copy)
        # The stream gives surrogates for what it cannot decode, and those stay invalid.
        with copy.open("w", encoding="utf-8", errors="surrogatepass", newline="") as target:
            shutil.copyfileobj(stream, target, _COPY_CHARACTERS)
    return copy.absolute()


def _start_of_line(location: Path, lines_before: int) -> int:
    """Return the offset after a byte order mark and after this many lines."""
    # Latin-1 has one character for each byte.
    with location.open(encoding="latin-1", newline="") as stream:
        if not lines_before:
            has_mark = stream.read(len(codecs.BOM_UTF8)).encode("latin-1") == codecs.BOM_UTF8
            return len(codecs.BOM_UTF8) if has_mark else 0
        return sum(len(stream.readline()) for _ in range(lines_before))


def _read_padded(location: Path, start: int, size: int) -> bytes:
    """Read a range of a file. The bytes after it serve as padding, which saves a copy."""
    with location.open("rb") as stream:
        stream.seek(start)
        data = stream.read(size + PADDING)
    return data if len(data) == size + PADDING else pad(data[:size])


def _changed_error(path: Path) -> BadFileError:
    return BadFileError(path, "changed while it was being read. Run again once it is complete")
