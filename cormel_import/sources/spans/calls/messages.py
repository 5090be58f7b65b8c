"""Convert span events and log lines to the messages of a `CallTable`."""

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.sources.spans.assembly.span_frames import SPAN_ROW
from cormel_import.sources.spans.assembly.structure import TRACE_ROW
from cormel_import.sources.spans.calls.error_texts import first_value
from cormel_import.sources.spans.logs.attributes import (
    EXCEPTION_MESSAGE_ATTRIBUTE,
    EXCEPTION_TYPE_ATTRIBUTE,
)
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing.calls import (
    EXCEPTION_TYPE,
    LOG_LINE,
    MESSAGE_SCHEMA,
    MESSAGE_SOURCE,
    MESSAGE_TEXT,
    SEVERITY,
    SPAN_EVENT,
    START_TIME,
    TEMPLATE,
    TRACE_KEY,
    WRITER,
)

_EVENT_TEXT_ATTRIBUTES = (EXCEPTION_MESSAGE_ATTRIBUTE, "message", "error.message", "error")


def message_table(frames: TraceFrames) -> pl.DataFrame:
    """Return a row with MESSAGE_SCHEMA for each span event and each log line."""
    tables = [MESSAGE_SCHEMA.to_frame()]
    if len(frames.events):
        tables.append(_event_messages(frames))
    if len(frames.logs):
        tables.append(_log_messages(frames))
    return pl.concat(tables, how="diagonal")


def _event_messages(frames: TraceFrames) -> pl.DataFrame:
    events = frames.events
    spans = frames.spans.select(TRACE_ROW, ID)[events[SPAN_ROW]]
    return events.select(
        (spans[TRACE_ROW] + 1).alias(TRACE_KEY),
        spans[ID],
        pl.col("time").to_physical().alias(START_TIME),
        pl.lit(SPAN_EVENT).alias(MESSAGE_SOURCE),
        pl.col("name").alias(TEMPLATE),
        first_value(events, EXCEPTION_TYPE_ATTRIBUTE).alias(EXCEPTION_TYPE),
        first_value(events, *_EVENT_TEXT_ATTRIBUTES).alias(MESSAGE_TEXT),
    )


def _log_messages(frames: TraceFrames) -> pl.DataFrame:
    logs = frames.logs
    # A line's exception follows its body, unless that quotes it already.
    exception = [
        pl.when(~pl.col("body").fill_null("").str.contains(pl.col(name), literal=True)).then(name)
        for name in (EXCEPTION_TYPE_ATTRIBUTE, EXCEPTION_MESSAGE_ATTRIBUTE)
    ]
    text = pl.concat_str("body", *exception, separator=": ", ignore_nulls=True)
    return logs.select(
        (pl.col(TRACE_ROW).cast(pl.Int64) + 1).alias(TRACE_KEY),
        frames.spans[ID].gather(logs[SPAN_ROW]),
        pl.col("time").to_physical().alias(START_TIME),
        pl.lit(LOG_LINE).alias(MESSAGE_SOURCE),
        pl.col("template").alias(TEMPLATE),
        pl.col(EXCEPTION_TYPE_ATTRIBUTE).alias(EXCEPTION_TYPE),
        pl.col("severity").alias(SEVERITY),
        text.replace("", None).alias(MESSAGE_TEXT),
        pl.col("service").alias(WRITER),
    )
