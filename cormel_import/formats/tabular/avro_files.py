"""Read an Avro file as a table. Each chunk is a run of the file's blocks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.files.decompression import decompressed_path
from cormel_import.formats.avro.container import FileSplit, open_container, read_blocks
from cormel_import.formats.avro.frames import FrameDecoder
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    LINE,
    Chunk,
    ColumnFilter,
    ReadOptions,
    add_line_numbers,
    count_chunks,
    names_from_schema,
)

# The most that Avro's codecs are assumed to shrink the data.
_COMPRESSION_RATIO = 8
# The assumed size of the records as text, for each byte in the file.
_TEXT_BYTES_PER_BYTE = 2


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> Iterator[Chunk]:
    """Yield the file's chunks. No block is decompressed until its chunk is read."""
    container = replace(open_container(decompressed_path(path, scratch_prefix)), path=path)
    decoder = FrameDecoder(container)
    names = names_from_schema(path, list(decoder.schema), options)
    column_by_field = dict(zip(decoder.schema, map(column_for, names), strict=True))
    schema = pl.Schema({column_by_field[name]: dtype for name, dtype in decoder.schema.items()})
    notices = tuple(
        f"In {path}, {name} is skipped: it holds records of its own type, to any depth."
        for name in decoder.recursive
    )
    untyped = frozenset(
        column_by_field.get(name, column_for(name)) for name in decoder.wide_decimals
    )
    first_record = 1
    body = FileSplit(container, container.body_start, container.size)
    for split, records in _group_blocks(body, len(schema)):
        yield Chunk(
            path,
            partial(_read_chunk, split, column_by_field, first_record),
            rows=records,
            bytes=_TEXT_BYTES_PER_BYTE * (split.end - split.start),
            unit="record",
            schema=schema,
            untyped=untyped,
            has_decimal_points=True,
            notices=notices,
        )
        first_record += records


def _group_blocks(body: FileSplit, columns: int) -> Iterator[tuple[FileSplit, int]]:
    """Yield runs of blocks that each fit in a chunk, with their numbers of records."""
    split = replace(body, end=body.start)
    records = 0
    for block in read_blocks(body, decompress=False):
        size = _COMPRESSION_RATIO * (block.end - split.start)
        if records and count_chunks(records + block.count, columns, size) > 1:
            yield split, records
            split = replace(split, start=block.start)
            records = 0
        split = replace(split, end=block.end)
        records += block.count
    yield split, records


def _read_chunk(
    split: FileSplit, column_by_field: dict[str, str], first_record: int, is_wanted: ColumnFilter
) -> pl.DataFrame:
    fields = FrameDecoder(split.file).read(split)
    records = pl.DataFrame([values.alias(column_by_field[values.name]) for values in fields])
    records = add_line_numbers(records, first_record)
    return records.select(*filter(is_wanted, column_by_field.values()), LINE)
