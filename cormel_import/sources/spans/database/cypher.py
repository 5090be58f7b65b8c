"""Translate predicates on distributed traces into Cypher.

The package `calls` derives a call's service, caller, error and times from the spans around it. The
tests here, with `call_expressions`, state the same rules in Cypher. The trace under test is `t`,
and the span is `s`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.timestamps import as_datetime
from cormel_import.neo4j.bolt.cypher_text import (
    exists_subquery,
    literal,
    quote_if_needed,
    subquery,
)
from cormel_import.neo4j.bolt.field_tests import field_test
from cormel_import.sources.spans.assembly.resources import is_resource_column
from cormel_import.sources.spans.calls.table import ROOT_SPAN
from cormel_import.sources.spans.database import call_expressions
from cormel_import.sources.spans.logs.attributes import EXCEPTION_TYPE_ATTRIBUTE
from cormel_import.sources.spans.summaries import SERVICE_FIELDS
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_START,
    EXCEPTION_TYPE,
    LOG_LINE,
    MESSAGE_SOURCE,
    OPERATION,
    RETRIED,
    SERVICE,
    TEMPLATE,
    WRITER,
)
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.narrowing import ALL_TRACES, Narrowing
from cormel_import.tracing.predicates import ColumnValues, Condition, Timing
from cormel_import.tracing.visitors import ConditionVisitor

# The property of a Trace for each column that describes a root.
_TRACE_PROPERTIES = {SERVICE: "service", ROOT_SPAN: "name"}


def finding_query(
    condition: Condition, peer_fields: Sequence[str], order: str, narrowing: Narrowing = ALL_TRACES
) -> str:
    """Return a query with a row for each matching trace, and its spans for Neo4j Browser to draw.

    The rows are sorted by the Trace property `order`, largest first. The column `cause` has the
    faulty spans, each as paths to its resource, its events and its log lines.
    """
    # Every trace has `failed`. Saying so lets Neo4j take the order from its index, and stop early.
    index_hint = " WHERE t.failed IS NOT NULL" if order == "failed" else ""
    is_wanted = "\nAND ".join(
        [*_narrowing_tests(narrowing, peer_fields), condition_test(condition, peer_fields)]
    )
    query = (
        f"MATCH (t:Trace{index_hint})\nWHERE {is_wanted}\n"
        f"WITH t ORDER BY t.{order} DESC\n"
        "RETURN t.traceId AS traceId, t.failed AS failed, COLLECT {\n"
        "  MATCH (t)-[:HAS_SPAN]->*(parent)\n"
        "  MATCH step = (parent)-[:HAS_SPAN]->() RETURN step } AS calls"
    )
    if condition.call:
        tests = _SpanVisitor(condition.peers, peer_fields).call_tests(condition)
        to_details = "MATCH step = (s)-[:RAN_ON|HAS_EVENT|HAS_LOG]->() RETURN step"
        return f"{query}, {subquery('COLLECT', _span_pattern('s'), tests, to_details)} AS cause"
    if condition.with_message:
        pattern, tests = _message_match("t", condition.with_message)
        return f"{query}, {subquery('COLLECT', f'step = {pattern}', tests, 'RETURN step')} AS cause"
    return query


def _narrowing_tests(narrowing: Narrowing, peer_fields: Sequence[str]) -> list[str]:
    """Return the tests that the trace is one of those that the report is about."""
    tests = [
        f"t.start {operator} datetime({literal(as_datetime(bound).isoformat())})"
        for operator, bound in narrowing.time_bounds()
    ]
    properties = [name for name in SERVICE_FIELDS if name in ("service", *peer_fields)]
    return tests + [value_test(service, properties, peer_fields) for service in narrowing.services]


def condition_test(condition: Condition, peer_fields: Sequence[str]) -> str:
    """Return the test that the trace meets a condition.

    `peer_fields` are the attributes in which the graph's client spans name what they call.
    """
    tests = _SpanVisitor(condition.peers, peer_fields).trace_tests(condition)
    return "\nAND ".join(tests) or "true"


def value_test(
    predicate: FieldPredicate, properties: Sequence[str], peer_fields: Sequence[str]
) -> str:
    """Return the test that a span, event or resource of the trace has the value in a property.

    A service's name may also be a part of one of the `peer_fields`, such as the host in a URL.
    """
    alternatives = [field_test("n", properties, predicate)]
    if not predicate.field:
        peers = call_expressions.peer_names("n", peer_fields)
        alternatives += [f"{peer} = {literal(predicate.text)}" for peer in peers]
    any_node = "(:Span {traceId: t.traceId})-[:RAN_ON|HAS_EVENT]->{0,1}(n)"
    return exists_subquery(any_node, [" OR ".join(alternatives)])


@dataclass(frozen=True)
class _SpanVisitor(ConditionVisitor[str, str]):
    # The service that answers to each name by which clients know a peer.
    peers: Mapping[str, str]
    peer_fields: Sequence[str]

    def is_complete(self) -> list[str]:
        return ["t.complete"]

    def root_equals(self, values: ColumnValues) -> list[str]:
        return [f"t.{_TRACE_PROPERTIES[name]} = {literal(value)}" for name, value in values.items()]

    def is_named(self, names: Sequence[str]) -> list[str]:
        return [f"t.traceId IN {literal(names)}"]

    def has_calls(self, tests: list[str], more_than: int) -> str:
        if not more_than:
            return _some_span(tests)
        return f"{subquery('COUNT', _span_pattern('s'), tests)} > {more_than}"

    def has_message_without_call(self, values: ColumnValues) -> str:
        return exists_subquery(*_message_match("t", values))

    def call_equals(self, values: ColumnValues) -> list[str]:
        return self._equals("s", values)

    def has_hop(self, values: ColumnValues) -> list[str]:
        # Spans record no network hops, so no hop has these values.
        return ["false"]

    def lacks_child(self, values: ColumnValues) -> list[str]:
        return [f"NOT {exists_subquery('(s)-[:HAS_SPAN]->(c)', self._equals('c', values))}"]

    def is_deepest_error(self) -> list[str]:
        return [
            call_expressions.has_error("s"),
            f"NOT {exists_subquery('(s)-[:HAS_SPAN*]->(c)', [call_expressions.has_error('c')])}",
        ]

    def is_last_call_of(self, caller: str) -> list[str]:
        is_later_call = [
            *self._equals("o", {CALLER: caller}),
            "o.start > s.start",
            f"NOT {self._is_call_to('o', caller)}",
        ]
        return ["s.start IS NOT NULL", f"NOT {_some_span(is_later_call, 'o')}"]

    def has_message(self, values: ColumnValues) -> str:
        return exists_subquery(*_message_match("s", values))

    def lacks_message(self, values: ColumnValues) -> str:
        return f"NOT {self.has_message(values)}"

    def takes_longer(self, timing: Timing) -> str:
        milliseconds = call_expressions.milliseconds("s", timing.measure)
        return f"{milliseconds} > {round(1000 * timing.seconds, 6)}"

    def _equals(self, span: str, values: ColumnValues) -> list[str]:
        """Return the tests that a span has these values in columns of the call table."""
        service = values.get(SERVICE)
        tests = []
        for column, value in values.items():
            name = quote_if_needed(name_of(column))
            if column == SERVICE:
                tests.append(self._is_call_to(span, value))
            elif column == OPERATION:
                tests.append(f"{span}.name = {literal(value)}")
            elif column == CALLER:
                tests.append(f"{self._caller(span, service)} = {literal(value)}")
            elif column == ERROR_START:
                tests.append(call_expressions.has_error_start(span, value))
            elif column == RETRIED:
                is_retried = call_expressions.is_retried(span, self.peer_fields)
                tests += [f"{span}.failed", is_retried if value else f"NOT {is_retried}"]
            elif is_resource_column(column):
                # An unanswered call has its caller's resource, which says nothing of the service.
                tests.append(f"{span}.service = {literal(service)}")
                tests.append(f"[({span})-[:RAN_ON]->(r) | r.{name}][0] = {literal(value)}")
            else:
                tests.append(f"{span}.{name} = {literal(value)}")
        return tests

    def _is_call_to(self, span: str, service: str) -> str:
        """Return the test that a span is the service's, or an unanswered client span for it."""
        if not self.peer_fields:
            return f"{span}.service = {literal(service)}"
        aliases = [peer for peer, answering in self.peers.items() if answering == service]
        return (
            f"CASE WHEN {span}.kind = 'client' AND NOT ({span})-[:HAS_SPAN]->()\n"
            f"  THEN {self._peer(span)}\n"
            f"  ELSE {span}.service END IN {literal([service, *aliases])}"
        )

    def _caller(self, span: str, service: str | None) -> str:
        """Return the expression for a span's caller, which is its own service if unanswered."""
        parent_service = f"[(a:Span)-[:HAS_SPAN]->({span}) | a.service][0]"
        if not self.peer_fields:
            return parent_service
        if service:
            is_answered = f"{span}.service = {literal(service)}"
        else:
            is_answered = f"NOT {self._is_unanswered(span)}"
        return f"CASE WHEN {is_answered}\n  THEN {parent_service} ELSE {span}.service END"

    def _peer(self, span: str) -> str:
        """Return the expression for the name of a span's peer, or else of its own service."""
        names = [*call_expressions.peer_names(span, self.peer_fields), f"{span}.service"]
        return f"coalesce({', '.join(names)})"

    def _is_unanswered(self, span: str) -> str:
        return (
            f"(coalesce({span}.kind, '') = 'client' AND NOT ({span})-[:HAS_SPAN]->()\n"
            f"  AND {self._peer(span)} <> {span}.service)"
        )


def _some_span(tests: list[str], span: str = "s") -> str:
    return exists_subquery(_span_pattern(span), tests)


def _span_pattern(span: str) -> str:
    return f"({span}:Span {{traceId: t.traceId}})"


def _message_match(owner: str, values: ColumnValues) -> tuple[str, list[str]]:
    """Return the pattern and the tests for a span event or a log line with these values."""
    is_log = values[MESSAGE_SOURCE] == LOG_LINE
    tests = [f"m.{'template' if is_log else 'name'} = {literal(values[TEMPLATE])}"]
    if WRITER in values:
        tests.append(f"m.service = {literal(values[WRITER])}")
    if EXCEPTION_TYPE in values:
        exception_type = call_expressions.first_value("m", [EXCEPTION_TYPE_ATTRIBUTE])
        tests.append(f"{exception_type} = {literal(values[EXCEPTION_TYPE])}")
    return f"({owner})-[:{'HAS_LOG' if is_log else 'HAS_EVENT'}]->(m)", tests
