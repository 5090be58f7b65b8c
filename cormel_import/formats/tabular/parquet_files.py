"""Parquet files. polars reads the usual ones in place, and pyarrow those that polars cannot."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import is_packed, unpacked
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.arrow_columns import ArrowConverter, needs_conversion
from cormel_import.formats.tabular.arrow_tables import cut_batches, range_index
from cormel_import.formats.tabular.chunks import Chunk, Reading, Wanted
from cormel_import.formats.tabular.flattening import flattened, leaves
from cormel_import.formats.text.uuids import as_uuids

# The logical types that polars refuses, or reads as bytes.
_FOR_PYARROW = {"JSON", "ENUM", "BSON", "INTERVAL", "GEOMETRY", "GEOGRAPHY", "UNDEFINED", "UUID"}
# polars gives this for an INT96 timestamp outside the years 1677 to 2262.
_SATURATED = 2**63 - 1


@dataclass(frozen=True)
class _InPlace:
    """A file that polars reads. `names` has all its columns, and the sets some that it converts."""

    location: Path
    names: list[str]
    uuids: frozenset[str]
    in_microseconds: frozenset[str] = frozenset()

    def read(self, rows: range, wanted: Wanted) -> pl.DataFrame:
        """Read the wanted columns of some rows."""
        columns = [pl.nth(n).alias(name) for n, name in enumerate(self.names) if wanted(name)]
        frame = _scan(self.location).slice(rows.start, len(rows)).select(columns)
        converted = map(self.converted, frame.collect(engine="in-memory"))
        lines = pl.int_range(rows.start + 1, rows.stop + 1, eager=True)
        return pl.DataFrame([*converted, lines.alias(pieces.LINE)])

    def converted(self, column: pl.Series) -> pl.Series:
        """Return a column in the type that its pieces declare."""
        if column.name in self.uuids:
            return as_uuids(column)
        return column.dt.cast_time_unit("us") if column.name in self.in_microseconds else column


def columns(path: Path, reading: Reading) -> list[str] | None:
    """Return the names of the file's columns, unless it must be unpacked first."""
    if is_packed(path):
        return None
    with path.open("rb") as stream:
        schema = pyarrow.parquet.read_schema(stream)
    return pieces.declared_names(path, [*schema.names, *range_index(schema)], reading)


def cut(path: Path, reading: Reading, stem: Path) -> list[Chunk]:
    """Cut a file into pieces, which are copies only if pyarrow must read it."""
    location = unpacked(path, stem)
    with location.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        converter = ArrowConverter(path)
        for name in json.loads((file.metadata.metadata or {}).get(b"geo", "{}")).get("columns", ()):
            converter.note_storage(name, "geometry")
        in_place = _in_place(path, location, file, reading)
        if in_place is None:
            unit = "us" if _has_far_timestamps(path, stream, file) else "ns"
            file = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit=unit)
            _check_range_index(path, file)
            logical_types = [leaf.logical_type.type for leaf in _leaves(file)]
            return cut_batches(
                converter, file.schema_arrow, _batches(file), reading, stem, logical_types
            )
    empty = _scan(location).collect_schema().to_frame()
    schema = pl.Schema(
        {
            name: in_place.converted(c.alias(name)).dtype
            for name, c in zip(in_place.names, empty, strict=True)
        }
    )
    notices = tuple(converter.notices)
    return [
        Chunk(
            path,
            partial(in_place.read, rows),
            len(rows),
            size,
            schema=schema,
            is_quick=True,
            notices=notices,
        )
        for rows, size in _row_ranges(file.metadata)
    ]


def _in_place(path: Path, location: Path, file: Any, reading: Reading) -> _InPlace | None:
    """Return how polars can read the file, or None if it would fail or change a value."""
    schema = file.schema_arrow
    by_type = {leaf.path: leaf.logical_type.type for leaf in _leaves(file)}
    uuids = {name for name in schema.names if by_type.get(name) == "UUID"}
    if (
        any(kind in _FOR_PYARROW for name, kind in by_type.items() if name not in uuids)
        or any(needs_conversion(column) for column in schema if column.name not in uuids)
        or any(map(_is_old_instant, _leaves(file)))
        or len(set(schema.names)) < len(schema)
        or range_index(schema)
        or not _has_usual_row_groups(file.metadata)
    ):
        return None
    try:
        _scan(location).collect_schema()
    except pl.exceptions.PolarsError:
        return None
    declared = pieces.declared_names(path, schema.names, reading)
    names = dict(zip(schema.names, map(column_for, declared), strict=True))
    in_place = _InPlace(location, list(names.values()), frozenset(names[name] for name in uuids))
    int96_names = _int96_columns(file)
    int96 = {names[name] for name in int96_names}
    has_nanoseconds = set()
    for rows, _ in _row_ranges(file.metadata) if int96 else ():
        for column in in_place.read(rows, int96.__contains__).drop(pieces.LINE):
            for nanoseconds in _timestamps(column):
                if nanoseconds.max() == _SATURATED:
                    return None
                if (nanoseconds % 1_000 != 0).any() or column.dtype != pl.Datetime:
                    has_nanoseconds.add(column.name)
    # Microseconds reach the year 9999, which another file of the same table may have.
    top_level = {names[name] for name in int96_names if name in by_type}
    return replace(in_place, in_microseconds=frozenset(top_level - has_nanoseconds))


def _is_old_instant(leaf: Any) -> bool:
    """Tell whether a timestamp has only the old annotation, which means UTC, but not to polars."""
    if leaf.logical_type.type != "TIMESTAMP":
        return False
    return bool(json.loads(leaf.logical_type.to_json())["is_from_converted_type"])


def _has_usual_row_groups(metadata: Any) -> bool:
    """polars trusts the footer's count of rows, and splits the bytes of floats alone."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = (group.column(n) for group in groups[:1] for n in range(group.num_columns))
    return sum(group.num_rows for group in groups) == metadata.num_rows and not any(
        "BYTE_STREAM_SPLIT" in chunk.encodings and chunk.physical_type not in ("FLOAT", "DOUBLE")
        for chunk in chunks
    )


def _has_far_timestamps(path: Path, stream: Any, file: Any) -> bool:
    """Tell whether an INT96 timestamp lies outside the years that nanoseconds reach."""
    names = _int96_columns(file)
    if not names:
        return False
    is_far = has_nanoseconds = False
    coarse = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    for name in names:
        for fine_batch, coarse_batch in zip(
            _batches(file, [name]), _batches(coarse, [name]), strict=True
        ):
            fine_columns, coarse_columns = (
                _timestamps(pl.Series(b.column(0))) for b in (fine_batch, coarse_batch)
            )
            for nanoseconds, microseconds in zip(fine_columns, coarse_columns, strict=True):
                is_in_range = nanoseconds // 1_000 == microseconds
                is_far |= not is_in_range.all()
                has_nanoseconds |= (is_in_range & (nanoseconds % 1_000 != 0)).any()
    if is_far and has_nanoseconds:
        raise BadFileError(
            path,
            f"has INT96 timestamps, in {', '.join(names)}, of which some have nanoseconds and some "
            "lie outside the years 1677 to 2262. No one type holds both: save them in microseconds",
        )
    return is_far


def _check_range_index(path: Path, file: Any) -> None:
    for name, index in range_index(file.schema_arrow).items():
        if len(index) != file.metadata.num_rows:
            raise BadFileError(
                path,
                f"keeps pandas' index {name} only in its metadata, which is for {len(index):,} "
                f"rows and not for its {file.metadata.num_rows:,}. Save it again with index=True",
            )


def _leaves(file: Any) -> Iterator[Any]:
    return map(file.schema.column, range(len(file.schema)))


def _int96_columns(file: Any) -> list[str]:
    """Name the outermost columns that hold timestamps in the old form of Spark, Hive and Impala."""
    paths = [leaf.path for leaf in _leaves(file) if leaf.physical_type == "INT96"]
    names = file.schema_arrow.names if paths else []
    return [name for name in names if any(f"{path}.".startswith(f"{name}.") for path in paths)]


def _timestamps(column: pl.Series) -> list[pl.Series]:
    values = (leaf for field in flattened(column.to_frame()) for leaf in leaves(field))
    return [leaf.alias("").to_physical() for leaf in values if leaf.dtype == pl.Datetime]


def _batches(file: Any, names: list[str] | None = None) -> Iterator[Any]:
    """Yield batches that are about as large as a piece."""
    rows = max((len(rows) for rows, _ in _row_ranges(file.metadata)), default=0)
    batches: Iterator[Any] = file.iter_batches(max(rows, 1), columns=names)
    return batches


def _row_ranges(metadata: Any) -> Iterator[tuple[range, int]]:
    """Small row groups are taken together, and large ones in parts. Each range has its bytes."""
    runs = [(0, 0)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        joined = (runs[-1][0] + group.num_rows, runs[-1][1] + group.total_byte_size)
        if runs[-1][0] and pieces.pieces_for(*joined) > 1:
            runs.append((group.num_rows, group.total_byte_size))
        else:
            runs[-1] = joined
    start = 0
    for rows, size in runs:
        steps = pieces.pieces_for(rows, size)
        cuts = (start + rows * step // steps for step in range(steps + 1))
        yield from ((range(a, b), size // steps) for a, b in pairwise(cuts))
        start += rows


def _scan(location: Path) -> pl.LazyFrame:
    return pl.scan_parquet(location, glob=False, hive_partitioning=False)
