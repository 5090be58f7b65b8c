"""Convert traces to the `CallTable` that filters and the report work on. Each span is a call.

Two kinds of span get special treatment, so that a fault is blamed on the right service:

- An *unanswered* span is a client span without children. A service that is down reports nothing,
  so the span counts as a call to its *peer*: the service that its attributes name.
- A *waiting* span has only one child, which is in another service. Its self time counts as that
  child's time on the network. Its error counts for the child too, since it may have given up on it.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.graph.tables import ID, START
from cormel_import.sources.spans.assembly.resources import is_resource_column
from cormel_import.sources.spans.assembly.structure import (
    DURATION_NS,
    PARENT_ROW,
    RESOURCE_DIGEST,
    SENT_NS,
    START_NS,
    TRACE_ROW,
    compute_depths,
)
from cormel_import.sources.spans.calls.error_texts import (
    ERROR_ATTRIBUTES,
    STATUS_MESSAGE,
    error_start,
    error_text,
    first_value,
)
from cormel_import.sources.spans.calls.messages import message_table
from cormel_import.sources.spans.calls.peers import (
    PEER_ATTRIBUTES,
    PEER_NAME_ATTRIBUTES,
    RPC_METHOD,
    URL_ATTRIBUTES,
    peer_name,
)
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing.calls import (
    CALLER,
    COMPLETE,
    DEPTH,
    ERROR_START,
    ERROR_TEXT,
    FAILED,
    HAS_ERROR,
    HOP_COUNT,
    HOP_TIME,
    ONLY_WAITS,
    OPERATION,
    PARENT,
    QUEUE_TIME,
    RESOURCE,
    RESPONSE_TIME,
    RETRIED,
    SELF_TIME,
    SERVICE,
    SILHOUETTE,
    START_OFFSET,
    START_TIME,
    TRACE_KEY,
    TRACE_NAME,
    UNANSWERED,
    WAIT_TIME,
    CallTable,
)

# The kinds of span that may do nothing but wait for another service. Tables often have no kinds.
WAITING_KINDS = ("client", "producer", "")
# Split at each slash, a URL has this many parts before those of its path.
PARTS_BEFORE_PATH = 3
# The column for the name of a trace's root span.
ROOT_SPAN = "root span"

# The columns of the call table are derived from these. From a database, a status message comes as
# an attribute too.
_READ_ATTRIBUTES = {*PEER_NAME_ATTRIBUTES, *ERROR_ATTRIBUTES}
# Other columns of the call table already say what these attributes do.
_REDUNDANT_ATTRIBUTES = {*PEER_ATTRIBUTES, STATUS_MESSAGE, "service.name"} - {
    RPC_METHOD,
    *URL_ATTRIBUTES,
}
# Only attributes of these types are compared between calls.
_COMPARABLE_TYPES = (pl.String, pl.Int64, pl.Boolean)


def peer_fields(frames: TraceFrames) -> list[str]:
    """Return those of the PEER_NAME_ATTRIBUTES that these spans have."""
    names = set(map(name_of, frames.attributes))
    return [name for name in PEER_NAME_ATTRIBUTES if name in names]


def call_table(frames: TraceFrames, peers: Mapping[str, str] | None = None) -> CallTable:
    """Build the call table of some traces.

    `peers` maps the names that clients use, such as host names, to services. By default it is
    inferred from the calls in these traces that were answered.
    """
    spans = _add_peers_and_children(frames)
    if peers is None:
        peers = _infer_peer_services(spans)
    parents = spans[PARENT_ROW].to_numpy()
    parent_row = pl.when(pl.col(PARENT_ROW) >= 0).then(PARENT_ROW)

    is_childless_client = (pl.col("kind") == "client") & (pl.col("children") == 0)
    peer = pl.col("peer").replace(peers) if peers else pl.col("peer")
    service = pl.coalesce(pl.when(is_childless_client).then(peer), "service")
    is_in_span_service = service == pl.col("service")
    parent_service = pl.col("service").gather(parent_row)
    caller = pl.when(is_in_span_service).then(parent_service).otherwise("service")

    may_wait = pl.col("kind").fill_null("").is_in(WAITING_KINDS)
    is_waiting = may_wait & (pl.col("children") == 1) & (pl.col("callee") != pl.col("service"))
    failed = pl.col("failed")
    has_error = failed | (is_waiting & failed).gather(parent_row).fill_null(False)
    spans = spans.with_columns(pl.when(failed).then(error_text(spans)).alias(ERROR_TEXT))
    callers_error = pl.when(is_waiting).then(ERROR_TEXT).gather(parent_row)
    self_seconds = pl.col("selfMs") / 1000
    wait = pl.col("first child start") - pl.col(START_NS)
    has_waited = ~is_waiting & (wait <= pl.col(DURATION_NS))

    calls = spans.select(
        ID,
        "spanId",
        # A call to a peer does not get its client's resource.
        pl.when(is_in_span_service).then(RESOURCE_DIGEST).cast(pl.Binary).alias(RESOURCE),
        (pl.col(TRACE_ROW) + 1).alias(TRACE_KEY),
        frames.edges()["HAS_SPAN"][START].alias(PARENT),
        pl.Series(DEPTH, compute_depths(parents)),
        caller.alias(CALLER),
        service.alias(SERVICE),
        pl.col("name").alias(OPERATION),
        pl.col(ERROR_TEXT),
        error_start(pl.coalesce(ERROR_TEXT, callers_error)).alias(ERROR_START),
        _propagate_to_ancestors(spans.select(has_error).to_series(), parents).alias(HAS_ERROR),
        pl.col(START_NS).alias(START_TIME),
        ((pl.col(START_NS) - pl.col(START_NS).min().over(TRACE_ROW)) / 1e9).alias(START_OFFSET),
        pl.lit(0).alias(HOP_COUNT),
        (pl.col("durationMs") / 1000).alias(RESPONSE_TIME),
        pl.when(is_waiting).then(self_seconds).gather(parent_row).alias(HOP_TIME),
        pl.when(is_waiting).then(0.0).otherwise(self_seconds).alias(SELF_TIME),
        is_waiting.alias(ONLY_WAITS),
        (~is_in_span_service).alias(UNANSWERED),
        pl.when(has_waited).then(wait.clip(0) / 1e9).alias(WAIT_TIME),
        _queue_seconds(spans, parent_row).alias(QUEUE_TIME),
        pl.when(failed).then(_is_retried(spans)).alias(RETRIED),
    ).sort(TRACE_KEY, DEPTH, ID)
    return CallTable(
        roots=_root_rows(frames, calls),
        calls=calls,
        links=calls.select(TRACE_KEY, PARENT, ID),
        hops=calls.select(TRACE_KEY, ID).clear(),
        column_titles={SERVICE: "root service"},
        trace_id_columns=("traceId",),
        call_id_columns=("spanId",),
        noun="trace",
        peers=peers,
        attributes=_comparable_attributes(frames, calls),
        messages=message_table(frames),
    )


def _add_peers_and_children(frames: TraceFrames) -> pl.DataFrame:
    """Add each span's `peer`, its number of `children`, and the start and service of the first."""
    children = frames.spans.group_by(row=PARENT_ROW).agg(
        pl.col(START_NS).min().alias("first child start"),
        children=pl.len(),
        callee=pl.col("service").first(),
    )
    spans = frames.spans_with(
        column for column in frames.attributes if name_of(column) in _READ_ATTRIBUTES
    )
    spans = spans.with_columns(row=pl.int_range(pl.len()), peer=peer_name(spans.columns))
    spans = spans.join(children, on="row", how="left", maintain_order="left")
    return spans.with_columns(pl.col("children").fill_null(0))


def _queue_seconds(spans: pl.DataFrame, parent_row: pl.Expr) -> pl.Expr:
    """Return the time since the end of a consumer's producer: a linked span, or else its parent."""
    is_consumer = pl.col("kind") == "consumer"
    is_message = is_consumer | (pl.col("kind").gather(parent_row) == "producer")
    parent_end = (pl.col(START_NS) + pl.col(DURATION_NS)).gather(parent_row)
    link_end = pl.col(SENT_NS) if SENT_NS in spans else pl.lit(None, pl.Int64)
    sent = pl.coalesce(link_end, pl.when(is_message).then(parent_end))
    return (pl.col(START_NS) - sent).clip(0) / 1e9


def _is_retried(spans: pl.DataFrame) -> pl.Series:
    """Test whether each span is, or lies below, a failed attempt that was repeated with success.

    The later attempt has the same parent, service and name, and the same path in its URL or else
    the same peer. The parent has not failed.
    """
    without_query = first_value(spans, *URL_ATTRIBUTES).str.split("?").list.first()
    path = without_query.str.split("/").list.slice(PARTS_BEFORE_PATH).list.join("/")
    target = pl.coalesce(path, "peer", pl.lit(""))
    attempts = spans.filter(pl.col(PARENT_ROW).is_in(spans.filter("failed")[PARENT_ROW].implode()))
    attempts = attempts.filter(pl.col(PARENT_ROW) >= 0)
    last_success = pl.col(START_NS).filter(~pl.col("failed")).max()
    retried = attempts.with_columns(target=target).filter(
        pl.col("failed"),
        ~spans["failed"].gather(attempts[PARENT_ROW]),
        last_success.over(PARENT_ROW, "service", "name", "target")
        >= pl.col(START_NS) + pl.col(DURATION_NS),
    )
    is_marked = np.zeros(len(spans), bool)
    is_marked[retried["row"].to_numpy()] = True
    # This is pointer jumping: each round doubles the distance to the ancestor that is looked at.
    ancestors = spans[PARENT_ROW].to_numpy().copy()
    while len(retried) and len(rows := np.flatnonzero(ancestors >= 0)):
        is_marked[rows] |= is_marked[ancestors[rows]]
        ancestors[rows] = ancestors[ancestors[rows]]
    return pl.Series(is_marked)


def _infer_peer_services(spans: pl.DataFrame) -> dict[str, str]:
    """Map each peer name that is not itself a service to the service that most often answers it."""
    answered = spans.filter(
        pl.col("kind") == "client",
        pl.col("callee") != pl.col("service"),
        ~pl.col("peer").is_in(spans["service"].unique().implode()),
    )
    counts = answered.group_by("peer", "callee").len()
    # Each peer's commonest callee sorts last, and so wins in the dictionary.
    return dict(counts.sort("peer", "len", "callee").drop("len").rows())


def _comparable_attributes(frames: TraceFrames, calls: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the attributes to compare, in the form of `CallTable.attributes`."""
    used_resources = calls[RESOURCE].unique().implode()
    attributes = {}
    for column, frame in (frames.attributes | frames.resources).items():
        if (
            frame.schema[column] not in _COMPARABLE_TYPES
            or name_of(column) in _REDUNDANT_ATTRIBUTES
        ):
            continue
        owners, values = frame
        if is_resource_column(column):
            keyed = pl.DataFrame([owners.cast(pl.Binary).alias(RESOURCE), values])
            attributes[column] = keyed.filter(pl.col(RESOURCE).is_in(used_resources))
        else:
            attributes[column] = pl.DataFrame([frames.spans[ID][owners], values])
    return attributes


def _propagate_to_ancestors(has_error: pl.Series, parents: Int64Array) -> pl.Series:
    """Mark every ancestor of a span that has an error.

    An error may pass through spans that do not record it. Without this, the span above such a gap
    would look like a second deepest error.
    """
    is_marked = has_error.to_numpy().copy()
    rows = has_error.arg_true().to_numpy()
    while len(rows):
        rows = parents[rows]
        rows = rows[rows >= 0]
        rows = rows[~is_marked[rows]]
        is_marked[rows] = True
    return pl.Series(is_marked)


def _root_rows(frames: TraceFrames, calls: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each trace.

    Its *silhouette* stands for the calls that it makes at each depth. Silhouettes are numbered with
    the commonest first, and an incomplete trace has none.
    """
    call_number = pl.struct(DEPTH, CALLER, SERVICE, OPERATION).rank("dense")
    shapes = (
        calls.select(TRACE_KEY, shape=call_number).group_by(TRACE_KEY).agg(pl.col("shape").sort())
    )
    roots = frames.traces.with_columns((pl.col(ID) + 1).alias(TRACE_KEY))
    roots = roots.join(shapes, on=TRACE_KEY, maintain_order="left")
    counts = roots.filter("complete").group_by("shape", "complete", maintain_order=True).len()
    ranks = counts.sort("len", descending=True, maintain_order=True).with_row_index(offset=1)
    return roots.join(ranks, on=("shape", "complete"), how="left", maintain_order="left").select(
        ID,
        TRACE_KEY,
        "traceId",
        pl.col("name").alias(ROOT_SPAN),
        pl.col("traceId").alias(TRACE_NAME),
        pl.col("service").alias(SERVICE),
        pl.format("no. {}", "index").alias(SILHOUETTE),
        pl.col("failed").alias(FAILED),
        pl.col("complete").alias(COMPLETE),
    )
