"""Features of a tree's calls: which are made, which are missing, and where an error starts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.features.model import AN_OPERATION, Feature, Places, groups, named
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

# A call is usual if at least this share of an operation's runs make it.
USUAL = 0.5
# A service is down if errors start there in more than this share of the trees that reach it.
DOWN = 0.9
_BETWEEN_SERVICES = pl.col(CALLER) != pl.col(SERVICE)


def routes(places: Places) -> Iterator[Feature]:
    for (service,), trees, depth in groups(places.calls, SERVICE):
        condition = Condition(call={SERVICE: service})
        yield Feature("route", service, f"reach {service}", condition, trees, None, depth)


def calls_made(places: Places, is_last: bool) -> Iterator[Feature]:
    rows, kind, words = (
        places.calls.filter(_BETWEEN_SERVICES),
        "call",
        "have a call from {0} to {1}",
    )
    if is_last:
        rows = rows.filter(pl.col(START_TIME) == pl.col(START_TIME).max().over(TRACE_KEY, CALLER))
        kind, words = "last call", "have a call to {1} as the last one that {0} makes"
    for (caller, service), trees, depth in groups(rows, CALLER, SERVICE):
        call = {CALLER: caller, SERVICE: service}
        condition = Condition(call=call, is_last=is_last, complete=places.complete)
        scope = places.scopes.get((caller,))
        if scope and not np.isin(trees, scope.trees).all():
            scope = None
        yield Feature(kind, service, words.format(caller, service), condition, trees, scope, depth)


def errors(places: Places) -> Iterator[Feature]:
    """Calls that end in an error while none of their own calls does."""
    deepest = matching_calls(places.traces, Condition(is_deepest_error=True)).drop_nulls(SERVICE)
    for kind, rows, by, place in (
        (
            "link error",
            deepest.filter(_BETWEEN_SERVICES),
            (CALLER, SERVICE),
            "on the call from {} to {}",
        ),
        ("error", deepest, (SERVICE,), "at {}"),
    ):
        heard = set(rows.filter(~pl.col(UNANSWERED)).select(by).unique().rows())
        for values, trees, depth in groups(rows, *by):
            call = dict(zip(by, values, strict=True))
            condition, service = Condition(call=call, is_deepest_error=True), call[SERVICE]
            words = f"have their deepest error {place.format(*values)}"
            if values not in heard:
                words += ", which wrote no span for it"
            # Where a service is down, hardly a tree gets past it, so all are compared.
            reaching = places.scopes[service,]
            scope = reaching if len(trees) <= DOWN * len(reaching.trees) else None
            yield Feature(kind, service, words, condition, trees, scope, depth, "error")


def missing_calls(places: Places) -> Iterator[Feature]:
    calls = places.calls
    runs = calls.drop_nulls(OPERATION).select(TRACE_KEY, ID, DEPTH, *AN_OPERATION)
    callees = calls.select(TRACE_KEY, ID, callee=SERVICE, query=OPERATION)
    made = (
        places.traces.links.join(callees, on=(TRACE_KEY, ID))
        .select(TRACE_KEY, pl.col(PARENT).alias(ID), "callee", "query")
        .unique()
    )
    counts = (
        runs.join(made, on=(TRACE_KEY, ID)).group_by(*AN_OPERATION, "callee", "query").len("made")
    )
    usual = counts.join(runs.group_by(AN_OPERATION).len(), on=AN_OPERATION).filter(
        pl.col("made") >= USUAL * pl.col("len")
    )
    lacking = runs.join(usual, on=AN_OPERATION).join(
        made, on=(TRACE_KEY, ID, "callee", "query"), how="anti", nulls_equal=True
    )
    for values, trees, depth in groups(lacking, *AN_OPERATION, "callee", "query"):
        service, operation, callee, query = values
        condition = Condition(
            call={SERVICE: service, OPERATION: operation},
            without_child={SERVICE: callee, OPERATION: query},
            complete=places.complete,
        )
        call = f"from {named(service, operation)} to {named(callee, query)}"
        words, scope = f"lack the usual call {call}", places.scopes[service, operation]
        yield Feature("missing call", service, words, condition, trees, scope, depth, "missing")
