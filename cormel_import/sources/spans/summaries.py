"""Summarise the traces in partitioned spans, and answer predicates about each of them.

The summaries of distributed traces also have TRACE_NAME, which is the trace id, and COMPLETE.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import detach_text
from cormel_import.formats.column_names import name_of
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion, read_portion, trace_ids_of
from cormel_import.sources.spans.assembly.resources import read_resource_columns
from cormel_import.sources.spans.assembly.send_times import read_send_times
from cormel_import.sources.spans.assembly.span_frames import (
    SPAN_ROW,
    SpanProperties,
    assemble,
    read_properties,
)
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import (
    RESOURCE_DIGEST,
    SEND_TIMES,
    SPAN_HEADER,
    TRACE_ROW,
    aggregate_traces,
)
from cormel_import.sources.spans.calls.error_texts import ERROR_ATTRIBUTES, STATUS_MESSAGE
from cormel_import.sources.spans.calls.peers import (
    PEER_ATTRIBUTES,
    PEER_NAME_ATTRIBUTES,
    RPC_METHOD,
    URL_ATTRIBUTES,
    peer_names,
)
from cormel_import.sources.spans.calls.table import call_table
from cormel_import.sources.spans.logs.attributes import EXCEPTION_TYPE_ATTRIBUTE
from cormel_import.sources.spans.logs.reading import read_logs
from cormel_import.sources.spans.trace_frames import SPAN_KEY, TraceFrames
from cormel_import.tracing.calls import (
    COMPLETE,
    ERROR_START,
    HAS_ERROR,
    LOG_LINE,
    MESSAGE_SOURCE,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
    TRACE_NAME,
    CallTable,
)
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition, Predicate
from cormel_import.tracing.summaries import CALL_COUNT, KEY_HASH, SummaryRequest, as_summaries
from cormel_import.tracing.visitors import map_predicates

# The properties whose whole value can be the name of a service.
SERVICE_FIELDS = (
    "service",
    *(name for name in PEER_ATTRIBUTES if name not in (RPC_METHOD, *URL_ATTRIBUTES)),
)


class _SharedFrames(NamedTuple):
    """Holds what the predicates need to know of the input beyond one portion."""

    resources: SparseColumns
    send_times: pl.DataFrame


def summarise_portions(
    spills: SpanSpills, portions: list[Portion], request: SummaryRequest, workers: Workers
) -> list[pl.DataFrame]:
    """Return the summaries of each portion's traces."""
    if request.needs_only_keys:
        return workers.map("summarise", partial(_count_spans, spills), portions)
    resources = SparseColumns()
    if request.predicates:
        fields = _fields_needed(request.predicates)
        resources = read_resource_columns(spills, lambda name: name.lower() in fields)
    send_times = SEND_TIMES.to_frame()
    if any(condition.is_about_queue for condition in _conditions(request.predicates)):
        send_times = read_send_times(spills, workers)
    shared = _SharedFrames(resources, send_times)
    summarise = partial(_summarise_portion, spills, request.predicates, shared)
    return workers.map("summarise", summarise, portions)


def summaries_of(traces: pl.DataFrame, answers: Sequence[pl.Series]) -> pl.DataFrame:
    """Return the summaries of traces that are given by the properties of their Trace nodes."""
    rows = traces.select(
        key_hashes(traces),
        pl.col("start").dt.epoch("us").alias(START_TIME),
        pl.col("service").alias(SERVICE),
        pl.col("name").alias(OPERATION),
        (pl.col("durationMs") / 1000).alias(RESPONSE_TIME),
        pl.col("failed").alias(HAS_ERROR),
        pl.col("spans").alias(CALL_COUNT),
    )
    further = traces.select(pl.col("traceId").alias(TRACE_NAME), pl.col("complete").alias(COMPLETE))
    return as_summaries(rows, answers).hstack(detach_text(further))


def key_hashes(traces: pl.DataFrame) -> pl.Series:
    """Return the KEY_HASH of each row's `traceId`."""
    return pl.Series(KEY_HASH, digest_keys(traces.select("traceId"))[:, 0])


def _count_spans(spills: SpanSpills, portion: Portion) -> pl.DataFrame:
    """Return each trace's key and its number of span records, without assembling it."""
    trace_ids = trace_ids_of(read_portion(spills, portion))
    traces = trace_ids.to_frame().group_by("traceId", maintain_order=True).len(CALL_COUNT)
    return traces.with_columns(key_hashes(traces)).rename({"traceId": TRACE_NAME})


def _fields_needed(predicates: Sequence[Predicate]) -> set[str]:
    """Return the names of the properties that these predicates look at, in lower case."""
    names = map_predicates(
        predicates,
        on_condition=_fields_of_condition,
        on_field=lambda predicate: list(predicate.fields((*SERVICE_FIELDS, *PEER_NAME_ATTRIBUTES))),
    )
    return {name.lower() for names_of_one in names for name in names_of_one}


def _fields_of_condition(condition: Condition) -> list[str]:
    fields = [*PEER_NAME_ATTRIBUTES, *map(name_of, condition.call)]
    if ERROR_START in condition.call:
        fields += ERROR_ATTRIBUTES
    if condition.with_message:
        fields.append(EXCEPTION_TYPE_ATTRIBUTE)
    return fields


def _conditions(predicates: Sequence[Predicate]) -> list[Condition]:
    return [predicate for predicate in predicates if isinstance(predicate, Condition)]


def _is_about_logs(condition: Condition) -> bool:
    messages = (condition.with_message, condition.without_message)
    return any(values.get(MESSAGE_SOURCE) == LOG_LINE for values in messages)


def _summarise_portion(
    spills: SpanSpills, predicates: Sequence[Predicate], shared: _SharedFrames, portion: Portion
) -> pl.DataFrame:
    assembled = assemble(read_portion(spills, portion))
    traces = aggregate_traces(assembled.spans)
    if not predicates or traces.is_empty():
        return summaries_of(traces, [pl.Series()] * len(predicates))
    fields = _fields_needed(predicates)
    properties = read_properties(assembled, lambda name: name.lower() in fields)
    conditions = _conditions(predicates)
    logs = read_logs(spills, portion) if any(map(_is_about_logs, conditions)) else None
    table = cache(
        partial(_partial_call_table, assembled.spans, properties, shared, logs, conditions)
    )
    answers = map_predicates(
        predicates,
        on_condition=lambda condition: matching_traces(table(), condition),
        on_field=partial(_has_value, assembled.spans, properties, shared.resources),
    )
    return summaries_of(traces, answers)


def _partial_call_table(
    spans: pl.DataFrame,
    properties: SpanProperties,
    shared: _SharedFrames,
    logs: pl.DataFrame | None,
    conditions: Sequence[Condition],
) -> CallTable:
    """Return a call table with only the attributes that these conditions look at."""
    fields = _fields_needed(conditions)
    attributes = [
        column
        for column in properties.spans
        if column.name.startswith("%") and name_of(column.name).lower() in fields
    ]
    events = None
    if any(condition.with_message for condition in conditions):
        events = spans.select(SPAN_KEY)[properties.events[SPAN_ROW]]
        events = events.hstack(properties.events.drop(SPAN_ROW))
    spans = spans.select(*SPAN_HEADER).hstack([properties.spans[STATUS_MESSAGE], *attributes])
    frames = TraceFrames.from_spans(spans, events, shared.resources, logs=logs)
    peers = {peer: name for condition in conditions for peer, name in condition.peers.items()}
    return call_table(frames.with_send_times(shared.send_times), peers)


def _has_value(
    spans: pl.DataFrame,
    properties: SpanProperties,
    resources: SparseColumns,
    predicate: FieldPredicate,
) -> pl.Series:
    """Return whether each trace has the value in a span, an event or a resource.

    If none of those has the field, return nulls.
    """
    fields = {name.lower() for name in predicate.fields(SERVICE_FIELDS)}
    span_traces = spans[TRACE_ROW].to_numpy()
    has_value = np.zeros(span_traces[-1] + 1, bool)
    field_exists = False
    # Each frame comes with the trace that each of its rows belongs to.
    event_traces = span_traces[properties.events[SPAN_ROW]]
    for traces, frame in ((span_traces, properties.spans), (event_traces, properties.events)):
        for column in frame:
            if (is_match := _match(predicate, fields, column)) is not None:
                has_value[traces[is_match.to_numpy()]] = True
                field_exists = True
    if not predicate.field:
        # A service's name may also be a part of a value, such as the host in a URL.
        for name in peer_names(properties.spans.columns):
            is_match = predicate.matches(properties.spans.select(name).to_series())
            has_value[span_traces[is_match.fill_null(False).to_numpy()]] = True
    for digests, column in resources.by_column().values():
        if (is_match := _match(predicate, fields, column)) is not None:
            runs_there = spans[RESOURCE_DIGEST].is_in(digests.filter(is_match).implode())
            has_value[span_traces[runs_there.to_numpy()]] = True
            field_exists = True
    return pl.Series(has_value if field_exists else [None] * len(has_value), dtype=pl.Boolean)


def _match(predicate: FieldPredicate, fields: set[str], column: pl.Series) -> pl.Series | None:
    """Return whether each row has the value, or None if the column is not one of the fields."""
    name = name_of(column.name).lower()
    if name not in fields:
        return None
    return predicate.matches(column).fill_null(False)
