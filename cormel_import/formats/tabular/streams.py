"""A stream of text as chunks of UTF-8, from which whole records are cut."""

from pathlib import Path
from typing import IO

from cormel_import.errors import BadFileError
from cormel_import.formats.tabular import chunks as pieces


class Window:
    """The part of a file that is still to be cut, and the line on which it starts."""

    def __init__(self, path: Path, stream: IO[str], line: int = 1) -> None:
        self._path, self._stream = path, stream
        self.data, self.line, self.is_last = b"", line, False

    def fill(self) -> bytes:
        """Enough for a piece, and for any one row."""
        size = max(pieces.BYTES_PER_PIECE, pieces.MAX_ROW_BYTES)
        if not self.is_last and len(self.data) < size:
            text = self._stream.read(wanted := size - len(self.data))
            self.is_last = len(text) < wanted
            try:
                self.data += text.encode()
            except UnicodeEncodeError as error:
                line = self.line + self.data.count(b"\n") + text.count("\n", 0, error.start)
                raise BadFileError(
                    self._path,
                    f"is not UTF-8 text at line {line:,}: save it as UTF-8, or name its "
                    "`encoding` in the mapping, such as cp1252. `tables draft` takes --encoding",
                ) from None
        return self.data

    def advance(self, size: int, line: int) -> None:
        if not size and not self.is_last:
            raise BadFileError(
                self._path,
                f"is refused: the row at line {line:,} is over the limit of "
                f"{pieces.MAX_ROW_BYTES >> 20} MiB, or has a quote that is never closed",
            )
        self.data, self.line = self.data[size:], line

    @property
    def is_done(self) -> bool:
        return self.is_last and not self.data
