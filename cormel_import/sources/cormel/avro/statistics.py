"""Count the records of any Avro file, and the keys, segments, depth and times of CorMel trees."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch, Decoder
from cormel_import.results.traces import AvroStatistics
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.avro.timestamps import format_cormel_time
from cormel_import.sources.cormel.digests import field_digests
from cormel_import.sources.cormel.model import SEGMENTS, T, U

# The two halves of the digest of a tree's DcxId, and its TreeId.
_KEY_SCHEMA = {"session0": pl.UInt64, "session1": pl.UInt64, "tree": pl.Int64}


@dataclass(frozen=True)
class BatchCounts:
    """Holds the counts of one decoded batch. Only `records` is set unless it has trees."""

    records: int
    keys: pl.DataFrame | None = None
    segments: dict[str, int] | None = None
    max_depth: int = 0
    # The earliest and the latest TimeStamp of its roots, and of its transactions.
    extreme_times: tuple[int, ...] = ()


def count_split(job: tuple[FileSplit, bool]) -> list[BatchCounts]:
    """Decode and count a split. The job's flag says whether it holds CorMel trees."""
    split, holds_trees = job
    if holds_trees:
        return [_count_trees(batch) for batch in read_trees(split, tuple(SEGMENTS))]
    return [BatchCounts(len(batch)) for batch in Decoder(split.file, {}).batches(split)]


def total_statistics(batches: list[BatchCounts]) -> AvroStatistics:
    """Add up the counts of some batches."""
    key_frames = [batch.keys for batch in batches if batch.keys is not None]
    keys = pl.concat([pl.DataFrame(schema=_KEY_SCHEMA), *key_frames])
    distinct_keys = keys.n_unique()
    times = [time for batch in batches for time in batch.extreme_times]
    segment_counts = [batch.segments for batch in batches if batch.segments]
    return AvroStatistics(
        records=sum(batch.records for batch in batches),
        trees=len(keys),
        dcx_ids=keys.drop("tree").n_unique(),
        distinct_keys=distinct_keys,
        keys_unique=distinct_keys == len(keys),
        segments={label: sum(counts[label] for counts in segment_counts) for label in SEGMENTS},
        max_depth=max((batch.max_depth for batch in batches), default=0),
        first_time=format_cormel_time(min(times)) if times else None,
        last_time=format_cormel_time(max(times)) if times else None,
    )


def _count_trees(batch: Batch) -> BatchCounts:
    roots = batch.tables[U]
    calls = batch.tables[T]
    sessions = field_digests(roots, np.arange(len(batch)), ["DcxId"])
    key_columns = [sessions[:, 0], sessions[:, 1], roots.series("TreeId").to_numpy()]
    extreme_times = []
    for table in (roots, calls):
        if "TimeStamp" in table.columns and table.columns["TimeStamp"].kind == "long":
            times = table.series("TimeStamp").drop_nulls().to_numpy()
            if len(times):
                extreme_times += [int(times.min()), int(times.max())]
    return BatchCounts(
        records=len(batch),
        keys=pl.DataFrame(key_columns, _KEY_SCHEMA, orient="col"),
        segments={label: len(table) for label, table in batch.tables.items()},
        max_depth=int(calls.depth.max(initial=0)),
        extreme_times=tuple(extreme_times),
    )
