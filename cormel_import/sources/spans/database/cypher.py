"""Translate predicates on distributed traces into Cypher.

The module `calls` derives a call's service, caller, error and times from the spans around it. The
tests here state the same rules in Cypher. The trace under test is `t`, and the span is `s`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cormel_import.formats.column_names import name_of
from cormel_import.neo4j.bolt.cypher_text import (
    exists_subquery,
    has_any_value,
    literal,
    quote_if_needed,
)
from cormel_import.sources.spans.assembly.resources import is_resource_column
from cormel_import.sources.spans.calls import (
    FULL_METHOD_PATTERN,
    ROOT_SPAN,
    RPC_METHOD,
    WAITING_KINDS,
)
from cormel_import.tracing.calls import CALLER, HOP_TIME, OPERATION, SERVICE
from cormel_import.tracing.field_predicates import FieldEquals
from cormel_import.tracing.predicates import ColumnValues, Condition, Timing
from cormel_import.tracing.visitors import ConditionVisitor

# The property of a Trace for each column that describes a root.
_TRACE_PROPERTIES = {SERVICE: "service", ROOT_SPAN: "name"}


def finding_query(condition: Condition, peer_fields: Sequence[str], order: str) -> str:
    """Return a query with a row for each matching trace, and its spans for Neo4j Browser to draw.

    The rows are sorted by the Trace property `order`, largest first.
    """
    # Every trace has `failed`. Saying so lets Neo4j take the order from its index, and stop early.
    index_hint = " WHERE t.failed IS NOT NULL" if order == "failed" else ""
    return (
        f"MATCH (t:Trace{index_hint})\nWHERE {condition_test(condition, peer_fields)}\n"
        f"WITH t ORDER BY t.{order} DESC\n"
        "RETURN t.traceId AS traceId, t.failed AS failed, COLLECT {\n"
        "  MATCH (t)-[:HAS_SPAN]->*(parent)\n"
        "  MATCH step = (parent)-[:HAS_SPAN]->() RETURN step } AS calls"
    )


def condition_test(condition: Condition, peer_fields: Sequence[str]) -> str:
    """Return the test that the trace meets a condition.

    `peer_fields` are the attributes in which the graph's client spans name what they call.
    """
    tests = _SpanVisitor(condition.peers, peer_fields).trace_tests(condition)
    return "\nAND ".join(tests) or "true"


def value_test(predicate: FieldEquals, properties: Sequence[str], by_method: bool) -> str:
    """Return the test that a span, event or resource of the trace has the value in a property.

    With `by_method`, the value may also be the service in a full RPC method name.
    """
    alternatives = [has_any_value("n", properties, predicate.values())]
    if by_method:
        alternatives.append(f"{_peer_in_field('n', RPC_METHOD)} = {literal(predicate.text)}")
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

    def some_call(self, tests: list[str]) -> str:
        return _some_span(tests)

    def no_call(self, tests: list[str]) -> str:
        return f"NOT {_some_span(tests)}"

    def call_equals(self, values: ColumnValues) -> list[str]:
        return self._equals("s", values)

    def has_hop(self, values: ColumnValues) -> list[str]:
        # Spans record no network hops, so no hop has these values.
        return ["false"]

    def lacks_child(self, values: ColumnValues) -> list[str]:
        return [f"NOT {exists_subquery('(s)-[:HAS_SPAN]->(c)', self._equals('c', values))}"]

    def is_deepest_error(self) -> list[str]:
        return [
            _has_error("s"),
            f"NOT {exists_subquery('(s)-[:HAS_SPAN*]->(c)', [_has_error('c')])}",
        ]

    def is_last_call_of(self, caller: str) -> list[str]:
        is_later_call = [
            *self._equals("o", {CALLER: caller}),
            "o.start > s.start",
            f"NOT {self._is_call_to('o', caller)}",
        ]
        return ["s.start IS NOT NULL", f"NOT {_some_span(is_later_call, 'o')}"]

    def has_time(self, timing: Timing) -> str:
        return f"{_milliseconds(timing.measure)} IS NOT NULL"

    def takes_longer(self, timing: Timing) -> str:
        return f"{_milliseconds(timing.measure)} > {round(1000 * timing.seconds, 6)}"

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
        names = ", ".join(_peer_in_field(span, field) for field in (*self.peer_fields, "service"))
        return f"coalesce({names})"

    def _is_unanswered(self, span: str) -> str:
        return (
            f"(coalesce({span}.kind, '') = 'client' AND NOT ({span})-[:HAS_SPAN]->()\n"
            f"  AND {self._peer(span)} <> {span}.service)"
        )


def _peer_in_field(span: str, field: str) -> str:
    value = f"{span}.{quote_if_needed(field)}"
    if field != RPC_METHOD:
        return value
    return f"CASE WHEN {value} =~ {literal(FULL_METHOD_PATTERN)} THEN split({value}, '/')[-2] END"


def _milliseconds(measure: str) -> str:
    """Return the expression for the HOP_TIME or the SELF_TIME of the span `s`."""
    if measure == HOP_TIME:
        return f"[(p:Span)-[:HAS_SPAN]->(s) WHERE {_only_waits('p')} | p.selfMs][0]"
    return f"CASE WHEN {_only_waits('s')} THEN 0 ELSE s.selfMs END"


def _has_error(span: str) -> str:
    """Return the test that a span has failed, or that a parent which only waits for it has."""
    failed_parent = exists_subquery(
        f"(p:Span)-[:HAS_SPAN]->({span})", ["p.failed", _only_waits("p")]
    )
    return f"({span}.failed OR {failed_parent})"


def _only_waits(span: str) -> str:
    """Return the test that a span's only child is a span of another service."""
    return (
        f"coalesce({span}.kind, '') IN {list(WAITING_KINDS)}\n"
        f"AND [({span})-[:HAS_SPAN]->(b) | b.service <> {span}.service] = [true]"
    )


def _some_span(tests: list[str], span: str = "s") -> str:
    return exists_subquery(f"({span}:Span {{traceId: t.traceId}})", tests)
