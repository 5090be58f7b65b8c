"""Extract message features: a call has a span event or a log line, or it lacks a usual line."""

from collections.abc import Iterator, Mapping

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.features.log_coverage import covered_calls
from cormel_import.report.features.log_statements import comparable_messages, example_lines
from cormel_import.report.features.model import (
    OPERATION_COLUMNS,
    Feature,
    FeatureKind,
    ServiceCalls,
    format_operation,
    group_traces,
    quote_text,
)
from cormel_import.report.features.values import MAX_VALUES
from cormel_import.tracing.calls import (
    DEPTH,
    EXCEPTION_TYPE,
    LOG_LINE,
    MESSAGE_SOURCE,
    OPERATION,
    RESOURCE,
    SERVICE,
    SPAN_EVENT,
    START_TIME,
    TEMPLATE,
    TRACE_KEY,
    WRITER,
)
from cormel_import.tracing.predicates import Condition

# A log line is usual if at least this share of the calls to an operation write it. That is less
# than half, because a fault may fill most of the input.
USUAL_LINE_SHARE = 0.2
_MESSAGE_COLUMNS = (MESSAGE_SOURCE, TEMPLATE, EXCEPTION_TYPE)


def message_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "this operation has this message", for each kind of span event and of log line."""
    messages = comparable_messages(source.table)
    if messages.is_empty():
        return
    examples = example_lines(source.table)
    # A log line's template tells its exceptions apart well enough.
    exception_type = pl.when(pl.col(MESSAGE_SOURCE) == SPAN_EVENT).then(EXCEPTION_TYPE)
    messages = messages.select(TRACE_KEY, ID, MESSAGE_SOURCE, TEMPLATE, WRITER, exception_type)
    calls = source.calls.drop_nulls(OPERATION).select(ID, DEPTH, *OPERATION_COLUMNS)
    on_calls = _keep_common(messages.join(calls, on=ID), *OPERATION_COLUMNS)
    for values, trace_keys, depth in group_traces(on_calls, *OPERATION_COLUMNS, *_MESSAGE_COLUMNS):
        service, operation, *message = values
        kind, description, with_message = _describe_message(examples, *message)
        yield Feature(
            kind,
            service,
            f"{description} in {format_operation(service, operation)}",
            Condition(call={SERVICE: service, OPERATION: operation}, with_message=with_message),
            trace_keys,
            source.scopes[service, operation],
            depth,
            "message",
        )
    on_traces = _keep_common(messages.filter(pl.col(ID).is_null()))
    for values, trace_keys, _ in group_traces(on_traces, WRITER, *_MESSAGE_COLUMNS):
        service, *message = values
        kind, description, with_message = _describe_message(examples, *message)
        if service:
            with_message[WRITER] = service
            description += f" from {service}"
        condition = Condition(with_message=with_message)
        yield Feature(kind, service, description, condition, trace_keys, group="message")


def missing_log_features(
    source: ServiceCalls, untraced_logs: pl.DataFrame | None
) -> Iterator[Feature]:
    """Yield "this operation lacks this line", for each log line that it usually writes."""
    lines = source.table.messages.filter(pl.col(MESSAGE_SOURCE) == LOG_LINE).drop_nulls(ID)
    if lines.is_empty():
        return
    calls = source.calls.drop_nulls(OPERATION).select(
        TRACE_KEY, ID, DEPTH, *OPERATION_COLUMNS, RESOURCE, START_TIME
    )
    comparable = comparable_messages(source.table).filter(pl.col(MESSAGE_SOURCE) == LOG_LINE)
    written = comparable.select(ID, TEMPLATE).drop_nulls().unique()
    counts = written.join(calls, on=ID).group_by(*OPERATION_COLUMNS, TEMPLATE).len("with_line")
    totals = calls.group_by(OPERATION_COLUMNS).len("total")
    usual_lines = counts.join(totals, on=OPERATION_COLUMNS).filter(
        pl.col("with_line") >= USUAL_LINE_SHARE * pl.col("total"),
        pl.col("with_line") < pl.col("total"),
    )
    logging_calls = calls.join(counts, on=OPERATION_COLUMNS, how="semi")
    covered = covered_calls(logging_calls, lines, untraced_logs)
    expected = covered.join(usual_lines, on=OPERATION_COLUMNS)
    examples = example_lines(source.table)
    missing = expected.join(written, on=(ID, TEMPLATE), how="anti")
    for values, trace_keys, depth in group_traces(missing, *OPERATION_COLUMNS, TEMPLATE):
        service, operation, template = values
        name = format_operation(service, operation)
        yield Feature(
            "missing log line",
            service,
            f"lack the usual log line {quote_text(examples[template])} in {name}",
            Condition(
                call={SERVICE: service, OPERATION: operation},
                without_message={MESSAGE_SOURCE: LOG_LINE, TEMPLATE: template},
            ),
            trace_keys,
            source.scopes[service, operation],
            depth,
            "missing",
        )


def _describe_message(
    examples: Mapping[str, str], message_source: str, template: str, exception_type: str | None
) -> tuple[FeatureKind, str, dict[str, str]]:
    """Return the kind of a message's feature, its description, and the values that select it."""
    values = {MESSAGE_SOURCE: message_source, TEMPLATE: template}
    if exception_type:
        values[EXCEPTION_TYPE] = exception_type
        return "span event", f"record the exception {exception_type}", values
    if message_source == SPAN_EVENT:
        return "span event", f"have the span event {quote_text(template)}", values
    return "log line", f"have a log line like {quote_text(examples[template])}", values


def _keep_common(messages: pl.DataFrame, *per: str) -> pl.DataFrame:
    """Keep the messages of the MAX_VALUES most common templates of their group."""
    counts = messages.group_by(*per, TEMPLATE).len()
    if len(counts) <= MAX_VALUES:
        return messages
    # The constant makes all rows one group if `per` is empty.
    rank = pl.int_range(pl.len()).over(*per, pl.lit(0))
    most_common = counts.sort("len", TEMPLATE, descending=True).filter(rank < MAX_VALUES)
    return messages.join(most_common, on=[*per, TEMPLATE], how="semi")
