"""Count what files hold: records in any Avro file, and keys, segments, depth and time in trees."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch, Decoder
from cormel_import.formats.text.timestamps import as_iso
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.digests import field_digests
from cormel_import.sources.cormel.model import SEGMENTS, T, U

_KEY = {"session0": pl.UInt64, "session1": pl.UInt64, "tree": pl.Int64}


@dataclass(frozen=True)
class Tally:
    """For one batch. `keys` has a digest of each tree's DcxId, and its TreeId."""

    records: int
    keys: pl.DataFrame | None = None
    segments: dict[str, int] | None = None
    depth: int = 0
    times: tuple[int, ...] = ()


@dataclass(frozen=True)
class Census:
    """All but `records` is of CorMel trees alone. Depth counts Ts."""

    records: int
    trees: int
    dcx_ids: int
    distinct_keys: int
    keys_unique: bool
    segments: dict[str, int]
    max_depth: int
    first_time: str | None
    last_time: str | None


def tally_span(job: tuple[FileSplit, bool]) -> list[Tally]:
    span, has_trees = job
    if has_trees:
        return [_tally(batch) for batch in read_trees(span, tuple(SEGMENTS))]
    return [Tally(len(batch)) for batch in Decoder(span.file, {}).batches(span)]


def census(tallies: list[Tally]) -> Census:
    keys = pl.concat([pl.DataFrame(schema=_KEY), *(t.keys for t in tallies if t.keys is not None)])
    times = [time for tally in tallies for time in tally.times]
    distinct = keys.n_unique()
    return Census(
        records=sum(tally.records for tally in tallies),
        trees=len(keys),
        dcx_ids=keys.drop("tree").n_unique(),
        distinct_keys=distinct,
        keys_unique=distinct == len(keys),
        segments={
            label: sum(t.segments[label] for t in tallies if t.segments) for label in SEGMENTS
        },
        max_depth=max((tally.depth for tally in tallies), default=0),
        first_time=as_time(min(times)) if times else None,
        last_time=as_time(max(times)) if times else None,
    )


def microseconds(stamps: pl.Expr) -> pl.Expr:
    """The schema gives TimeStamp no unit. Since 1974, each unit has its own range of numbers."""
    found = stamps // 1000
    for limit, factor in ((10**17, 1), (10**14, 10**3), (10**11, 10**6)):
        found = (
            pl.when(stamps.is_between(-limit, limit, "none")).then(stamps * factor).otherwise(found)
        )
    return found


def as_time(stamp: int) -> str:
    try:
        return as_iso(pl.select(microseconds(pl.lit(stamp, pl.Int64))).item())
    except OverflowError:
        return str(stamp)


def _tally(batch: Batch) -> Tally:
    trees, rows = batch.tables[U], np.arange(len(batch))
    sessions = field_digests(trees, rows, ["DcxId"])
    stamps = [
        table.series("TimeStamp").drop_nulls().to_numpy()
        for table in (trees, batch.tables[T])
        if "TimeStamp" in table.columns and table.columns["TimeStamp"].kind == "long"
    ]
    return Tally(
        records=len(batch),
        keys=pl.DataFrame(
            [sessions[:, 0], sessions[:, 1], trees.series("TreeId").to_numpy()], _KEY, orient="col"
        ),
        segments={label: len(table) for label, table in batch.tables.items()},
        depth=int(batch.tables[T].depth.max(initial=0)),
        times=tuple(
            int(end) for times in stamps if len(times) for end in (times.min(), times.max())
        ),
    )
