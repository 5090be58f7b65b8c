"""Make chunks of a table that comes as a stream of batches: a frame, or a file read by pyarrow.

A stream can be read only once, so each chunk is saved to a file that starts with `scratch_prefix`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.arrow_columns import ArrowConverter
from cormel_import.formats.tabular.chunks import (
    Chunk,
    ReadOptions,
    add_line_numbers,
    names_from_schema,
    save_frame,
    slice_frame,
)
from cormel_import.formats.tabular.threads import map_in_threads


def chunk_frame(name: Path, frame: Any, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Return the chunks of a polars frame, lazy or not, or of any object that offers Arrow data.

    `name` stands in for a file's path in messages.
    """
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _chunk_polars_frame(name, frame.lazy(), options, scratch_prefix)
    if not hasattr(frame, "__arrow_c_stream__"):
        frame = pa.record_batch(frame)
    reader = pa.RecordBatchReader.from_stream(frame)
    # pandas hands over an index without a name as a column, though it only numbers the rows.
    kept_indexes = [
        index
        for index, column in enumerate(reader.schema)
        if not column.name.startswith("__index_level_")
    ]
    schema = pa.schema(map(reader.schema.field, kept_indexes), reader.schema.metadata)
    batches = (batch.select(kept_indexes) for batch in reader)
    return chunk_batches(ArrowConverter(name), schema, batches, options, scratch_prefix)


def _chunk_polars_frame(
    name: Path, frame: pl.LazyFrame, options: ReadOptions, scratch_prefix: Path
) -> list[Chunk]:
    """Save a frame's batches directly, unless an extension type must go through the converter."""
    schema = frame.collect_schema()
    parts = frame.collect_batches(chunk_size=chunks.ROWS_PER_CHUNK)
    if any("Extension(" in repr(dtype) for dtype in schema.values()):
        batches = (batch for part in parts for batch in part.to_arrow().to_batches())
        arrow_schema = schema.to_frame().to_arrow().schema
        return chunk_batches(ArrowConverter(name), arrow_schema, batches, options, scratch_prefix)
    names = names_from_schema(name, schema.names(), options)
    columns = (part.get_columns() for part in chain(parts, [schema.to_frame()]))
    return save_batches(name, names, columns, scratch_prefix)


def chunk_batches(
    converter: ArrowConverter,
    schema: Any,
    batches: Iterable[Any],
    options: ReadOptions,
    scratch_prefix: Path,
    logical_types: Sequence[str] = (),
) -> list[Chunk]:
    """Convert and save Arrow batches. `logical_types` has Parquet's type for each leaf column."""
    range_indexes = pandas_range_indexes(schema)
    names = names_from_schema(converter.path, [*schema.names, *range_indexes], options)

    def convert_batches() -> Iterator[list[pl.Series]]:
        first_row = 0
        empty = pa.record_batch([pa.nulls(0, column.type) for column in schema], schema=schema)
        for batch in chain(batches, [empty]):
            columns = converter.convert_batch(batch, names[: len(schema)], logical_types)
            rows = pl.int_range(first_row, first_row + len(batch), dtype=pl.Int64, eager=True)
            columns += (rows * index.step + index.start for index in range_indexes.values())
            yield columns
            first_row += len(batch)

    saved = save_batches(converter.path, names, convert_batches(), scratch_prefix)
    untyped = frozenset(map(column_for, converter.untyped))
    return [
        replace(chunk, untyped=untyped, has_decimal_points=True, notices=tuple(converter.notices))
        for chunk in saved
    ]


def pandas_range_indexes(schema: Any) -> dict[str, range]:
    """Return the named indexes that pandas has stored only in the metadata, as it does a range."""
    metadata = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    return {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in metadata.get("index_columns", ())
        if isinstance(index, dict)
        and index["name"] is not None
        and index["name"] not in schema.names
    }


def save_batches(
    path: Path, names: list[str], batches: Iterable[list[pl.Series]], scratch_prefix: Path
) -> list[Chunk]:
    """Save batches as chunks. The last must be empty: it gives a table without rows its columns."""

    def pieces() -> Iterator[tuple[Path, pl.DataFrame, int, Path]]:
        first_line = 1
        numbers = count()
        for batch in batches:
            columns = zip(batch, names, strict=True)
            frame = pl.DataFrame([column.alias(column_for(name)) for column, name in columns])
            if len(frame) or first_line == 1:
                for rows in slice_frame(frame):
                    yield path, rows, first_line, Path(f"{scratch_prefix}-{next(numbers)}")
                    first_line += len(rows)

    # The next batch is read while the last ones are being written.
    return list(map_in_threads(_save_chunk, pieces()))


def _save_chunk(path: Path, rows: pl.DataFrame, first_line: int, chunk_file: Path) -> Chunk:
    read = save_frame(add_line_numbers(rows, first_line), chunk_file)
    size = int(rows.estimated_size())
    return Chunk(path, read, len(rows), size, schema=rows.schema, is_cheap_to_reread=True)
