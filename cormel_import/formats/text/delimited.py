"""Read tables as people save them: any usual separator, any letter case, a title above."""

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
from cormel_import.formats.text.separators import MAX_CELL_CHARACTERS, first_lines, sniff

# Joins a list's items in the importer's CSV, which has no way to escape it: no item may hold it.
LIST_SEPARATOR = "\x1f"


class NoHeaderError(BadFileError):
    """The file is not a table of the kind that is wanted."""


@lru_cache(maxsize=1024)
def simplified(name: str) -> str:
    """A column's name, or a keyword, without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).casefold())


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], expected: str
) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row that is not blank, with their line numbers.

    Bytes that are not UTF-8 come as surrogates: `check_text` refuses them in cells that are used.
    """
    with open_text(path) as stream:
        skipped, lines = 0, _lines(stream)
        rows = csv.reader(())
        try:
            head = first_lines(lines)
            sample = sniff(head, is_header)
            if not sample.score:
                raise NoHeaderError(path, f"has no header with {expected}" if head else "is empty")
            header = next(n for n, cells in enumerate(sample.rows) if cells and is_header(cells))
            skipped = sample.lines_before(header)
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


def check_text(path: Path, line: int, text: str) -> None:
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        raise BadFileError(path, f"is not UTF-8 text at line {line:,}: save it as UTF-8")


def _lines(stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(MAX_CELL_CHARACTERS):
        if len(line) == MAX_CELL_CHARACTERS:
            raise csv.Error(f"a line is over the limit of {MAX_CELL_CHARACTERS:,} characters")
        yield line
