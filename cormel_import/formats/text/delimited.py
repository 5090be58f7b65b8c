"""Read a small delimited table row by row, as people save it: any usual separator, a title above.

Tables that a mapping loads go through the faster `formats.tabular.csv` instead.
"""

import csv
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO
from unicodedata import normalize

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.formats.text.separators import (
    MAX_CELL_CHARACTERS,
    first_lines,
    has_header,
    sniff,
)

# Joins a list's items in the importer's CSV, which has no way to escape it: no item may hold it.
LIST_SEPARATOR = "\x1f"


class NoHeaderError(BadFileError):
    """The file does not have the header that the caller expects."""


@lru_cache(maxsize=1024)
def simplify_name(name: str) -> str:
    """Return a column name or a keyword without case, spaces or punctuation, for comparison."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).casefold())


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], expected: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of the header, and then of each row that is not blank.

    `expected` names the header's columns, for the error if no row satisfies `is_header`. Bytes that
    are not UTF-8 come as surrogates: call `check_utf8` on the cells that are used.
    """
    with open_text(path) as stream:
        lines = _limited_lines(stream)
        # The error handler needs these two even if the header is never reached.
        skipped = 0
        rows = csv.reader(())
        try:
            head = first_lines(lines)
            if not has_header(head, is_header):
                raise NoHeaderError(path, f"has no header with {expected}" if head else "is empty")
            sample = sniff(head, is_header)
            skipped = sample.lines_before(sample.best_row)
            rows = csv.reader(
                chain(head[skipped:], lines),
                delimiter=sample.separator,
                skipinitialspace=True,
                strict=True,
            )
            for cells in rows:
                if any(map(str.strip, cells)):
                    # Each of several joined files may start with a byte order mark.
                    if cells[0].startswith("\ufeff"):
                        cells[0] = cells[0][1:].strip('"')
                    yield skipped + rows.line_num, cells
        except (csv.Error, UnicodeError) as error:
            raise BadFileError(
                path, f"is malformed at line {skipped + rows.line_num:,}: {error}"
            ) from None


def check_utf8(path: Path, line: int, text: str) -> None:
    """Raise if a cell from `read_table` held bytes that are not UTF-8."""
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        raise BadFileError(path, f"is not UTF-8 text at line {line:,}: save it as UTF-8")


def _limited_lines(stream: IO[str]) -> Iterator[str]:
    """Yield the stream's lines, and raise at one that is too long to hold in memory."""
    while line := stream.readline(MAX_CELL_CHARACTERS):
        if len(line) == MAX_CELL_CHARACTERS:
            raise csv.Error(f"a line is over the limit of {MAX_CELL_CHARACTERS:,} characters")
        yield line
