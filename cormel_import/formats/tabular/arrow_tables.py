"""Cut a table that comes as a stream of batches into pieces: a frame, or a file read by pyarrow."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.arrow_columns import ArrowConverter
from cormel_import.formats.tabular.chunks import Chunk, Reading


def cut_frame(name: Path, given: Any, reading: Reading, stem: Path) -> list[Chunk]:
    """Cut a polars frame, lazy or not, or whatever offers Arrow data."""
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        schema = given.lazy().collect_schema()
        frames = given.lazy().collect_batches(chunk_size=pieces.ROWS_PER_PIECE)
        if not any("Extension(" in repr(dtype) for dtype in schema.values()):
            names = pieces.declared_names(name, schema.names(), reading)
            columns = (frame.get_columns() for frame in chain(frames, [schema.to_frame()]))
            return _saved(name, names, columns, stem)
        batches = (batch for frame in frames for batch in frame.to_arrow().to_batches())
        return cut_batches(
            ArrowConverter(name), schema.to_frame().to_arrow().schema, batches, reading, stem
        )
    if not hasattr(given, "__arrow_c_stream__"):
        given = pa.record_batch(given)
    reader = pa.RecordBatchReader.from_stream(given)
    # pandas hands over an index without a name as a column, though it only numbers the rows.
    kept = [
        n for n, column in enumerate(reader.schema) if not column.name.startswith("__index_level_")
    ]
    schema = pa.schema([reader.schema.field(n) for n in kept], reader.schema.metadata)
    return cut_batches(
        ArrowConverter(name), schema, (batch.select(kept) for batch in reader), reading, stem
    )


def cut_batches(
    converter: ArrowConverter,
    schema: Any,
    batches: Iterable[Any],
    reading: Reading,
    stem: Path,
    logical_types: Sequence[str] = (),
) -> list[Chunk]:
    """Convert Arrow batches, and keep them on disk. `logical_types` has Parquet's for each leaf."""
    index = range_index(schema)
    names = pieces.declared_names(converter.path, [*schema.names, *index], reading)

    def columns() -> Iterator[list[pl.Series]]:
        done = 0
        empty = pa.record_batch([pa.nulls(0, column.type) for column in schema], schema=schema)
        for batch in chain(batches, [empty]):
            converted = converter.columns(batch, names[: len(schema)], logical_types)
            rows = range(done, done + len(batch))
            yield [*converted, *(index_values(numbers, rows) for numbers in index.values())]
            done += len(batch)

    found = _saved(converter.path, names, columns(), stem)
    untyped = frozenset(map(column_for, converter.untyped))
    return [
        replace(piece, untyped=untyped, has_decimal_points=True, notices=tuple(converter.notices))
        for piece in found
    ]


def range_index(schema: Any) -> dict[str, range]:
    """Return a named index that pandas has stored in the metadata alone, as it does for a range."""
    described = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    return {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in described.get("index_columns", ())
        if isinstance(index, dict)
        and index["name"] is not None
        and index["name"] not in schema.names
    }


def index_values(index: range, rows: range) -> pl.Series:
    """Return the values of a range index for some of the table's rows."""
    return (
        pl.int_range(rows.start, rows.stop, dtype=pl.Int64, eager=True) * index.step + index.start
    )


def _saved(
    path: Path, names: list[str], batches: Iterable[list[pl.Series]], stem: Path
) -> list[Chunk]:
    """The last batch must be empty: it gives a table without rows its columns."""
    found: list[Chunk] = []
    first = 1
    for batch in batches:
        frame = pl.DataFrame(
            [column.alias(column_for(name)) for column, name in zip(batch, names, strict=True)]
        )
        for rows in pieces.slices(frame) if len(frame) or not found else ():
            read = pieces.saved(pieces.numbered(rows, first), Path(f"{stem}-{len(found)}"))
            found.append(
                Chunk(path, read, len(rows), int(rows.estimated_size()), schema=frame.schema)
            )
            first += len(rows)
    return found
