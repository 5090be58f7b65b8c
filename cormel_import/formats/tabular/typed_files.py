"""Tables that declare their types: Parquet, Avro, and frames in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.files.opening import is_packed, unpacked
from cormel_import.formats.avro.container import Span, open_container, read_blocks
from cormel_import.formats.avro.frames import FrameDecoder
from cormel_import.formats.columns import column_for
from cormel_import.formats.tabular import pieces
from cormel_import.formats.tabular.pieces import Piece, Reading, Wanted
from cormel_import.formats.uuids import as_uuids

# What Avro's codecs make of its size, at most.
_PACKING = 8


def parquet_columns(path: Path, reading: Reading) -> list[str] | None:
    if is_packed(path):
        return None
    with path.open("rb") as stream:
        return list(_names(path, list(pl.read_parquet_schema(stream)), reading).values())


def cut_parquet(path: Path, reading: Reading, stem: Path) -> Iterator[Piece]:
    import pyarrow.parquet

    location = unpacked(path, stem)
    with location.open("rb") as stream:
        found, schema = pyarrow.parquet.read_metadata(stream), _scan(location).collect_schema()
    names = {old: column_for(new) for old, new in _names(path, list(schema), reading).items()}
    leaves = map(found.schema.column, range(found.num_columns))
    uuids = {
        names[own.path] for own in leaves if own.logical_type.type == "UUID" and own.path in names
    }
    schema = pl.Schema({n: pl.String if n in uuids else schema[old] for old, n in names.items()})
    for rows, size in _row_ranges(found):
        read = partial(_read_parquet, location, list(schema), uuids, rows)
        yield Piece(path, read, len(rows), size, schema=schema, is_quick=True)


def _row_ranges(metadata: Any) -> Iterator[tuple[range, int]]:
    """Small row groups are taken together, and large ones in parts. Each range has its bytes."""
    runs = [(0, 0)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        joined = (runs[-1][0] + group.num_rows, runs[-1][1] + group.total_byte_size)
        if runs[-1][0] and _steps(*joined) > 1:
            runs.append((group.num_rows, group.total_byte_size))
        else:
            runs[-1] = joined
    start = 0
    for rows, size in runs:
        steps = _steps(rows, size)
        cuts = (start + rows * step // steps for step in range(steps + 1))
        yield from ((range(a, b), size // steps) for a, b in pairwise(cuts))
        start += rows


def cut_avro(path: Path, reading: Reading, stem: Path) -> Iterator[Piece]:
    file = replace(open_container(unpacked(path, stem)), path=path)
    decoder = FrameDecoder(file)
    names = {
        old: column_for(new) for old, new in _names(path, list(decoder.schema), reading).items()
    }
    schema = pl.Schema({names[name]: dtype for name, dtype in decoder.schema.items()})
    notices = tuple(
        f"In {path}, {name} is passed over: it holds records of its own kind, to any depth."
        for name in decoder.recursive
    )
    spans, rows = [Span(file, file.body, file.body)], [0]
    for block in read_blocks(Span(file, file.body, file.size), inflated=False):
        if (
            rows[-1]
            and _steps(rows[-1] + block.count, _PACKING * (block.end - spans[-1].start)) > 1
        ):
            spans.append(Span(file, block.start, block.start))
            rows.append(0)
        spans[-1], rows[-1] = replace(spans[-1], end=block.end), rows[-1] + block.count
    first = 1
    for span, count in zip(spans, rows, strict=True):
        read, size = partial(_read_avro, span, names, first), 2 * (span.end - span.start)
        yield Piece(path, read, count, size, "record", schema, notices=notices)
        first += count


def cut_frame(name: Path, given: Any, reading: Reading, stem: Path) -> Iterator[Piece]:
    """`given` is a polars frame, lazy or not, or whatever offers Arrow data."""
    frame = given if isinstance(given, pl.LazyFrame) else pl.DataFrame(given).lazy()
    names = _names(name, frame.collect_schema().names(), reading)
    frame = frame.select(pl.nth(n).alias(column_for(new)) for n, new in enumerate(names.values()))
    schema, first, number = frame.collect_schema(), 1, 0
    for batch in frame.collect_batches(chunk_size=pieces.ROWS_PER_PIECE):
        for rows in pieces.slices(batch):
            read = pieces.saved(pieces.numbered(rows, first), Path(f"{stem}-{number}"))
            yield Piece(name, read, len(rows), int(rows.estimated_size()), schema=schema)
            first, number = first + len(rows), number + 1
    if not number:
        yield Piece(
            name, pieces.saved(pieces.numbered(schema.to_frame(), 1), stem), 0, 0, schema=schema
        )


def _names(path: Path, own: list[str], reading: Reading) -> dict[str, str]:
    given = pieces.column_names(path, own, replace(reading, header=True))
    return dict(zip(own, given if reading.columns or "" in own else own, strict=True))


def _steps(rows: int, size: int) -> int:
    return max(
        1, min(rows, max(-(-rows // pieces.ROWS_PER_PIECE), -(-size // pieces.BYTES_PER_PIECE)))
    )


def _scan(location: Path) -> pl.LazyFrame:
    return pl.scan_parquet(location, glob=False, hive_partitioning=False)


def _read_parquet(
    location: Path, names: list[str], uuids: set[str], rows: range, wanted: Wanted
) -> pl.DataFrame:
    columns = [pl.nth(n).alias(name) for n, name in enumerate(names) if wanted(name)]
    found = _scan(location).slice(rows.start, len(rows)).select(columns).collect(engine="in-memory")
    found = found.with_columns(as_uuids(own) for own in found if own.name in uuids)
    return pl.DataFrame(
        [*found, pl.int_range(rows.start + 1, rows.stop + 1, eager=True).alias(pieces.LINE)]
    )


def _read_avro(span: Span, names: dict[str, str], first: int, wanted: Wanted) -> pl.DataFrame:
    records = FrameDecoder(span.file).read(span)
    records = pieces.numbered(pl.DataFrame([c.alias(names[c.name]) for c in records]), first)
    return records.select(*filter(wanted, names.values()), pieces.LINE)
