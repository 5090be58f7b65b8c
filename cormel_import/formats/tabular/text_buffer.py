"""Buffer a text file as UTF-8, so that a scanner can take whole rows from the front."""

from pathlib import Path
from typing import IO

from cormel_import.errors import BadFileError
from cormel_import.formats.tabular import chunks


class TextBuffer:
    """Holds the part of a file that has been read but not yet scanned.

    `data` holds its bytes, `line` is the line on which it starts, and `is_last` says whether it
    reaches the end of the file.
    """

    def __init__(self, path: Path, stream: IO[str], line: int = 1) -> None:
        self._path = path
        self._stream = stream
        self.data = b""
        self.line = line
        self.is_last = False

    def fill(self) -> bytes:
        """Read until there is enough for a chunk and for any one row, and return `data`."""
        shortfall = max(chunks.BYTES_PER_CHUNK, chunks.MAX_ROW_BYTES) - len(self.data)
        if not self.is_last and shortfall > 0:
            text = self._stream.read(shortfall)
            self.is_last = len(text) < shortfall
            try:
                self.data += text.encode()
            except UnicodeEncodeError as error:
                # The stream gives surrogates for the bytes that it cannot decode.
                line = self.line + self.data.count(b"\n") + text.count("\n", 0, error.start)
                raise BadFileError(
                    self._path,
                    f"is not UTF-8 text at line {line:,}: save it as UTF-8, or name its "
                    "`encoding` in the mapping, such as cp1252. `tables draft` takes --encoding",
                ) from None
        return self.data

    def advance(self, bytes_consumed: int, next_line: int) -> None:
        """Drop what the scanner has consumed. Raise if a full buffer held no whole row."""
        if not bytes_consumed and not self.is_last:
            raise BadFileError(
                self._path,
                f"is refused: the row at line {next_line:,} is over the limit of "
                f"{chunks.MAX_ROW_BYTES >> 20} MiB, or has a quote that is never closed",
            )
        self.data = self.data[bytes_consumed:]
        self.line = next_line

    @property
    def is_exhausted(self) -> bool:
        """Return True once the whole file has been consumed."""
        return self.is_last and not self.data
