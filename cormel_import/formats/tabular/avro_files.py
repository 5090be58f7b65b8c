"""Avro files as tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.files.decompression import unpacked
from cormel_import.formats.avro.container import FileSplit, open_container, read_blocks
from cormel_import.formats.avro.frames import FrameDecoder
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.chunks import Chunk, Reading, Wanted

# What Avro's codecs make of its size, at most.
_PACKING = 8


def cut(path: Path, reading: Reading, stem: Path) -> Iterator[Chunk]:
    file = replace(open_container(unpacked(path, stem)), path=path)
    decoder = FrameDecoder(file)
    declared = pieces.declared_names(path, list(decoder.schema), reading)
    names = dict(zip(decoder.schema, map(column_for, declared), strict=True))
    schema = pl.Schema({names[name]: dtype for name, dtype in decoder.schema.items()})
    notices = tuple(
        f"In {path}, {name} is passed over: it holds records of its own kind, to any depth."
        for name in decoder.recursive
    )
    spans, rows = [FileSplit(file, file.body, file.body)], [0]
    for block in read_blocks(FileSplit(file, file.body, file.size), inflated=False):
        if (
            rows[-1]
            and pieces.pieces_for(rows[-1] + block.count, _PACKING * (block.end - spans[-1].start))
            > 1
        ):
            spans.append(FileSplit(file, block.start, block.start))
            rows.append(0)
        spans[-1], rows[-1] = replace(spans[-1], end=block.end), rows[-1] + block.count
    untyped = frozenset(names.get(name, column_for(name)) for name in decoder.wide_decimals)
    first = 1
    for span, count in zip(spans, rows, strict=True):
        read, size = partial(_read_avro, span, names, first), 2 * (span.end - span.start)
        yield Chunk(
            path,
            read,
            count,
            size,
            "record",
            schema,
            untyped,
            has_decimal_points=True,
            notices=notices,
        )
        first += count


def _read_avro(span: FileSplit, names: dict[str, str], first: int, wanted: Wanted) -> pl.DataFrame:
    records = FrameDecoder(span.file).read(span)
    records = pieces.numbered(pl.DataFrame([c.alias(names[c.name]) for c in records]), first)
    return records.select(*filter(wanted, names.values()), pieces.LINE)
