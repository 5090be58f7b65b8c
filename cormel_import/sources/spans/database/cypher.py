"""The Cypher that finds a finding's traces in a loaded graph. It says what `calls` works out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cormel_import.formats.column_names import name_of
from cormel_import.neo4j.bolt.cypher_text import exists, having, literal, spelt
from cormel_import.sources.spans.assembly.resources import is_of_resource
from cormel_import.sources.spans.calls import FULL_METHOD, RPC_METHOD, WAITING
from cormel_import.tracing import calls as c
from cormel_import.tracing.predicates import Condition, FieldEquals

_OF_TRACE = {c.SERVICE: "service", "root span": "name"}


def query_for(condition: Condition, peer_fields: Sequence[str], order: str) -> str:
    """A row for each trace, with its spans for Browser to draw. `order` is a Trace's property."""
    # Every trace has `failed`. Saying so lets Neo4j take the order from its index, and stop early.
    every = " WHERE t.failed IS NOT NULL" if order == "failed" else ""
    return (
        f"MATCH (t:Trace{every})\nWHERE {where(condition, peer_fields)}\n"
        f"WITH t ORDER BY t.{order} DESC\n"
        "RETURN t.traceId AS traceId, t.failed AS failed, COLLECT {\n"
        "  MATCH (t)-[:HAS_SPAN]->*(parent)\n"
        "  MATCH step = (parent)-[:HAS_SPAN]->() RETURN step } AS calls"
    )


def where(condition: Condition, peer_fields: Sequence[str]) -> str:
    """For the trace `t`. `peer_fields` are the attributes in which clients name their peers."""
    tests = ["t.complete"] if condition.complete else []
    tests += [f"t.{_OF_TRACE[name]} = {literal(value)}" for name, value in condition.root.items()]
    if condition.named:
        tests.append(f"t.traceId IN {literal(condition.named)}")
    if condition.call:
        tests.append(_Calls(condition.peers, peer_fields).meeting(condition))
    return "\nAND ".join(tests)


def where_held(test: FieldEquals, fields: Sequence[str], by_method: bool = False) -> str:
    """Test the trace `t` for a value. `by_method` also tries the service in a full RPC method."""
    alternatives = [having("n", fields, test.values())]
    if by_method:
        alternatives.append(f"{_peer_name('n', RPC_METHOD)} = {literal(test.text)}")
    return exists(
        "(:Span {traceId: t.traceId})-[:RAN_ON|HAS_EVENT]->{0,1}(n)", [" OR ".join(alternatives)]
    )


def _peer_name(span: str, field: str) -> str:
    value = f"{span}.{spelt(field)}"
    if field != RPC_METHOD:
        return value
    return f"CASE WHEN {value} =~ {literal(FULL_METHOD)} THEN split({value}, '/')[-2] END"


@dataclass(frozen=True)
class _Calls:
    peers: Mapping[str, str]
    peer_fields: Sequence[str]

    def meeting(self, condition: Condition) -> str:
        tests = self._equals("s", condition.call)
        if condition.without_child:
            tests.append(_no_child(self._equals("c", condition.without_child)))
        if condition.is_deepest_error:
            tests += [_erred("s"), "NOT " + exists("(s)-[:HAS_SPAN*]->(c)", [_erred("c")])]
        if condition.is_last:
            caller = condition.call[c.CALLER]
            later = [*self._equals("o", {c.CALLER: caller}), "o.start > s.start"]
            later.append(f"NOT {self._is_of('o', caller)}")
            tests += ["s.start IS NOT NULL", f"NOT {_some_span(later, 'o')}"]
        if condition.timing is None:
            return _some_span(tests)
        time = f"CASE WHEN {_waits('s')} THEN 0 ELSE s.selfMs END"
        if condition.timing.measure == c.HOP_TIME:
            time = f"[(p:Span)-[:HAS_SPAN]->(s) WHERE {_waits('p')} | p.selfMs][0]"
        over = _some_span([*tests, f"{time} > {round(1000 * condition.timing.seconds, 6)}"])
        if condition.timing.over:
            return over
        return f"{_some_span([*tests, f'{time} IS NOT NULL'])}\nAND NOT {over}"

    def _equals(self, span: str, values: Mapping[str, Any]) -> list[str]:
        tests = []
        for column, value in values.items():
            name, is_own = (
                spelt(name_of(column)),
                f"{span}.service = {literal(values.get(c.SERVICE))}",
            )
            if column == c.SERVICE:
                tests.append(self._is_of(span, value))
            elif column == c.OPERATION:
                tests.append(f"{span}.name = {literal(value)}")
            elif column == c.CALLER:
                tests.append(f"{self._caller(span, values.get(c.SERVICE))} = {literal(value)}")
            elif is_of_resource(column):
                tests += [is_own, f"[({span})-[:RAN_ON]->(r) | r.{name}][0] = {literal(value)}"]
            else:
                tests.append(f"{span}.{name} = {literal(value)}")
        return tests

    def _is_of(self, span: str, service: str) -> str:
        if not self.peer_fields:
            return f"{span}.service = {literal(service)}"
        names = [service, *(peer for peer, own in self.peers.items() if own == service)]
        return (
            f"CASE WHEN {span}.kind = 'client' AND NOT ({span})-[:HAS_SPAN]->()\n"
            f"  THEN {self._peer(span)}\n"
            f"  ELSE {span}.service END IN {literal(names)}"
        )

    def _caller(self, span: str, service: str | None) -> str:
        parent = f"[(a:Span)-[:HAS_SPAN]->({span}) | a.service][0]"
        if not self.peer_fields:
            return parent
        is_own = (
            f"{span}.service = {literal(service)}" if service else f"NOT {self._is_silent(span)}"
        )
        return f"CASE WHEN {is_own}\n  THEN {parent} ELSE {span}.service END"

    def _peer(self, span: str) -> str:
        """The name of its peer, or else of its own service."""
        names = ", ".join(_peer_name(span, name) for name in (*self.peer_fields, "service"))
        return f"coalesce({names})"

    def _is_silent(self, span: str) -> str:
        return (
            f"(coalesce({span}.kind, '') = 'client' AND NOT ({span})-[:HAS_SPAN]->()\n"
            f"  AND {self._peer(span)} <> {span}.service)"
        )


def _erred(span: str) -> str:
    waiting = exists(f"(p:Span)-[:HAS_SPAN]->({span})", ["p.failed", _waits("p")])
    return f"({span}.failed OR {waiting})"


def _waits(span: str) -> str:
    return (
        f"coalesce({span}.kind, '') IN {list(WAITING)}\n"
        f"AND [({span})-[:HAS_SPAN]->(b) | b.service <> {span}.service] = [true]"
    )


def _some_span(tests: list[str], span: str = "s") -> str:
    return exists(f"({span}:Span {{traceId: t.traceId}})", tests)


def _no_child(tests: list[str]) -> str:
    return "NOT " + exists("(s)-[:HAS_SPAN]->(c)", tests)
