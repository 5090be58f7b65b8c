"""Read a Parquet file as a table.

polars reads most files in place, one range of rows for each chunk. A file that polars would refuse
or misread is read by pyarrow instead, converted, and saved as chunks.

*INT96* is the legacy timestamp type of Spark, Hive and Impala. It has nanoseconds and any year,
but a 64-bit timestamp has only one of the two, so the values decide which unit is used.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import decompressed_path, is_compressed
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.arrow_columns import ArrowConverter, needs_conversion
from cormel_import.formats.tabular.arrow_tables import chunk_batches, pandas_range_indexes
from cormel_import.formats.tabular.chunks import (
    LINE,
    Chunk,
    ColumnFilter,
    ReadOptions,
    count_chunks,
    names_from_schema,
)
from cormel_import.formats.tabular.flattening import flatten, leaf_columns
from cormel_import.formats.text.uuids import format_uuids

# The logical types that polars refuses, or reads as bytes.
_TYPES_NEEDING_PYARROW = {
    "JSON",
    "ENUM",
    "BSON",
    "INTERVAL",
    "GEOMETRY",
    "GEOGRAPHY",
    "UNDEFINED",
    "UUID",
}
# polars gives this for an INT96 timestamp outside the years 1677 to 2262.
_INT96_OVERFLOW = 2**63 - 1


@dataclass(frozen=True)
class _PolarsReader:
    """Reads ranges of rows from a Parquet file in place."""

    # The file itself, or its decompressed copy.
    location: Path
    # The type that polars gives each column, by the column's escaped name, in file order.
    dtypes: dict[str, Any]
    uuid_columns: frozenset[str]
    # The INT96 columns that are converted from nanoseconds to microseconds.
    microsecond_columns: frozenset[str] = frozenset()

    def read(self, rows: range, is_wanted: ColumnFilter) -> pl.DataFrame:
        """Read the wanted columns of some rows."""
        columns = [
            pl.nth(index).alias(name) for index, name in enumerate(self.dtypes) if is_wanted(name)
        ]
        frame = _scan(self.location).slice(rows.start, len(rows)).select(columns)
        converted = map(self._convert, frame.collect(engine="in-memory"))
        lines = pl.int_range(rows.start + 1, rows.stop + 1, eager=True)
        return pl.DataFrame([*converted, lines.alias(LINE)])

    def schema(self) -> pl.Schema:
        """Return the types of the columns as `read` gives them."""
        empty = pl.Schema(self.dtypes).to_frame()
        return pl.Schema({column.name: self._convert(column).dtype for column in empty})

    def _convert(self, column: pl.Series) -> pl.Series:
        if column.name in self.uuid_columns:
            return format_uuids(column)
        if column.name in self.microsecond_columns:
            return column.dt.cast_time_unit("us")
        return column


class _RowRange(NamedTuple):
    """Holds the rows of one chunk, and their uncompressed size in bytes."""

    rows: range
    size: int


def column_names(path: Path, options: ReadOptions) -> list[str] | None:
    """Return the names of the file's columns, or None if it must be decompressed first."""
    if is_compressed(path):
        return None
    with path.open("rb") as stream:
        schema = pyarrow.parquet.read_schema(stream)
    return names_from_schema(path, [*schema.names, *pandas_range_indexes(schema)], options)


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Return the file's chunks, which are copies only if pyarrow must read it."""
    location = decompressed_path(path, scratch_prefix)
    with location.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        converter = ArrowConverter(path)
        geo_metadata = json.loads((file.metadata.metadata or {}).get(b"geo", "{}"))
        for name in geo_metadata.get("columns", ()):
            converter.note_unsupported_type(name, "geometry")
        reader = _make_polars_reader(path, location, file, options)
        if reader is None:
            unit = "us" if _has_out_of_range_timestamps(path, stream, file) else "ns"
            file = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit=unit)
            _check_range_indexes(path, file)
            logical_types = [leaf.logical_type.type for leaf in _schema_leaves(file)]
            batches = _read_batches(file)
            return chunk_batches(
                converter, file.schema_arrow, batches, options, scratch_prefix, logical_types
            )
    schema = reader.schema()
    return [
        Chunk(
            path,
            partial(reader.read, rows),
            rows=len(rows),
            bytes=size,
            schema=schema,
            is_cheap_to_reread=True,
            notices=tuple(converter.notices),
        )
        for rows, size in _row_ranges(file.metadata)
    ]


def _make_polars_reader(
    path: Path, location: Path, file: Any, options: ReadOptions
) -> _PolarsReader | None:
    """Return a reader for the file, or None if polars would fail or change a value."""
    schema = file.schema_arrow
    logical_types = {leaf.path: leaf.logical_type.type for leaf in _schema_leaves(file)}
    # The reader converts UUIDs itself, but only those that are not nested.
    uuid_names = {name for name in schema.names if logical_types.get(name) == "UUID"}
    other_types = {logical_types[name] for name in logical_types.keys() - uuid_names}
    if (
        other_types & _TYPES_NEEDING_PYARROW
        or any(needs_conversion(column) for column in schema if column.name not in uuid_names)
        or any(map(_is_legacy_utc_timestamp, _schema_leaves(file)))
        or len(set(schema.names)) < len(schema)
        or pandas_range_indexes(schema)
        or not _has_usual_row_groups(file.metadata)
    ):
        return None
    try:
        dtypes = _scan(location).collect_schema().dtypes()
    except pl.exceptions.PolarsError:
        return None
    columns = list(map(column_for, names_from_schema(path, schema.names, options)))
    column_by_name = dict(zip(schema.names, columns, strict=True))
    uuid_columns = frozenset(column_by_name[name] for name in uuid_names)
    reader = _PolarsReader(location, dict(zip(columns, dtypes, strict=True)), uuid_columns)
    int96_columns = {column_by_name[name] for name in _int96_column_names(file)}
    return _choose_int96_units(reader, int96_columns, file.metadata) if int96_columns else reader


def _choose_int96_units(
    reader: _PolarsReader, int96_columns: set[str], metadata: Any
) -> _PolarsReader | None:
    """Use microseconds for the INT96 columns that lose nothing by it. Return None on overflow.

    Microseconds reach the year 9999, which another file of the same table may have.
    """
    microsecond_columns = {name for name in int96_columns if reader.dtypes[name] == pl.Datetime}
    for rows, _ in _row_ranges(metadata):
        for column in reader.read(rows, int96_columns.__contains__).drop(LINE):
            for nanoseconds in _timestamp_values(column):
                if nanoseconds.max() == _INT96_OVERFLOW:
                    return None
                if (nanoseconds % 1_000 != 0).any():
                    microsecond_columns.discard(column.name)
    return replace(reader, microsecond_columns=frozenset(microsecond_columns))


def _is_legacy_utc_timestamp(leaf: Any) -> bool:
    """Return True for a timestamp with only the old annotation: UTC, but not to polars."""
    if leaf.logical_type.type != "TIMESTAMP":
        return False
    return bool(json.loads(leaf.logical_type.to_json())["is_from_converted_type"])


def _has_usual_row_groups(metadata: Any) -> bool:
    """Return False if the footer miscounts the rows, or a column has an encoding polars lacks.

    polars trusts the footer's count, and reads BYTE_STREAM_SPLIT only for floats.
    """
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    if sum(group.num_rows for group in groups) != metadata.num_rows:
        return False
    columns = (group.column(index) for group in groups[:1] for index in range(group.num_columns))
    return not any(
        "BYTE_STREAM_SPLIT" in column.encodings and column.physical_type not in ("FLOAT", "DOUBLE")
        for column in columns
    )


def _has_out_of_range_timestamps(path: Path, stream: Any, file: Any) -> bool:
    """Return True if an INT96 timestamp lies outside the years that nanoseconds reach."""
    names = _int96_column_names(file)
    if not names:
        return False
    is_out_of_range = has_nanoseconds = False
    coarse = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    for name in names:
        batch_pairs = zip(_read_batches(file, [name]), _read_batches(coarse, [name]), strict=True)
        for fine_batch, coarse_batch in batch_pairs:
            fine_columns = _timestamp_values(pl.Series(fine_batch.column(0)))
            coarse_columns = _timestamp_values(pl.Series(coarse_batch.column(0)))
            for nanoseconds, microseconds in zip(fine_columns, coarse_columns, strict=True):
                # Out of range, the nanoseconds overflow, and so disagree with the microseconds.
                is_in_range = nanoseconds // 1_000 == microseconds
                is_out_of_range |= not is_in_range.all()
                has_nanoseconds |= (is_in_range & (nanoseconds % 1_000 != 0)).any()
    if is_out_of_range and has_nanoseconds:
        raise BadFileError(
            path,
            f"has INT96 timestamps, in {', '.join(names)}, of which some have nanoseconds and some "
            "lie outside the years 1677 to 2262. No one type holds both: save them in microseconds",
        )
    return is_out_of_range


def _check_range_indexes(path: Path, file: Any) -> None:
    """Raise if pandas' metadata has an index for another number of rows than the file has."""
    for name, index in pandas_range_indexes(file.schema_arrow).items():
        if len(index) != file.metadata.num_rows:
            raise BadFileError(
                path,
                f"keeps pandas' index {name} only in its metadata, which is for {len(index):,} "
                f"rows and not for its {file.metadata.num_rows:,}. Save it again with index=True",
            )


def _schema_leaves(file: Any) -> Iterator[Any]:
    """Return the descriptions of the file's physical columns: one for each scalar field."""
    return map(file.schema.column, range(len(file.schema)))


def _int96_column_names(file: Any) -> list[str]:
    """Return the names of the outermost columns that hold INT96 timestamps at any depth."""
    paths = [leaf.path for leaf in _schema_leaves(file) if leaf.physical_type == "INT96"]
    names = file.schema_arrow.names if paths else []
    return [name for name in names if any(f"{path}.".startswith(f"{name}.") for path in paths)]


def _timestamp_values(column: pl.Series) -> list[pl.Series]:
    """Return a column's timestamps, at any depth, as integers in their own unit."""
    leaves = (leaf for field in flatten(column.to_frame()) for leaf in leaf_columns(field))
    return [leaf.alias("").to_physical() for leaf in leaves if leaf.dtype == pl.Datetime]


def _read_batches(file: Any, names: list[str] | None = None) -> Iterator[Any]:
    """Read the file with pyarrow, in batches that are about as large as a chunk."""
    batch_rows = max((len(rows) for rows, _ in _row_ranges(file.metadata)), default=0)
    batches: Iterator[Any] = file.iter_batches(max(batch_rows, 1), columns=names)
    return batches


def _row_ranges(metadata: Any) -> Iterator[_RowRange]:
    """Divide the file's rows into chunks. Small row groups are joined, and large ones are cut."""
    start = 0
    for rows, size in _join_row_groups(metadata):
        parts = count_chunks(rows, metadata.num_columns, size)
        boundaries = (start + rows * part // parts for part in range(parts + 1))
        for first, stop in pairwise(boundaries):
            yield _RowRange(range(first, stop), size // parts)
        start += rows


def _join_row_groups(metadata: Any) -> Iterator[tuple[int, int]]:
    """Yield the rows and the bytes of each run of row groups that fits in a chunk, or of one."""
    rows = size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        joined_rows = rows + group.num_rows
        if (
            rows
            and count_chunks(joined_rows, metadata.num_columns, size + group.total_byte_size) > 1
        ):
            yield rows, size
            rows = size = 0
        rows += group.num_rows
        size += group.total_byte_size
    yield rows, size


def _scan(location: Path) -> pl.LazyFrame:
    return pl.scan_parquet(location, glob=False, hive_partitioning=False)
