"""Derive the structure of traces from span headers: parents, self times and totals.

A span's *self time* is its duration, less the time in which any of its children runs. Different
spans may have been reported with the same id. All but one of those have a *suffix* such as `~2`.

A load and an append both go through this module, so they give the same graph.
"""

from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64
from cormel_import.sources.spans.model import TIME

# A column whose name starts with a colon is a working column, and never becomes a property.
START_NS = ":start"
DURATION_NS = ":duration"
RESOURCE_DIGEST = ":resource"
# The row of a span's parent, or -1 if that is not loaded; and the number of its trace.
PARENT_ROW = ":parent row"
TRACE_ROW = ":trace row"
# For a consumer with links, the end of the linked span that ended first, in nanoseconds.
SENT_NS = ":sent"
SEND_TIMES = pl.Schema({"traceId": pl.String(), "spanId": pl.String(), SENT_NS: pl.Int64()})

# A span's header is all that this module needs of it.
SPAN_HEADER = pl.Schema(
    {
        "traceId": pl.String(),
        "spanId": pl.String(),
        "parentSpanId": pl.String(),
        "service": pl.String(),
        "name": pl.String(),
        "kind": pl.String(),
        RESOURCE_DIGEST: pl.String(),
        START_NS: pl.Int64(),
        DURATION_NS: pl.Int64(),
        "failed": pl.Boolean(),
    }
)

_ROW = ":row"
# A span's id and its parent's id as they were reported, without any suffix.
_BASE_ID = ":base id"
_BASE_PARENT_ID = ":base parent id"
_SPAN_ID_DIGITS = 16


def strip_suffix(span_ids: pl.Expr) -> pl.Expr:
    """Return span ids as they were reported."""
    return span_ids.str.head(_SPAN_ID_DIGITS)


def link_spans(spans: pl.DataFrame) -> pl.DataFrame:
    """Sort spans by trace and start, and add PARENT_ROW, TRACE_ROW and the properties for times.

    A `parentSpanId` gets the suffix that the parent has.
    """
    spans = spans.sort("traceId", START_NS, "spanId", nulls_last=True)
    parents = _break_cycles(_find_parents(spans))
    self_times = _self_times(spans, parents)
    parent_ids = spans["spanId"].gather(np.maximum(parents, 0))
    return spans.with_columns(
        pl.Series(PARENT_ROW, parents),
        pl.col("traceId").rle_id().cast(pl.Int64).alias(TRACE_ROW),
        parentSpanId=pl.when(pl.Series(parents >= 0)).then(parent_ids).otherwise("parentSpanId"),
        start=pl.col(START_NS).cast(TIME),
        durationMs=_to_milliseconds(spans[DURATION_NS]),
        selfMs=pl.when(pl.col(DURATION_NS).is_not_null()).then(_to_milliseconds(self_times)),
    )


def aggregate_traces(spans: pl.DataFrame) -> pl.DataFrame:
    """Return the properties of each trace of these linked spans, in the order of TRACE_ROW.

    The first root gives a trace its service and name. A trace is complete if it has no *orphan*,
    which is a span that names a parent that is not loaded.
    """
    is_root = pl.col("parentSpanId").is_null()
    row = pl.int_range(pl.len())
    rows = spans.select(
        TRACE_ROW,
        "failed",
        START_NS,
        first_row=row,
        root_row=pl.when(is_root).then(row),
        has_orphan=(pl.col(PARENT_ROW) < 0) & ~is_root,
        end=pl.col(START_NS) + pl.col(DURATION_NS),
    )
    traces = rows.group_by(TRACE_ROW, maintain_order=True).agg(
        pl.col("first_row", "root_row", START_NS).min(),
        pl.col("end", "failed", "has_orphan").max(),
        spans=pl.len().cast(pl.Int64),
    )
    return traces.select(
        spans["traceId"].gather(traces["first_row"]),
        spans["service"].gather(traces["root_row"]),
        spans["name"].gather(traces["root_row"]),
        pl.col(START_NS).cast(TIME).alias("start"),
        _to_milliseconds(traces["end"] - traces[START_NS]).alias("durationMs"),
        "spans",
        "failed",
        complete=~pl.col("has_orphan"),
    )


def compute_depths(parents: Int64Array) -> Int64Array:
    """Return each span's depth, which is 1 for a span without a loaded parent."""
    depths = np.ones(len(parents), np.int64)
    # This is pointer jumping: each round doubles the distance from a span to its `ancestors` entry.
    ancestors = parents.copy()
    rows = np.flatnonzero(ancestors >= 0)
    while len(rows):
        depths[rows] += depths[ancestors[rows]]
        ancestors[rows] = ancestors[ancestors[rows]]
        rows = np.flatnonzero(ancestors >= 0)
    return depths


def _to_milliseconds(nanoseconds: pl.Series) -> pl.Series:
    # polars would multiply by the inverse, which is not always the nearest double.
    return pl.Series(nanoseconds.to_numpy() / 1e6, nan_to_null=True)


def _find_parents(spans: pl.DataFrame) -> Int64Array:
    """Return the row of each span's parent, or -1."""
    ids = spans.select("traceId", "spanId", "kind", "service", RESOURCE_DIGEST).with_row_index(_ROW)
    ids = ids.with_columns(
        strip_suffix(pl.col("spanId")).alias(_BASE_ID),
        strip_suffix(pl.lit(spans["parentSpanId"])).alias(_BASE_PARENT_ID),
    )
    has_suffixes = (ids["spanId"] != ids[_BASE_ID]).any()
    if has_suffixes:
        parents = _choose_among_shared_ids(ids)
    else:
        parents = _look_up(ids, _BASE_PARENT_ID, ids.select("traceId", _BASE_ID, _ROW))[_ROW]
    return parents.cast(pl.Int64).fill_null(-1).to_numpy().copy()


def _choose_among_shared_ids(ids: pl.DataFrame) -> pl.Series:
    """Return the row of each span's parent, where several spans may have the parent's id.

    A server that has a client's id and parent is that client's child, as Zipkin's libraries mean
    it. Any other span prefers a parent on its own resource, and then one in its own service, with
    a server first in both cases. Failing that, it takes the first span with the id.
    """
    first_by_id = _first_by_id(ids, "client")
    first_with_same_id = _look_up(ids, _BASE_ID, first_by_id)
    parent_id = ids[_BASE_PARENT_ID]
    has_no_other_parent = (
        parent_id.eq_missing(first_with_same_id[_BASE_PARENT_ID])
        | parent_id.is_null()
        | (parent_id == ids[_BASE_ID])
    )
    is_server_of_client = (
        (ids["kind"] == "server") & (first_with_same_id["kind"] == "client") & has_no_other_parent
    )
    nearby_parents = [
        _look_up(ids, _BASE_PARENT_ID, _first_by_id(ids, "server", column), column)[_ROW]
        for column in (RESOURCE_DIGEST, "service")
    ]
    parent = pl.coalesce(
        pl.when(is_server_of_client).then(first_with_same_id[_ROW]),
        *nearby_parents,
        _look_up(ids, _BASE_PARENT_ID, first_by_id)[_ROW],
    )
    return pl.select(parent).to_series()


def _first_by_id(ids: pl.DataFrame, preferred_kind: str, *extra_keys: str) -> pl.DataFrame:
    """Keep one span for each id and extra key: of the preferred kind, with the lowest suffix."""
    is_other_kind = pl.col("kind").ne_missing(preferred_kind)
    ordered = ids.sort(is_other_kind, pl.col("spanId").str.len_bytes(), "spanId")
    return ordered.unique(["traceId", _BASE_ID, *extra_keys], keep="first")


def _look_up(
    ids: pl.DataFrame, id_column: str, candidates: pl.DataFrame, *extra_keys: str
) -> pl.DataFrame:
    """Return for each span the candidate in its trace that has the id in `id_column`, or nulls."""
    keys = ids.select("traceId", pl.col(id_column).alias(_BASE_ID), *extra_keys)
    return keys.join(candidates, on=keys.columns, how="left", maintain_order="left")


def _break_cycles(parents: Int64Array) -> Int64Array:
    """Remove the parent of the earliest span in each cycle, so that a trace reaches every span."""
    # Pointer jumping takes each span to its root, or into its cycle. `earliest` has the lowest row
    # on the way.
    earliest = np.arange(len(parents))
    ancestors = np.where(parents < 0, earliest, parents)
    for _ in range(len(parents).bit_length() + 1):
        if (parents[ancestors] < 0).all():
            return parents
        earliest = np.minimum(earliest, earliest[ancestors])
        ancestors = ancestors[ancestors]
    in_cycles = ancestors[parents[ancestors] >= 0]
    parents[earliest[in_cycles]] = -1
    return parents


def _self_times(spans: pl.DataFrame, parents: Int64Array) -> pl.Series:
    """Return self times in nanoseconds. The spans of each trace must be sorted by start."""
    times = spans[DURATION_NS].fill_null(0).to_numpy().copy()
    starts = spans[START_NS].fill_null(0).to_numpy()
    # A span without a start covers no time, so it neither loses any nor takes any from its parent.
    ends = starts + np.where(starts > 0, times, 0)
    _subtract_children(parents, starts, ends, starts.copy(), times)
    return pl.Series(times)


@kernel
def _subtract_children(
    parents: Any, starts: Any, ends: Any, covered_until: Any, times: Any
) -> None:
    """Subtract from each parent's time the union of its children's intervals within its own."""
    for row in range(len(parents)):
        if parents[row] >= 0:
            parent = u64(parents[row])
            start = max(starts[row], covered_until[parent])
            end = min(ends[row], ends[parent])
            if end > start:
                times[parent] -= end - start
                covered_until[parent] = end
