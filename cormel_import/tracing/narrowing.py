"""Narrow a report to the traces that start in a period and reach some services."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time

import polars as pl

from cormel_import.formats.text.timestamps import format_precise_timestamp, resolve_timestamp
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.filters import TraceFilter
from cormel_import.tracing.summaries import KEY_HASH, SummaryRequest, time_range


@dataclass(frozen=True)
class Narrowing:
    """Holds the traces that a filter has kept, and that filter with its times resolved."""

    # The KEY_HASH of each trace that is kept, or None for all traces.
    key_hashes: pl.Series | None = None
    # These two are in microseconds since 1970.
    since: int | None = None
    until: int | None = None
    services: Sequence[FieldPredicate] = ()

    @classmethod
    def apply(cls, trace_filter: TraceFilter, summaries: pl.DataFrame, noun: str) -> "Narrowing":
        """Filter summaries that answer a `narrowing_request`. Keeping none is an error."""
        kept = trace_filter.apply(summaries, FailureRule(ERRORS), noun)
        period = time_range(summaries)

        def resolve(bound: datetime | time | None) -> int | None:
            return resolve_timestamp(bound, *period) if bound and period else None

        predicates = trace_filter.predicates.values()
        services = [test for test in predicates if isinstance(test, FieldPredicate)]
        return cls(
            kept[KEY_HASH], resolve(trace_filter.since), resolve(trace_filter.until), services
        )

    def keep(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows whose KEY_HASH is that of a kept trace."""
        if self.key_hashes is None:
            return rows
        return rows.filter(pl.col(KEY_HASH).is_in(self.key_hashes.implode()))

    def time_bounds(self) -> list[tuple[str, int]]:
        """Return the operator and the value of each comparison that a trace's start must pass."""
        bounds = ((">=", self.since), ("<", self.until))
        return [(operator, bound) for operator, bound in bounds if bound is not None]

    def masked(self, redact: Callable[[str], str]) -> "Narrowing":
        """Return the narrowing with the names of its services as the page may show them."""
        services = [replace(service, text=redact(service.text)) for service in self.services]
        return replace(self, services=services)

    def describe(self) -> str | None:
        """Return the words that complete "the traces that", or None if all traces are kept."""
        clauses = []
        if self.since is not None:
            clauses.append(f"start at {format_precise_timestamp(self.since)} or later")
        if self.until is not None:
            clauses.append(f"start before {format_precise_timestamp(self.until)}")
        clauses += [f"reach {service.text}" for service in self.services]
        return " and ".join(clauses) or None


ALL_TRACES = Narrowing()


def narrowing_request(trace_filter: TraceFilter) -> SummaryRequest:
    """Return what `Narrowing.apply` needs of the summaries."""
    return trace_filter.summary_request(FailureRule(ERRORS))
