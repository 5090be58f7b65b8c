"""Read tables as people save them: any usual separator, any letter case, a title above."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from unicodedata import normalize

from cormel_import.errors import BadFileError

_SEPARATORS = (",", ";", "\t", "|")
_HEADER_WITHIN_LINES = 50
MAX_CELL_CHARACTERS = 16 << 20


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
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with path.open(encoding=encoding, errors="surrogateescape", newline="") as stream:
        skipped = 0
        rows = csv.reader(())
        try:
            head = list(islice(stream, _HEADER_WITHIN_LINES))
            skipped, separator = next(
                (
                    (n, s)
                    for n, line in enumerate(head)
                    for s in _SEPARATORS
                    if is_header(_cells(line, s))
                ),
                (0, ""),
            )
            if not separator:
                raise BadFileError(path, f"has no header with {expected}" if head else "is empty")
            rows = csv.reader(
                chain(head[skipped:], stream),
                delimiter=separator,
                skipinitialspace=True,
                strict=True,
            )
            for cells in rows:
                if any(map(str.strip, cells)):
                    yield skipped + rows.line_num, cells
        except (csv.Error, UnicodeError) as error:
            raise BadFileError(
                path, f"is malformed at line {skipped + rows.line_num:,}: {error}"
            ) from None


def check_text(path: Path, line: int, text: str) -> None:
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        raise BadFileError(path, f"is not UTF-8 text at line {line:,}: save it as UTF-8")


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
