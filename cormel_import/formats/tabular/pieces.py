"""What every format of tables has in common: how it is to be read, and the pieces that it gives."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median_low
from unicodedata import normalize

import polars as pl

from cormel_import.errors import BadFileError

ROWS_PER_PIECE, BYTES_PER_PIECE = 1 << 18, 32 << 20
MAX_ROW_BYTES = 16 << 20
MAX_COLUMNS = 5_000
HEADER_WITHIN_ROWS = 100

# Each row's line in its file or, where there are no lines, its number.
LINE = ":line"
REASON, TEXT = ":reason", ":text"
MALFORMED = pl.Schema({LINE: pl.Int64(), REASON: pl.String(), TEXT: pl.String()})
FOOTER_REASON = "it is the last row, and looks like a total or a closing line"
_FOOTER = r"(?i)((grand |sub)?totals?|sum|summe|gesamt):?|```|\([0-9]+ rows?\)"

# Says of a column's name whether it is needed.
Wanted = Callable[[str], bool]


@dataclass(frozen=True)
class Reading:
    """What the user has said of a file. `expected` are names by which its header can be told."""

    format: str | None = None
    header: bool = True
    columns: tuple[str, ...] = ()
    skip: int | None = None
    separator: str | None = None
    quote: str = '"'
    encoding: str | None = None
    table: str | None = None
    expected: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Piece:
    """Some rows of `file`. `read` gives the wanted columns, named by `column_for`, and then LINE.

    `bytes` is about the size of their text. `schema` is there if the file declares its types. Else,
    text may stand for dates; and that of the `untyped` columns, for any type.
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


def find_header(rows: Sequence[Sequence[str]], expected: frozenset[str]) -> int:
    """The row with the most expected names; or else the first that is as wide as most."""
    known = [len(expected & {folded(cell) for cell in row}) for row in rows]
    reaches = [reach(row) for row in rows]
    usual = median_low(filter(None, reaches))
    return min(range(len(rows)), key=lambda n: (-known[n], reaches[n] < usual))


def reach(row: Sequence[str]) -> int:
    """How many cells it has, less the empty ones at its end."""
    return max((n for n, cell in enumerate(row, 1) if cell.strip()), default=0)


def is_footer(last: Sequence[str | None], above: Sequence[str | None]) -> bool:
    """Whether a table's last row sums it up, or ends its code block: a firm may be called Total."""
    first, first_above = (next(filter(None, row), "").strip() for row in (last, above))
    return bool(re.fullmatch(_FOOTER, first)) and (not all(last) or first_above[:1].isdigit())


def column_names(path: Path, header: Iterable[str], reading: Reading) -> list[str]:
    """A column without a name is called by its number, and a name that comes again gets one."""
    names = [re.sub(r"\s*[\r\n]\s*", " ", name).strip() for name in header]
    if len(names) > MAX_COLUMNS:
        raise BadFileError(path, f"has more than the limit of {MAX_COLUMNS:,} columns")
    if reading.columns:
        if reading.header and len(reading.columns) not in (len(names), reach(names)):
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


def title_notice(path: Path, above: Sequence[Sequence[str]], line: int) -> tuple[str, ...]:
    if not any(map(reach, above)):
        return ()
    return (f"The header of {path} is on line {line:,}. What stands above it is passed over.",)
