"""Extract the features of a trace's shape: calls made, calls missing, and where errors start."""

from collections.abc import Iterator

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.features.model import (
    OPERATION_COLUMNS,
    Feature,
    FeatureKind,
    ServiceCalls,
    format_operation,
    group_traces,
)
from cormel_import.tracing.calls import (
    CALLER,
    DEPTH,
    OPERATION,
    PARENT,
    SERVICE,
    START_TIME,
    TRACE_KEY,
    UNANSWERED,
)
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

# A child call is usual if at least this share of the calls to an operation make it.
USUAL_CALL_SHARE = 0.5
# A service is down if errors start there in more than this share of the traces that reach it.
OUTAGE_SHARE = 0.9
_IS_BETWEEN_SERVICES = pl.col(CALLER) != pl.col(SERVICE)
_CHILD_COLUMNS = ("child_service", "child_operation")


def route_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "the trace reaches this service" for each service."""
    for (service,), trace_keys, depth in group_traces(source.calls, SERVICE):
        condition = Condition(call={SERVICE: service})
        yield Feature("route", service, f"reach {service}", condition, trace_keys, depth=depth)


def call_features(source: ServiceCalls, is_last: bool) -> Iterator[Feature]:
    """Yield "A calls B" for each pair of services, or with `is_last`, "A's last call is to B"."""
    calls = source.calls.filter(_IS_BETWEEN_SERVICES)
    if is_last:
        latest_start = pl.col(START_TIME).max().over(TRACE_KEY, CALLER)
        calls = calls.filter(pl.col(START_TIME) == latest_start)
    for (caller, service), trace_keys, depth in group_traces(calls, CALLER, SERVICE):
        if is_last:
            kind: FeatureKind = "last call"
            description = f"have a call to {service} as the last one that {caller} makes"
        else:
            kind = "call"
            description = f"have a call from {caller} to {service}"
        call = {CALLER: caller, SERVICE: service}
        condition = Condition(call=call, is_last=is_last, complete=source.only_complete)
        scope = source.caller_scope(caller, trace_keys)
        yield Feature(kind, service, description, condition, trace_keys, scope, depth)


def error_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "the deepest error is here" for each call between two services, and each service.

    A call has a deepest error if it ends in an error while none of its child calls does.
    """
    deepest = matching_calls(source.table, Condition(is_deepest_error=True)).drop_nulls(SERVICE)
    on_links = deepest.filter(_IS_BETWEEN_SERVICES)
    yield from _errors_by(
        source, on_links, (CALLER, SERVICE), "link error", "on the call from {} to {}"
    )
    yield from _errors_by(source, deepest, (SERVICE,), "error", "at {}")


def specific_error_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield the deepest errors of each operation, and those of each text at a service.

    A new error stands out in these even where its service has many others all the time.
    """
    table = source.table
    deepest = matching_calls(table, Condition(is_deepest_error=True)).drop_nulls(SERVICE)
    in_operations = deepest.drop_nulls(OPERATION)
    yield from _errors_by(source, in_operations, OPERATION_COLUMNS, "error", "at {} ({})")
    by_text = (SERVICE, table.error_column)
    described = deepest.drop_nulls(table.error_column)
    yield from _errors_by(source, described, by_text, "error", 'at {}, starting with "{}"')


def _errors_by(
    source: ServiceCalls,
    errors: pl.DataFrame,
    columns: tuple[str, ...],
    kind: FeatureKind,
    location: str,
) -> Iterator[Feature]:
    """Yield a feature for each group of errors. `location` is formatted with the group's values."""
    answered = set(errors.filter(~pl.col(UNANSWERED)).select(columns).unique().rows())
    for values, trace_keys, depth in group_traces(errors, *columns):
        call = dict(zip(columns, values, strict=True))
        service = call[SERVICE]
        condition = Condition(call=call, is_deepest_error=True)
        description = f"have their deepest error {location.format(*values)}"
        if values not in answered:
            description += ", which wrote no span for it"
        # Hardly a trace gets past a service that is down, so then all traces are compared.
        reaching = source.scopes[service,]
        is_down = len(trace_keys) > OUTAGE_SHARE * len(reaching.trace_keys)
        scope = None if is_down else reaching
        yield Feature(kind, service, description, condition, trace_keys, scope, depth, "error")


def missing_call_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "the trace lacks this call" for each child call that an operation usually makes."""
    missing = _find_missing_calls(source)
    for values, trace_keys, depth in group_traces(missing, *OPERATION_COLUMNS, *_CHILD_COLUMNS):
        service, operation, child_service, child_operation = values
        condition = Condition(
            call={SERVICE: service, OPERATION: operation},
            without_child={SERVICE: child_service, OPERATION: child_operation},
            complete=source.only_complete,
        )
        parent = format_operation(service, operation)
        child = format_operation(child_service, child_operation)
        description = f"lack the usual call from {parent} to {child}"
        scope = source.scopes[service, operation]
        yield Feature(
            "missing call", service, description, condition, trace_keys, scope, depth, "missing"
        )


def _find_missing_calls(source: ServiceCalls) -> pl.DataFrame:
    """Return a row for each call and each usual child of its operation that it does not have."""
    call_key = (TRACE_KEY, ID)
    parents = source.calls.drop_nulls(OPERATION).select(*call_key, DEPTH, *OPERATION_COLUMNS)
    children = source.calls.select(*call_key, child_service=SERVICE, child_operation=OPERATION)
    children_by_parent = (
        source.table.links.join(children, on=call_key)
        .select(TRACE_KEY, pl.col(PARENT).alias(ID), *_CHILD_COLUMNS)
        .unique()
    )
    child_counts = (
        parents.join(children_by_parent, on=call_key)
        .group_by(*OPERATION_COLUMNS, *_CHILD_COLUMNS)
        .len("with_child")
    )
    parent_counts = parents.group_by(OPERATION_COLUMNS).len("total")
    usual_children = child_counts.join(parent_counts, on=OPERATION_COLUMNS).filter(
        pl.col("with_child") >= USUAL_CALL_SHARE * pl.col("total")
    )
    expected = parents.join(usual_children, on=OPERATION_COLUMNS)
    return expected.join(
        children_by_parent, on=(*call_key, *_CHILD_COLUMNS), how="anti", nulls_equal=True
    )
