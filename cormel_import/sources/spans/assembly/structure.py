"""What follows from a trace's spans: each one's parent and own time, the trace, and its calls.

A load and an append both go through here, so they give the same graph.
"""

from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64
from cormel_import.sources.spans.model import TIME

# Nanoseconds; the digest of a span's resource; and the rows of its parent, or -1, and of its trace.
START, DURATION = ":start", ":duration"
RAN_ON, PARENT_ROW, TRACE_ROW = ":resource", ":parent row", ":trace row"
# All that is needed of a span here. Its `spanId` may have a suffix.
OUTLINE = pl.Schema(
    dict.fromkeys(("traceId", "spanId", "parentSpanId", "service", "name", "kind"), pl.String())
    | {RAN_ON: pl.String(), START: pl.Int64(), DURATION: pl.Int64(), "failed": pl.Boolean()}
)

_ROW, _OWN, _ASKED = ":own row", ":own id", ":asked id"


def written_id(ids: pl.Expr) -> pl.Expr:
    return ids.str.head(16)


def linked(spans: pl.DataFrame) -> pl.DataFrame:
    """By trace and start, with their rows, times and `selfMs`. `parentSpanId` gets its suffix."""
    spans = spans.sort("traceId", START, "spanId", nulls_last=True)
    parents = _without_cycles(_parents(spans))
    own, has_parent = spans[DURATION].fill_null(0).to_numpy().copy(), pl.Series(parents >= 0)
    starts = spans[START].fill_null(0).to_numpy()
    _subtract_children(parents, starts, starts + np.where(starts > 0, own, 0), starts.copy(), own)
    parent_ids = pl.when(has_parent).then(spans["spanId"].gather(np.maximum(parents, 0)))
    return spans.with_columns(
        pl.Series(PARENT_ROW, parents),
        pl.col("traceId").rle_id().cast(pl.Int64).alias(TRACE_ROW),
        parentSpanId=parent_ids.otherwise("parentSpanId"),
        start=pl.col(START).cast(TIME),
        durationMs=_milliseconds(spans[DURATION]),
        selfMs=pl.when(pl.col(DURATION).is_not_null()).then(_milliseconds(pl.Series(own))),
    )


def traces_of(spans: pl.DataFrame) -> pl.DataFrame:
    """A row for each TRACE_ROW. Of several roots, the first gives the service and the name."""
    is_top, is_root = pl.col(PARENT_ROW) < 0, pl.col("parentSpanId").is_null()
    rows = spans.select(
        *(TRACE_ROW, "failed", START),
        row=pl.int_range(pl.len()),
        root=pl.when(is_root).then(pl.int_range(pl.len())),
        is_loose=is_top & ~is_root,
        end=pl.col(START) + pl.col(DURATION),
    )
    found = rows.group_by(TRACE_ROW, maintain_order=True).agg(
        pl.col("row", "root", START).min(),
        pl.col("end", "failed", "is_loose").max(),
        spans=pl.len().cast(pl.Int64),
    )
    return found.select(
        spans["traceId"].gather(found["row"]),
        *(spans[name].gather(found["root"]) for name in ("service", "name")),
        pl.col(START).cast(TIME).alias("start"),
        _milliseconds(found["end"] - found[START]).alias("durationMs"),
        "spans",
        "failed",
        complete=~pl.col("is_loose"),
    )


def calls_of(spans: pl.DataFrame) -> pl.DataFrame:
    """For each `caller` and other `service`: the spans there that have a parent in the caller."""
    below = spans.select(PARENT_ROW, "service", "failed").filter(pl.col(PARENT_ROW) >= 0)
    calls = below.with_columns(caller=spans["service"].gather(below[PARENT_ROW]))
    return (
        calls.filter(pl.col("caller") != pl.col("service"))
        .group_by("caller", "service", maintain_order=True)
        .agg(calls=pl.len().cast(pl.Int64), failed=pl.col("failed").sum().cast(pl.Int64))
    )


def depths(parents: Int64Array) -> Int64Array:
    """1 for a span without a loaded parent."""
    found, above = np.ones(len(parents), np.int64), parents.copy()
    while len(rows := np.flatnonzero(above >= 0)):
        found[rows], above[rows] = found[rows] + found[above[rows]], above[above[rows]]
    return found


def _milliseconds(nanoseconds: pl.Series) -> pl.Series:
    # polars would multiply by the inverse, which is not always the nearest double.
    return pl.Series(nanoseconds.to_numpy() / 1e6, nan_to_null=True)


def _parents(spans: pl.DataFrame) -> Int64Array:
    """Of spans with one id, a child takes that on its own resource, else in its own service, a
    server first; or else the first.

    A server with a client's id and parent is that client's child, as Zipkin's libraries mean it.
    """
    ids = spans.select("traceId", "spanId", "kind", "service", RAN_ON).with_row_index(_ROW)
    ids = ids.with_columns(
        written_id(pl.col("spanId")).alias(_OWN),
        written_id(pl.lit(spans["parentSpanId"])).alias(_ASKED),
    )

    def found(among: pl.DataFrame, by: str, *more: str) -> pl.DataFrame:
        return ids.select("traceId", pl.col(by).alias(_OWN), *more).join(
            among, on=["traceId", _OWN, *more], how="left", maintain_order="left"
        )

    def firsts(among: pl.DataFrame, kind: str, *more: str) -> pl.DataFrame:
        ordered = among.sort(
            pl.col("kind").ne_missing(kind), pl.col("spanId").str.len_bytes(), "spanId"
        )
        return ordered.unique(["traceId", _OWN, *more], keep="first")

    if not (ids["spanId"] != ids[_OWN]).any():
        parents = found(ids.select("traceId", _OWN, _ROW), _ASKED)[_ROW]
        return parents.cast(pl.Int64).fill_null(-1).to_numpy().copy()
    first = firsts(ids, "client")
    twin = found(first, _OWN)
    is_shared = (
        (ids["kind"] == "server")
        & (twin["kind"] == "client")
        & (
            ids[_ASKED].eq_missing(twin[_ASKED])
            | ids[_ASKED].is_null()
            | (ids[_ASKED] == ids[_OWN])
        )
    )
    local = [found(firsts(ids, "server", by), _ASKED, by)[_ROW] for by in (RAN_ON, "service")]
    chosen = pl.coalesce(pl.when(is_shared).then(twin[_ROW]), *local, found(first, _ASKED)[_ROW])
    return pl.select(chosen.cast(pl.Int64).fill_null(-1)).to_series().to_numpy().copy()


def _without_cycles(parents: Int64Array) -> Int64Array:
    """The earliest span of a cycle loses its parent, so that its trace leads to every span."""
    least = np.arange(len(parents))
    above = np.where(parents < 0, least, parents)
    for _ in range(len(parents).bit_length() + 1):
        if (parents[above] < 0).all():
            return parents
        least, above = np.minimum(least, least[above]), above[above]
    parents[least[above[parents[above] >= 0]]] = -1
    return parents


@kernel
def _subtract_children(parents: Any, starts: Any, ends: Any, reached: Any, own: Any) -> None:
    """Children come in the order of their starts. `reached` is how far they cover each parent."""
    for row in range(len(parents)):
        if parents[row] >= 0:
            parent = u64(parents[row])
            start, end = max(starts[row], reached[parent]), min(ends[row], ends[parent])
            if end > start:
                own[parent] -= end - start
                reached[parent] = end
