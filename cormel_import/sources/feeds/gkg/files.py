"""Read the lines of GKG files, whether plain, compressed or in a zip archive."""

import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input
from cormel_import.files.rejects import numbered_lines
from cormel_import.sources.feeds.gkg.rows import Article, parse_row

# A line of GKG 1.0 has fewer columns, and starts with a date or with that column's heading.
_VERSION_1_COLUMN_COUNT = 11
_VERSION_1_START = re.compile(rb"(\xef\xbb\xbf)?(DATE|[0-9]{8})\t")
_COMPRESSION_RATIO = 3
_MAX_RECORD_ID_BYTES = 40


@dataclass(frozen=True)
class GkgFile:
    """Represents one input file."""

    # As the user named it, for messages.
    path: Path
    # A worker may have another working folder.
    absolute_path: Path

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line with its number. In an archive, each member starts again at 1."""
        if self.path.suffix.lower() != ".zip":
            with open_input(self.absolute_path) as stream:
                yield from numbered_lines(self.path, stream)
            return
        try:
            with zipfile.ZipFile(self.absolute_path) as archive:
                for member in archive.infolist():
                    if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                        with archive.open(member) as stream:
                            yield from numbered_lines(self.path, stream)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BadFileError(self.path, f"is not a whole zip file: {error}") from None

    def record_ids(self) -> Iterator[bytes]:
        """Yield each line's first column. Raise if the file is damaged or has no valid row."""
        # Lines are parsed only until one is valid.
        problem: str | None = "it is empty"
        for number, line in self.lines():
            yield record_id_of(line)
            if problem is None:
                continue
            if line.count(b"\t") + 1 == _VERSION_1_COLUMN_COUNT and _VERSION_1_START.match(line):
                raise BadFileError(self.path, "is GKG 1.0, with 11 columns; only 2.1 is read")
            outcome = try_parse_row(line)
            problem = f"at line {number:,}, {outcome}" if isinstance(outcome, str) else None
        if problem:
            raise BadFileError(self.path, f"has no row of GKG 2.1: {problem}")


def record_id_of(line: bytes) -> bytes:
    """Return a line's first column, without parsing the rest."""
    return line[:_MAX_RECORD_ID_BYTES].removeprefix(BOM_UTF8).partition(b"\t")[0]


def try_parse_row(line: bytes) -> Article | str:
    """Return a line's article, or the reason to reject the line."""
    try:
        return parse_row(line)
    except ValueError as error:
        return str(error)


def estimate_uncompressed_size(path: Path) -> int:
    """Return about how many bytes of text a file has."""
    is_compressed = path.suffix.lower() in (".zip", ".gz", ".zst")
    return path.stat().st_size * (_COMPRESSION_RATIO if is_compressed else 1)
