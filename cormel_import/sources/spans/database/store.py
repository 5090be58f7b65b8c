"""Implement `TraceStore` for a running database of distributed traces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl
from neo4j import Session

from cormel_import.neo4j.bolt.stored_schema import find_property_names
from cormel_import.progress import Progress
from cormel_import.sources.spans.batch import TERMS, SpanBatch
from cormel_import.sources.spans.calls.peers import PEER_NAME_ATTRIBUTES
from cormel_import.sources.spans.database import cypher
from cormel_import.sources.spans.database.stored_spans import (
    nanoseconds,
    read_send_times,
    read_traces,
)
from cormel_import.sources.spans.model import PROPERTIES, TIME, TRACE
from cormel_import.sources.spans.summaries import SERVICE_FIELDS, summaries_of
from cormel_import.sources.spans.trace_ids import normalise_ids, summaries_with_ids
from cormel_import.tracing.activity import FIRST_START, LAST_START, Recording
from cormel_import.tracing.calls import SERVICE, TRACE_NAME
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.predicates import Condition, Predicate
from cormel_import.tracing.store import Detail, ReportInput, StoreDiagnostics
from cormel_import.tracing.summaries import KEYS_ONLY, SummaryRequest, predicate_column
from cormel_import.tracing.visitors import map_predicates

_STAGE = "read the database"


@dataclass(frozen=True)
class SpanDatabaseStore:
    """Represents a view of some of a database's traces. `TraceStore` documents its methods."""

    session: Session
    progress: Progress
    # The ids of the traces in this view, or None for all traces.
    trace_ids: list[str] | None = None

    terms = TERMS

    def count(self) -> int:
        """Return the number of traces."""
        return self._aggregate("count(t)")

    def is_empty(self) -> bool:
        """Return True if the view has no trace."""
        return not self.count()

    def diagnostics(self) -> StoreDiagnostics:
        """Return nothing, since a database has no damaged files."""
        return StoreDiagnostics()

    def default_failure_rule(self) -> FailureRule:
        """Return the rule of errors, since spans have no application events."""
        return FailureRule(ERRORS)

    def named_by_events(self) -> Self:
        """Return all the traces, since spans have no application events."""
        return self

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Look up the traces with these trace ids."""
        trace_ids = list(dict.fromkeys(normalise_ids(ids)))
        candidates = self if self.trace_ids is not None else replace(self, trace_ids=trace_ids)
        summaries = candidates.summaries(KEYS_ONLY)
        return self.subset(summaries_with_ids(summaries, trace_ids, self.progress))

    def summaries(self, request: SummaryRequest) -> pl.DataFrame:
        """Query the properties of the Trace nodes, which hold every summary column."""
        properties = {"traceId": pl.String, **PROPERTIES[TRACE], "start": pl.Int64}
        values = [nanoseconds("t.start") if name == "start" else f"t.{name}" for name in properties]
        tests = self._predicate_expressions(request.predicates)
        answers = [predicate_column(position) for position in range(len(tests))]
        schema = properties | dict.fromkeys(answers, pl.Boolean)
        with self.progress.stage(_STAGE):
            query = f"{self._match} RETURN [{', '.join([*values, *tests])}]"
            records = self.session.run(query, ids=self.trace_ids)
            traces = pl.DataFrame((record[0] for record in records), schema, orient="row")
        return summaries_of(traces.cast({"start": TIME}), [traces[name] for name in answers])

    def subset(self, summaries: pl.DataFrame) -> Self:
        """Return the store that reads only these traces."""
        return replace(self, trace_ids=summaries[TRACE_NAME].to_list())

    def estimate_nodes(self, detail: Detail) -> float:
        """Return the number of traces and spans."""
        return self._aggregate("count(t) + sum(t.spans)")

    def read(self, detail: Detail) -> SpanBatch:
        """Read the traces in one transaction."""
        trace_ids = self.trace_ids
        if trace_ids is None:
            trace_ids = self.session.run(f"{self._match} RETURN t.traceId").value()
        with self.progress.stage(_STAGE):
            return SpanBatch(self.session.execute_read(read_traces, trace_ids, detail))

    def read_for_report(self, summaries: pl.DataFrame, rule: FailureRule) -> ReportInput:
        """Read these traces with all attributes, events and log lines."""
        batch = self.subset(summaries).read(Detail(attributes=True, messages=True, logs=True))
        send_times = self.session.execute_read(read_send_times, summaries[TRACE_NAME].to_list())
        batch = SpanBatch(batch.frames.with_send_times(send_times))
        # The graph does not say which file a span came from, so all count as one file.
        files: dict[str, frozenset[int]] = defaultdict(lambda: frozenset({0}))
        return batch.report_input(rule, Recording(self._service_activity, files))

    @property
    def _match(self) -> str:
        """Return the clause that binds `t` to each trace of this view."""
        if self.trace_ids is None:
            return "MATCH (t:Trace)"
        return "UNWIND $ids AS id MATCH (t:Trace {traceId: id})"

    def _aggregate(self, expression: str) -> int:
        (value,) = self.session.run(
            f"{self._match} RETURN {expression}", ids=self.trace_ids
        ).value()
        return int(value)

    def _predicate_expressions(self, predicates: Sequence[Predicate]) -> list[str]:
        """Return the Cypher expression that answers each predicate."""
        peer_fields = find_property_names(self.session, PEER_NAME_ATTRIBUTES) if predicates else []

        def condition_test(condition: Condition) -> str:
            return f"coalesce({cypher.condition_test(condition, peer_fields)}, false)"

        def value_test(predicate: FieldPredicate) -> str:
            properties = find_property_names(self.session, predicate.fields(SERVICE_FIELDS))
            return cypher.value_test(predicate, properties, peer_fields) if properties else "null"

        return map_predicates(predicates, condition_test, value_test)

    def _service_activity(self) -> pl.DataFrame:
        query = (
            "MATCH (s:Span) WHERE s.start IS NOT NULL "
            f"WITH s.service AS service, s.start.epochSeconds AS second, "
            f"{nanoseconds('s.start')} AS start "
            "WITH service, second, min(start) AS first, max(start) AS last "
            "RETURN service, first, last"
        )
        schema = {SERVICE: pl.String, FIRST_START: pl.Int64, LAST_START: pl.Int64}
        return pl.DataFrame(self.session.run(query).values(), schema, orient="row")
