"""What every format of tables has in common: how it is to be read, and the pieces that it gives."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.text.separators import filled_width

ROWS_PER_PIECE, BYTES_PER_PIECE = 1 << 18, 32 << 20
MAX_ROW_BYTES = 16 << 20
MAX_COLUMNS = 5_000

# Each row's line in its file or, where there are no lines, its number.
LINE = ":line"
REASON, TEXT = ":reason", ":text"
MALFORMED = pl.Schema({LINE: pl.Int64(), REASON: pl.String(), TEXT: pl.String()})
FOOTER_REASON = "it looks like a total or a closing line"
REPEATED_HEADER_REASON = "it repeats the header"

# Says of a column's name whether it is needed.
Wanted = Callable[[str], bool]


class SettingNeededError(BadFileError):
    """A file reads in two ways. `setting` has the keys of a source that give the likelier one."""

    def __init__(self, path: Path, cause: str, setting: dict[str, Any] | None = None) -> None:
        super().__init__(path, cause)
        self.setting = setting or {}


@dataclass(frozen=True)
class Reading:
    """What the user has said of a file. `expected` are names by which its header can be told.

    If `quote` or `escape` is None, the usual form is read, and text that reads in two ways raises
    `SettingNeededError`.
    """

    format: str | None = None
    header: bool = True
    columns: tuple[str, ...] = ()
    skip: int | None = None
    separator: str | None = None
    quote: str | None = None
    encoding: str | None = None
    table: str | None = None
    expected: frozenset[str] = frozenset()
    escape: str | None = "none"
    nulls: tuple[str, ...] = ()
    short_rows: str = "reject"
    # What comment lines start with: empty if there are none, and None if the file must show it.
    comment: str | None = None
    # False if the mapping uses only columns that `expected` mentions.
    uses_every_column: bool = True

    def may_use(self, column: str) -> bool:
        """Return False only if the mapping certainly does not use a column."""
        is_mentioned = any(folded(column) in value for value in self.expected)
        return self.uses_every_column or not self.expected or is_mentioned

    def header_score(self, row: list[str]) -> int:
        """Count the expected names in a row."""
        return len(self.expected & {folded(cell) for cell in row}) if self.expected else 0


@dataclass(frozen=True)
class Chunk:
    """Some rows of `file`. `read` gives the wanted columns, named by `column_for`, and then LINE.

    `bytes` is about the size of their text. `schema` is there if the file declares its types. Else,
    text may stand for dates. Either way, that of the `untyped` columns may stand for any type.
    """

    file: Path
    read: Callable[[Wanted], pl.DataFrame]
    rows: int
    bytes: int
    unit: str = "row"
    schema: pl.Schema | None = None
    untyped: frozenset[str] = frozenset()
    # A Parquet file of the rows that could not be read, as MALFORMED.
    malformed: Path | None = None
    separator: str | None = None
    # Whether reading it costs little more than reading the same rows from a spill.
    is_quick: bool = False
    # Whether the numbers in its `untyped` columns always have a decimal point, as a sheet's do.
    has_decimal_points: bool = False
    notices: tuple[str, ...] = field(default=(), compare=False)


def saved(frame: pl.DataFrame, path: Path) -> Callable[[Wanted], pl.DataFrame]:
    """Keep a frame that has LINE on disk, and return what reads it back."""
    with path.open("wb") as stream:
        frame.write_ipc(stream, compat_level=pl.CompatLevel.oldest())
    return partial(read_saved, path)


def read_saved(path: Path, wanted: Wanted) -> pl.DataFrame:
    with path.open("rb") as stream:
        rows = pl.scan_ipc(stream)
        return rows.select(n for n in rows.collect_schema() if n == LINE or wanted(n)).collect()


def pieces_for(rows: int, size: int) -> int:
    """Return how many pieces so many rows and bytes make."""
    return max(1, min(rows, max(-(-rows // ROWS_PER_PIECE), -(-size // BYTES_PER_PIECE))))


def slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """At least one, so that even a table without rows tells its columns."""
    fitting = BYTES_PER_PIECE * len(frame) // max(int(frame.estimated_size()), 1)
    return frame.iter_slices(min(fitting + 1, ROWS_PER_PIECE)) if len(frame) else iter([frame])


def numbered(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    return frame.with_columns(pl.int_range(first, first + pl.len(), dtype=pl.Int64).alias(LINE))


def save_malformed(rows: list[tuple[int, str, str]], path: Path) -> Path | None:
    if not rows:
        return None
    pl.DataFrame(rows, MALFORMED, orient="row").write_parquet(path)
    return path


def folded(name: str) -> str:
    """A name without the differences that typing it again makes: case, spacing, Unicode form."""
    return " ".join(normalize("NFKC", name).casefold().split())


def column_names(path: Path, header: Iterable[str], reading: Reading) -> list[str]:
    """A column without a name is called by its number, and a name that comes again gets one."""
    names = [re.sub(r"\s*[\r\n]\s*", " ", name).strip() for name in header]
    if len(names) > MAX_COLUMNS:
        raise BadFileError(path, f"has more than the limit of {MAX_COLUMNS:,} columns")
    if reading.columns:
        if reading.header and len(reading.columns) not in (len(names), filled_width(names)):
            raise BadFileError(
                path, f"has {len(names)} columns, and `columns` names {len(reading.columns)}"
            )
        return list(reading.columns)
    taken, seen = set(names), Counter[str]()
    for n, name in enumerate(names):
        seen[name] += 1
        if not name or seen[name] > 1:
            names[n] = f"{name}_{seen[name]}" if name else f"column_{n + 1}"
            while names[n] in taken:
                names[n] += "_"
            taken.add(names[n])
    return names


def declared_names(path: Path, names: list[str], reading: Reading) -> list[str]:
    """Return the names that a file declares, unless the mapping or a clash needs others."""
    given = column_names(path, names, replace(reading, header=True))
    is_usable = "" not in names and len(set(names)) == len(names)
    return names if is_usable and not reading.columns else given


def title_notice(path: Path, above: Sequence[Sequence[str]], line: int) -> tuple[str, ...]:
    if not any(map(filled_width, above)):
        return ()
    return (f"The header of {path} is on line {line:,}. What stands above it is passed over.",)
