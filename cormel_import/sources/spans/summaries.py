"""The outline of all traces in a capture."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import detached
from cormel_import.formats.column_names import name_of
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, Spills
from cormel_import.sources.spans.assembly.resources import resources_of
from cormel_import.sources.spans.assembly.span_frames import (
    SPAN_ROW,
    Described,
    assemble,
    describe,
    outlines,
)
from cormel_import.sources.spans.assembly.structure import (
    OUTLINE,
    RAN_ON,
    START,
    TRACE_ROW,
    traces_of,
)
from cormel_import.sources.spans.calls import PEERS, RPC_METHOD, call_table, rpc_service
from cormel_import.sources.spans.held import SpanBatch
from cormel_import.tracing import calls as c
from cormel_import.tracing.predicates import Condition, FieldEquals, Predicate, matching_traces
from cormel_import.tracing.summaries import (
    CALL_COUNT,
    FIRST_START,
    KEY_HASH,
    LAST_START,
    as_summaries,
    service_activity,
)

# The number of the capture's range that a trace is in.
RANGE = ":range"
SERVICE_FIELDS = ("service", *(name for name in PEERS if name != RPC_METHOD))


def survey(capture: SpanPartitions, tests: Sequence[Predicate], workers: Workers) -> pl.DataFrame:
    """Rows also have the `traceId` and its RANGE."""
    wanted = {name for test in tests for name in _fields(test)}
    resources = (
        resources_of(capture.spills, lambda name: name.lower() in wanted)
        if tests
        else pl.DataFrame()
    )
    parts = workers.map(
        "survey", partial(_outline, capture.spills, tests, resources), capture.ranges
    )
    return pl.concat(own.with_columns(pl.lit(n).alias(RANGE)) for n, own in enumerate(parts))


def service_activity(capture: SpanPartitions, workers: Workers) -> pl.DataFrame:
    """Return when each service wrote spans in the whole input, as `activity_of` does."""
    parts = pl.concat(workers.map("survey", partial(_activity, capture.spills), capture.ranges))
    starts = parts.unpivot([FIRST_START, LAST_START], index=c.SERVICE, value_name=c.START_TIME)
    return service_activity(starts)


def service_files(capture: SpanPartitions) -> dict[str, frozenset[int]]:
    """Return the numbers of the files that hold each service's spans."""
    origins = map(capture.spills.origins, range(len(capture.spills.stems)))
    pairs = pl.concat(rows.select("service", "file").unique() for rows in origins)
    return {name: frozenset(files) for name, files in pairs.group_by("service").agg("file").rows()}


def _activity(spills: Spills, buckets: range) -> pl.DataFrame:
    spans = outlines(spills.read(buckets))
    return service_activity(
        detached(spans.select("service", START)).rename({"service": c.SERVICE, START: c.START_TIME})
    )


def outlined(traces: pl.DataFrame, answers: Sequence[pl.Series]) -> pl.DataFrame:
    """From the properties of Traces."""
    rows = traces.select(
        pl.Series(KEY_HASH, digest(traces.select("traceId"))[:, 0]),
        pl.col("start").dt.epoch("us").alias(c.START_TIME),
        pl.col("service").alias(c.SERVICE),
        pl.col("name").alias(c.OPERATION),
        (pl.col("durationMs") / 1000).alias(c.RESPONSE_TIME),
        pl.col("failed").alias(c.HAS_ERROR),
        pl.col("spans").alias(CALL_COUNT),
    )
    return as_summaries(rows, answers).hstack(detached(traces.select("traceId", "complete")))


def _fields(test: Predicate) -> set[str]:
    """The names that it looks at, in lower case."""
    if isinstance(test, FieldEquals):
        return {name.lower() for name in test.fields((*SERVICE_FIELDS, RPC_METHOD))}
    return {*PEERS, *(name_of(column).lower() for column in test.call)}


def _outline(
    spills: Spills, tests: Sequence[Predicate], resources: pl.DataFrame, buckets: range
) -> pl.DataFrame:
    found = assemble(spills.read(buckets))
    traces = traces_of(found.spans)
    if not tests or traces.is_empty():
        return outlined(traces, [pl.Series()] * len(tests))
    described, calls = describe(found), None
    if conditions := [test for test in tests if isinstance(test, Condition)]:
        wanted = {name for own in conditions for name in _fields(own)}
        more = (own for own in described.spans if own.name.startswith("%"))
        spans = [
            *found.spans.select(*OUTLINE),
            *(o for o in more if name_of(o.name).lower() in wanted),
        ]
        held = SpanBatch.of(pl.DataFrame(spans), found.spans[:0, :2], resources)
        peers = {name: service for own in conditions for name, service in own.peers.items()}
        calls = call_table(held, peers)
    answers = [
        matching_traces(calls, test)
        if calls and isinstance(test, Condition)
        else _holds(found.spans, described, resources, test)
        for test in tests
    ]
    return outlined(traces, answers)


def _holds(
    spans: pl.DataFrame, described: Described, resources: pl.DataFrame, test: Predicate
) -> pl.Series:
    assert isinstance(test, FieldEquals)
    owners, wanted = spans[TRACE_ROW].to_numpy(), _fields(test)
    frames = (
        (owners, described.spans),
        (owners[described.events[SPAN_ROW]], described.events),
        (owners, spans.select(RAN_ON).join(resources, RAN_ON, "left", maintain_order="left")),
    )
    holds, is_known = np.zeros(owners[-1] + 1, bool), False
    for traces, frame in frames:
        for column in frame:
            if name_of(column.name).lower() in wanted:
                if not test.field and name_of(column.name).lower() == RPC_METHOD:
                    if column.dtype != pl.String:
                        continue
                    column = pl.select(rpc_service(pl.lit(column))).to_series()
                holds[traces[test.matches(column).fill_null(False).to_numpy()]] = True
                is_known = True
    return pl.Series(holds if is_known else [None] * len(holds), dtype=pl.Boolean)
