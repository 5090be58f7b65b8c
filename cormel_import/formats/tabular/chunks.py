"""Define what the reader of every table format takes (`ReadOptions`) and returns (`Chunk`).

A *chunk* is a run of rows from one file that a worker can read as one frame. This module also has
the steps that the readers share: sizing and saving chunks, and naming columns.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.text.separators import filled_width

# Tests lower the chunk limits, so other modules read them as attributes of this module.
ROWS_PER_CHUNK = 1 << 18
BYTES_PER_CHUNK = 32 << 20
# Empty cells count too, since they take as much memory in a frame as the others.
CELLS_PER_CHUNK = 1 << 23
MAX_ROW_BYTES = 16 << 20
MAX_COLUMNS = 5_000

# The column with each row's line in its file or, in a format without lines, its number.
LINE = ":line"
# The columns that say why a row is rejected, and what it held.
REASON = ":reason"
TEXT = ":text"
FOOTER_REASON = "it looks like a total or a closing line"
REPEATED_HEADER_REASON = "it repeats the header"

_MALFORMED_SCHEMA = pl.Schema({LINE: pl.Int64(), REASON: pl.String(), TEXT: pl.String()})

# Takes a frame column, and returns True if the caller needs it.
ColumnFilter = Callable[[str], bool]


class MalformedRow(NamedTuple):
    """Represents a row that cannot be read as part of its table."""

    line: int
    reason: str
    text: str


class SettingNeededError(BadFileError):
    """A file can be read in two ways. `setting` has the source options for the likelier way."""

    def __init__(self, path: Path, cause: str, setting: dict[str, Any] | None = None) -> None:
        super().__init__(path, cause)
        self.setting = setting or {}


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read a file. Most fields are the source options of the same name in a mapping.

    If `quote` or `escape` is None, the usual form is assumed, and ambiguous text raises
    `SettingNeededError`.
    """

    format: str | None = None
    header: bool = True
    columns: tuple[str, ...] = ()
    skip: int | None = None
    separator: str | None = None
    quote: str | None = None
    encoding: str | None = None
    # The table of an SQLite file, or the sheet of a workbook.
    table: str | None = None
    # The folded names and expressions that the mapping uses. They identify the header.
    expected_names: frozenset[str] = frozenset()
    escape: str | None = "none"
    nulls: tuple[str, ...] = ()
    short_rows: str = "reject"
    # What comment lines start with: empty if there are none, and None to infer it from the file.
    comment: str | None = None
    # False if the mapping uses only columns that `expected_names` mentions.
    uses_every_column: bool = True

    def may_use(self, column: str) -> bool:
        """Return False only if the mapping certainly does not use a column."""
        is_mentioned = any(fold_name(column) in value for value in self.expected_names)
        return self.uses_every_column or not self.expected_names or is_mentioned

    def header_score(self, row: list[str]) -> int:
        """Count the expected names in a row."""
        return (
            len(self.expected_names & {fold_name(cell) for cell in row})
            if self.expected_names
            else 0
        )


@dataclass(frozen=True)
class Chunk:
    """Represents a run of rows from one file, which can be sent to a worker and read there."""

    file: Path
    # Returns the columns that pass the filter, under their escaped names, and then LINE.
    read: Callable[[ColumnFilter], pl.DataFrame]
    rows: int
    # The approximate size of the rows as text.
    bytes: int
    # What LINE counts, for messages: "line", "row" or "record".
    unit: str = "row"
    # The column types, if the file declares them. If it does not, any text may stand for dates.
    schema: pl.Schema | None = None
    # The columns whose text may stand for values of any type.
    untyped: frozenset[str] = frozenset()
    # A Parquet file of the rows that could not be read, with the columns LINE, REASON and TEXT.
    malformed: Path | None = None
    # The separator of the cells, if the file is delimited text.
    separator: str | None = None
    # Whether reading it again costs little more than reading the same rows from a spill file.
    is_cheap_to_reread: bool = False
    # Whether numbers in its `untyped` columns never have a decimal comma, as those of a sheet.
    has_decimal_points: bool = False
    # Whether the file ends within this chunk's last row, which is then malformed.
    is_cut_short: bool = False
    notices: tuple[str, ...] = field(default=(), compare=False)


def every_column(_column: str) -> bool:
    """Accept any column. This is the `ColumnFilter` for reading a whole chunk."""
    return True


def save_frame(frame: pl.DataFrame, path: Path) -> Callable[[ColumnFilter], pl.DataFrame]:
    """Write a frame that has LINE to disk, and return a `Chunk.read` function for it."""
    with path.open("wb") as stream:
        frame.write_ipc_stream(stream, compat_level=pl.CompatLevel.oldest())
    return partial(_read_saved_frame, path, frame.columns)


def _read_saved_frame(path: Path, columns: list[str], is_wanted: ColumnFilter) -> pl.DataFrame:
    """Read LINE and the wanted columns of a frame that `save_frame` wrote."""
    positions = [i for i, column in enumerate(columns) if column == LINE or is_wanted(column)]
    with path.open("rb") as stream:
        return pl.read_ipc_stream(stream, columns=positions)


def max_rows_per_chunk(columns: int) -> int:
    """Return how many rows a chunk with this many columns may have."""
    return min(ROWS_PER_CHUNK, math.ceil(CELLS_PER_CHUNK / max(columns, 1)))


def count_chunks(rows: int, columns: int, size: int) -> int:
    """Return how many chunks are needed for a table that takes `size` bytes."""
    by_rows = math.ceil(rows / max_rows_per_chunk(columns))
    by_size = math.ceil(size / BYTES_PER_CHUNK)
    return max(1, min(rows, max(by_rows, by_size)))


def slice_frame(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Cut a frame into chunk-sized slices. An empty frame gives one, which carries its columns."""
    if not len(frame):
        return iter([frame])
    rows_that_fit = BYTES_PER_CHUNK * len(frame) // max(int(frame.estimated_size()), 1)
    return frame.iter_slices(min(rows_that_fit + 1, ROWS_PER_CHUNK))


def add_line_numbers(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    """Add the column LINE, counting from `first`."""
    return frame.with_columns(pl.int_range(first, first + pl.len(), dtype=pl.Int64).alias(LINE))


def save_malformed(rows: list[MalformedRow], path: Path) -> Path | None:
    """Write the file for `Chunk.malformed` and return its path, or None if there are no rows."""
    if not rows:
        return None
    pl.DataFrame(rows, _MALFORMED_SCHEMA, orient="row").write_parquet(path)
    return path


@lru_cache(4 * MAX_COLUMNS)
def fold_name(name: str) -> str:
    """Return a name without the differences that retyping makes: case, spacing, Unicode form."""
    return " ".join(normalize("NFKC", name).casefold().split())


def names_from_header(path: Path, header: Iterable[str], options: ReadOptions) -> list[str]:
    """Return a unique name for each column: from the `columns` option, or else from the header.

    A column without a name is called `column_3`, and the second `price` is called `price_2`.
    """
    names = [re.sub(r"\s*[\r\n]\s*", " ", name).strip() for name in header]
    if len(names) > MAX_COLUMNS:
        raise BadFileError(path, f"has more than the limit of {MAX_COLUMNS:,} columns")
    if options.columns:
        if options.header and len(options.columns) not in (len(names), filled_width(names)):
            raise BadFileError(
                path, f"has {len(names)} columns, and `columns` names {len(options.columns)}"
            )
        return list(options.columns)
    taken = set(names)
    occurrences: Counter[str] = Counter()
    for index, name in enumerate(names):
        occurrences[name] += 1
        if not name or occurrences[name] > 1:
            new_name = f"{name}_{occurrences[name]}" if name else f"column_{index + 1}"
            while new_name in taken:
                new_name += "_"
            taken.add(new_name)
            names[index] = new_name
    return names


def names_from_schema(path: Path, names: list[str], options: ReadOptions) -> list[str]:
    """Return the names in a file's schema as they are, unless `columns` or a clash needs others."""
    unique_names = names_from_header(path, names, replace(options, header=True))
    are_usable = "" not in names and len(set(names)) == len(names)
    return names if are_usable and not options.columns else unique_names


def title_notices(path: Path, rows_above: Sequence[Sequence[str]], line: int) -> tuple[str, ...]:
    """Return a notice that the rows above the header are skipped, unless they are all blank."""
    if not any(map(filled_width, rows_above)):
        return ()
    return (f"The header of {path} is on line {line:,}. The lines above it are skipped.",)
