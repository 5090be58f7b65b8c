"""Traces as the table of calls: each span is a call."""

from collections.abc import Mapping

import polars as pl

from cormel_import.formats.column_names import name_of, typed_column
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.graph.tables import ID
from cormel_import.graph.tables import START as FROM
from cormel_import.sources.spans.assembly.resources import is_of_resource
from cormel_import.sources.spans.assembly.structure import (
    PARENT_ROW,
    RAN_ON,
    START,
    TRACE_ROW,
    depths,
)
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing import calls as c
from cormel_import.tracing.calls import TRACE_KEY, CallTable

# What a client says of the service that it calls, the most telling first.
RPC_METHOD = "rpc.method"
PEERS = ["peer.service", "service.peer.name", "rpc.service", RPC_METHOD, "db.system"]
PEERS += ["db.system.name", "server.address", "net.peer.name", "upstream_cluster"]
PEERS += ["peer.hostname", "http.host"]
# In newer conventions the method has its service in front, as in `shop.Stock/Reserve`.
FULL_METHOD = "/?([^/]+)/[^/]+"
# The kinds of span that may do nothing but wait for another service. Tables often have no kinds.
WAITING = ("client", "producer", "")
# A span's status message, as an attribute.
MESSAGE = "statusMessage"
# For a span that failed without a message: its attributes with a code, and what they are codes of.
CODES = {"http.response.status_code": "HTTP", "http.status_code": "HTTP"}
CODES |= {"rpc.grpc.status_code": "gRPC status", "rpc.response.status_code": "RPC status"}
CODES |= {"db.response.status_code": "database status"}
# And its attributes that name the error, or describe it.
ERROR_TYPES = ("error.type", "exception.type", "error.kind")
ERROR_MESSAGES = ("error.message", "exception.message", "error.msg")
# The column for the name of a trace's root span.
ROOT_SPAN = "root span"

_COMPARABLE = (pl.String, pl.Int64, pl.Boolean)


def peer_fields(frames: TraceFrames) -> list[str]:
    return [name for name in PEERS if typed_column(name, "string") in frames.spans]


def rpc_service(method: pl.Expr) -> pl.Expr:
    """Return the service in a full RPC method, or null if the method names none."""
    return method.str.extract(f"^{FULL_METHOD}$")


def call_table(frames: TraceFrames, peers: Mapping[str, str] | None = None) -> CallTable:
    """A client span that nothing answers is a call to its peer: a service that is down is silent.

    Of a span that only waits for another service, the own time is that call's time on the network,
    and the error is that call's too: its caller may have given up on it. Unless `peers` are given,
    these spans tell which service answers to each name.
    """
    spans = _with_callees(frames)
    if frames.resources is not None:
        spans = spans.join(frames.resources, RAN_ON, "left", maintain_order="left")
    peers = _answering(spans) if peers is None else peers
    is_unanswered = (pl.col("kind") == "client") & (pl.col("children") == 0)
    peer = pl.col("peer").replace(peers) if peers else pl.col("peer")
    service = pl.coalesce(pl.when(is_unanswered).then(peer), "service")
    is_own, failed = service == pl.col("service"), pl.col("failed")
    seconds, parents = pl.col("selfMs") / 1000, spans[PARENT_ROW].to_numpy()
    may_wait = pl.col("kind").fill_null("").is_in(WAITING)
    waits = may_wait & (pl.col("children") == 1) & (pl.col("callee") != pl.col("service"))
    above = pl.when(pl.col(PARENT_ROW) >= 0).then(PARENT_ROW)
    caller = pl.when(is_own).then(pl.col("service").gather(above)).otherwise("service")
    erred = failed | (waits & failed).gather(above).fill_null(False)
    attributes = [
        pl.when(is_own).then(name).alias(name) if is_of_resource(name) else pl.col(name)
        for name, dtype in spans.schema.items()
        if name.startswith("%") and dtype in _COMPARABLE
        if name_of(name) == RPC_METHOD or name_of(name) not in (*PEERS, MESSAGE, "service.name")
    ]
    calls = spans.select(
        ID,
        "spanId",
        *attributes,
        (pl.col(TRACE_ROW) + 1).alias(TRACE_KEY),
        frames.edges()["HAS_SPAN"][FROM].alias(c.PARENT),
        pl.Series(c.DEPTH, depths(parents)),
        caller.alias(c.CALLER),
        service.alias(c.SERVICE),
        pl.col("name").alias(c.OPERATION),
        pl.when(failed).then(_error_in_words(spans)).alias(c.ERROR_TEXT),
        _with_ancestors(spans.select(erred).to_series(), parents).alias(c.HAS_ERROR),
        pl.col(START).alias(c.START_TIME),
        ((pl.col(START) - pl.col(START).min().over(TRACE_ROW)) / 1e9).alias(c.START_OFFSET),
        pl.lit(0).alias(c.HOP_COUNT),
        (pl.col("durationMs") / 1000).alias(c.RESPONSE_TIME),
        pl.when(waits).then(seconds).gather(above).alias(c.HOP_TIME),
        pl.when(waits).then(0.0).otherwise(seconds).alias(c.SELF_TIME),
        waits.alias(c.ONLY_WAITS),
        (~is_own).alias(c.UNANSWERED),
    ).sort(TRACE_KEY, c.DEPTH, ID)
    return CallTable(
        roots=_roots(frames, calls),
        calls=calls,
        links=calls.select(TRACE_KEY, c.PARENT, ID),
        hops=calls.select(TRACE_KEY, ID)[:0],
        column_titles={c.SERVICE: "root service"},
        trace_id_columns=("traceId",),
        call_id_columns=("spanId",),
        noun="trace",
        peers=peers,
    )


def _with_callees(frames: TraceFrames) -> pl.DataFrame:
    """Each one's `peer`, its number of `children`, and as `callee` the service of the first."""
    spans = frames.spans
    columns = {name: pl.col(typed_column(name, "string")) for name in peer_fields(frames)}
    named = (rpc_service(value) if name == RPC_METHOD else value for name, value in columns.items())
    peer = pl.coalesce(*named, pl.lit(None, pl.String))
    below = spans.group_by(row=PARENT_ROW).agg(children=pl.len(), callee=pl.col("service").first())
    spans = spans.with_columns(row=pl.int_range(pl.len()), peer=peer)
    spans = spans.join(below, on="row", how="left", maintain_order="left")
    return spans.with_columns(pl.col("children").fill_null(0))


def _answering(spans: pl.DataFrame) -> dict[str, str]:
    """The service that most often answers to each name which is no service's own."""
    answered = spans.filter(
        pl.col("kind") == "client",
        pl.col("callee") != pl.col("service"),
        ~pl.col("peer").is_in(spans["service"].unique().implode()),
    )
    answers = answered.group_by("peer", "callee").len()
    return dict(answers.sort("peer", "len", "callee").drop("len").rows())


def _error_in_words(spans: pl.DataFrame) -> pl.Expr:
    """Return a span's status message, or else what its attributes say of the error."""

    def first_of(*attributes: str) -> pl.Expr:
        values = (
            pl.col(name).cast(pl.String).replace(["", "_OTHER"], None)
            for attribute in attributes
            for name, dtype in spans.schema.items()
            if name_of(name) == attribute and dtype in (pl.String, pl.Int64)
        )
        return pl.coalesce(*values, pl.lit(None, pl.String))

    code = pl.coalesce(
        pl.format("{} {}", pl.lit(words), first_of(name)) for name, words in CODES.items()
    )
    error_type = first_of(*ERROR_TYPES)
    # The conventions repeat the code as the error's type.
    error_type = pl.when(error_type.ne_missing(first_of(*CODES))).then(error_type)
    parts = pl.concat_str(
        error_type, first_of(*ERROR_MESSAGES), code, separator=", ", ignore_nulls=True
    )
    return pl.coalesce(first_of(MESSAGE), parts.replace("", None), pl.lit("error"))


def _with_ancestors(erred: pl.Series, parents: Int64Array) -> pl.Series:
    """An error may pass through spans that do not record it, and is then not the deepest twice."""
    found, rows = erred.to_numpy().copy(), erred.arg_true().to_numpy()
    while len(rows := parents[rows[parents[rows] >= 0]]):
        rows = rows[~found[rows]]
        found[rows] = True
    return pl.Series(found)


def _roots(frames: TraceFrames, calls: pl.DataFrame) -> pl.DataFrame:
    """A trace with gaps has no silhouette. The others' are numbered, the commonest first."""
    step = pl.struct(c.DEPTH, c.CALLER, c.SERVICE, c.OPERATION).rank("dense")
    shapes = calls.select(TRACE_KEY, shape=step).group_by(TRACE_KEY).agg(pl.col("shape").sort())
    roots = frames.traces.with_columns((pl.col(ID) + 1).alias(TRACE_KEY))
    roots = roots.join(shapes, on=TRACE_KEY, maintain_order="left")
    counted = roots.filter("complete").group_by("shape", "complete", maintain_order=True).len()
    numbers = counted.sort("len", descending=True, maintain_order=True).with_row_index(offset=1)
    return roots.join(numbers, on=("shape", "complete"), how="left", maintain_order="left").select(
        ID,
        TRACE_KEY,
        "traceId",
        pl.col("name").alias(ROOT_SPAN),
        pl.col("traceId").alias(c.TRACE_NAME),
        pl.col("service").alias(c.SERVICE),
        pl.format("no. {}", "index").alias(c.SILHOUETTE),
        pl.col("failed").alias(c.FAILED),
        pl.col("complete").alias(c.COMPLETE),
    )
