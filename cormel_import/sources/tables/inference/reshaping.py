"""A piece of a source as the mapping sees it: flat, with a row per element, and nulls for nulls."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import LINE, Chunk, folded, numbered
from cormel_import.formats.tabular.flattening import flattened
from cormel_import.formats.tabular.readers import blaming
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.model import Source


@dataclass(frozen=True)
class Split:
    """`constants` are further columns. `renames` gives its columns the names of earlier files'.

    `spellings` has those by which its file differs from the source's other files.
    """

    source: Source
    piece: Chunk
    constants: dict[str, str | None] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)
    rows_before: int = 0
    spellings: dict[str, str] = field(default_factory=dict)

    @property
    def untyped(self) -> frozenset[str]:
        return self.piece.untyped | set(map(column_for, self.constants))

    @property
    def is_json(self) -> bool:
        """Tell whether its records name their own fields, with no header or schema."""
        return self.piece.schema is None and self.piece.unit == "line" and not self.piece.separator

    def place(self, line: int) -> str:
        return f"{self.piece.file}, {self.piece.unit} {line:,}"


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column of that name; or else the only one that differs from it in case or spacing."""
    if column_for(name) in (columns := list(columns)):
        return column_for(name)
    alike = [column for column in columns if folded(name_of(column)) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def by_column(option: dict[str, str], columns: Iterable[str]) -> dict[str, str]:
    """Return the values of an option such as `types` for the columns that its names mean."""
    columns = list(columns)
    found = ((find_column(name, columns), value) for name, value in option.items())
    return {column: value for column, value in found if column}


def has_fields(name: str, columns: Iterable[str]) -> bool:
    return any(folded(name_of(column)).startswith(f"{folded(name)}.") for column in columns)


def read_split(split: Split, columns: Collection[str] | None = None) -> tuple[pl.DataFrame, int]:
    """At least these columns, if it has them; and how many rows had nothing to explode."""
    names = [name.split(".") for name in (*map(name_of, columns or ()), *split.source.explode)]
    outer = {folded(".".join(parts[: n + 1])) for parts in names for n in range(len(parts))}

    def wanted(column: str) -> bool:
        return columns is None or folded(name_of(column)) in outer

    with blaming(split.piece.file):
        frame, childless = shaped(split, split.piece.read(wanted))
    return frame.rename(split.renames, strict=False), childless


def no_rows(split: Split, schema: Any) -> pl.DataFrame:
    with blaming(split.piece.file):
        return shaped(split, numbered(schema.to_frame(), 1))[0]


def shaped(split: Split, frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    source, childless = split.source, 0
    constants = {
        column_for(name): pl.lit(value, pl.String) for name, value in split.constants.items()
    }
    frame = flattened(
        frame.with_columns(v.alias(n) for n, v in constants.items() if n not in frame)
    )
    frame = _with_lists(source, _with_nulls(source, frame), exploded=[])
    for done, name in enumerate(source.explode, 1):
        column = find_column(name, frame.columns)
        # Some writers leave out the list around a single record or value.
        if column is None and has_fields(name, frame.columns):
            continue
        if column is None or frame[column].dtype == pl.Null:
            return frame.clear(), childless + len(frame)
        if frame[column].dtype != pl.List and split.is_json:
            continue
        if frame[column].dtype != pl.List:
            raise Mistake(
                (*source.at, "explode"),
                f"{name} is no list in {split.piece.file}. For text, give its separator in `split`",
            )
        childless += int((frame[column].list.len().fill_null(0) == 0).sum())
        frame = flattened(frame.explode(column, empty_as_null=False, keep_nulls=False))
        frame = _with_lists(source, _with_nulls(source, frame), source.explode[:done])
    if source.row_number:
        first = split.rows_before + 1
        numbers = pl.int_range(first, first + pl.len(), dtype=pl.Int64)
        frame = frame.with_columns(numbers.alias(column_for(source.row_number)))
    return frame.select(pl.exclude(LINE), LINE), childless


def _with_nulls(source: Source, frame: pl.DataFrame) -> pl.DataFrame:
    nulls = source.reading.nulls
    if not nulls:
        return frame
    texts = [pl.col(column.name) for column in frame if column.dtype == pl.String]
    return frame.with_columns(pl.when(~t.str.strip_chars().is_in(nulls)).then(t) for t in texts)


def _with_lists(source: Source, frame: pl.DataFrame, exploded: list[str]) -> pl.DataFrame:
    for name, separator in source.split.items():
        column = find_column(name, frame.columns)
        if (
            column
            and not find_column(name, map(column_for, exploded))
            and not frame[column].dtype.is_nested()
        ):
            items = pl.col(column).cast(pl.String).str.split(separator)
            trimmed = items.list.eval(pl.element().str.strip_chars())
            frame = frame.with_columns(trimmed.list.filter(pl.element() != ""))
    return frame
