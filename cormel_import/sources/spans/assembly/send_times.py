"""Find when the message that a consumer span handles was sent.

A consumer links to its producers, which are usually in other traces, and so in other partitions.
The shuffle spills these links in the buckets of their targets, where they can meet them.
"""

from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.engine.spill import read_spill, write_spill
from cormel_import.engine.workers import Workers
from cormel_import.sources.spans.assembly.batches import CONSUMER_KEY
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.span_frames import read_headers
from cormel_import.sources.spans.assembly.structure import (
    DURATION_NS,
    SEND_TIMES,
    SENT_NS,
    START_NS,
)


def read_send_times(spills: SpanSpills, workers: Workers) -> pl.DataFrame:
    """Return the SEND_TIMES of all consumers that link to a span of the input.

    The first call takes a pass over the spans, unless no consumer has links.
    """
    if not spills.link_paths:
        return SEND_TIMES.to_frame()
    saved = Path(f"{spills.link_paths[0]}-send-times")
    if not saved.exists():
        parts = workers.map("follow links", partial(_follow_links, spills), spills.ranges)
        earliest = pl.concat(parts).group_by("traceId", "spanId").agg(pl.col(SENT_NS).min())
        write_spill(earliest, saved)
    return read_spill(saved)


def _follow_links(spills: SpanSpills, buckets: range) -> pl.DataFrame:
    """Return a row of SEND_TIMES for each link whose target is in a range of buckets."""
    links = pl.concat(read_spill(path, buckets) for path in spills.link_paths)
    links = links.filter(~pl.col("file").is_in(spills.skipped_files))
    if links.is_empty():
        return SEND_TIMES.to_frame()
    end = (pl.col(START_NS) + pl.col(DURATION_NS)).alias(SENT_NS)
    targets = read_headers(spills.read(buckets)).select("traceId", "spanId", end)
    followed = links.join(targets.drop_nulls(SENT_NS), on=("traceId", "spanId"))
    consumer_key = (pl.col(column).alias(name) for name, column in CONSUMER_KEY.items())
    return followed.select(*consumer_key, SENT_NS)
