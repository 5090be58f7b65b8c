"""Translate predicates on CorMel trees into Cypher.

Trees can share nodes, so every pattern follows only the relationships of one tree. The statement
around a test must bind the variable `tree` to that tree's TreeKey. A call under test is `t`.
"""

from collections.abc import Sequence

from cormel_import.neo4j.bolt.cypher_text import (
    exists_subquery,
    literal,
    quote_if_needed,
    subquery,
)
from cormel_import.neo4j.bolt.field_tests import field_test
from cormel_import.sources.cormel.avro.timestamps import microseconds_in_cypher
from cormel_import.sources.cormel.calls import FIELD_BY_COLUMN, SERVICE_FIELDS
from cormel_import.tracing.calls import HOP_TIME
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.narrowing import ALL_TRACES, Narrowing
from cormel_import.tracing.predicates import ColumnValues, Condition, Timing
from cormel_import.tracing.visitors import ConditionVisitor

_ROOT = "(u:Usegment {TreeKey: tree})"
_CHILD = "(t)-[:HAS_T {Rel_TreeKey: tree}]->(c)"


def finding_query(
    condition: Condition, with_status: bool, narrowing: Narrowing = ALL_TRACES
) -> str:
    """Return a query with a row for each matching tree, and its calls for Neo4j Browser to draw.

    With `with_status`, it takes only trees that have a status, and puts the failed ones first.
    The column `cause` has the faulty calls, each as paths to its hops, errors and warnings.
    """
    lines = [
        "MATCH (root:Usegment)" + (" WHERE root.TreeStatus IS NOT NULL" if with_status else ""),
        "WITH DISTINCT root.TreeKey AS tree, root.DcxId AS DcxId, root.TreeId AS TreeId,",
        "  root.TreeStatus AS TreeStatus",
        f"WHERE {condition_test(condition)}",
        *(f"AND {test}" for test in _narrowing_tests(narrowing)),
        *(["WITH * ORDER BY TreeStatus = 'OK'"] if with_status else []),
        "RETURN DcxId, TreeId, TreeStatus, COLLECT {",
        "  MATCH (:Usegment {TreeKey: tree})-[r:HAS_T WHERE r.Rel_TreeKey = tree]->*(caller)",
        "  MATCH step = (caller)-[:HAS_T {Rel_TreeKey: tree}]->() RETURN DISTINCT step } AS calls",
    ]
    if condition.call:
        to_details = (
            "MATCH step = (t)-[d:HAS_H|HAS_ERROR|HAS_WARNING WHERE d.Rel_TreeKey = tree]->{0,1}()"
        )
        tests = _TreeVisitor().call_tests(condition)
        cause = subquery("COLLECT", _path_to_call("t"), tests, f"{to_details} RETURN DISTINCT step")
        lines[-1] += f", {cause} AS cause"
    return "\n".join(lines)


def _narrowing_tests(narrowing: Narrowing) -> list[str]:
    """Return the tests that the tree is one of those that the report is about."""
    start = microseconds_in_cypher("u.TimeStamp")
    bounds = [f"{start} {operator} {bound}" for operator, bound in narrowing.time_bounds()]
    tests = [exists_subquery(_ROOT, bounds)] if bounds else []
    return tests + [value_test(service, SERVICE_FIELDS) for service in narrowing.services]


def condition_test(condition: Condition) -> str:
    """Return the test that the tree meets a condition."""
    return "\nAND ".join(_TreeVisitor().trace_tests(condition)) or "true"


def value_test(predicate: FieldPredicate, properties: Sequence[str]) -> str:
    """Return the test that a node of the tree has the value in one of these properties."""
    any_node = "(:Usegment {TreeKey: tree})-[r WHERE r.Rel_TreeKey = tree]->*(n)"
    return exists_subquery(any_node, [field_test("n", properties, predicate)])


def event_message_test(predicate: FieldPredicate) -> str:
    """Return the test that an error or a warning of the tree's events passes a predicate."""
    link = "-[:HAS_ERROR|HAS_WARNING {Rel_TreeKey: tree}]->(n)"
    return exists_subquery(_path_to_call("t") + link, [field_test("n", ["key"], predicate)])


def error_test() -> str:
    """Return the test that a call of the tree has an error."""
    return _some_call(["t.ReplyErrorCode <> 0"])


def call_count() -> str:
    """Return the expression for the number of the tree's calls."""
    return f"COUNT {{ MATCH {_path_to_call('t')} RETURN DISTINCT t }}"


def first_call() -> str:
    """Return the expression for a list of the first call's operation and response time."""
    match = "MATCH (:Usegment {TreeKey: tree})-[:HAS_T {Rel_TreeKey: tree}]->(t)"
    return f"COLLECT {{ {match} RETURN [t.QueryType, {_longest_hop('t', 'RespTimeSec')}] }}[0]"


class _TreeVisitor(ConditionVisitor[str, str]):
    def is_complete(self) -> list[str]:
        # A tree is one record, so it cannot lack a call.
        return []

    def root_equals(self, values: ColumnValues) -> list[str]:
        return [exists_subquery(_ROOT, _equals("u", values))]

    def is_named(self, names: Sequence[str]) -> list[str]:
        listed = ",\n".join(map(literal, names))
        return [exists_subquery(_ROOT, [f"u.key IN [\n{listed}]"])]

    def has_calls(self, tests: list[str], more_than: int) -> str:
        if not more_than:
            return _some_call(tests)
        return f"{subquery('COUNT', _path_to_call('t'), tests, 'RETURN DISTINCT t')} > {more_than}"

    def has_message_without_call(self, values: ColumnValues) -> str:
        return self.has_message(values)

    def call_equals(self, values: ColumnValues) -> list[str]:
        return _equals("t", values)

    def has_hop(self, values: ColumnValues) -> list[str]:
        return [exists_subquery("(t)-[:HAS_H {Rel_TreeKey: tree}]->(h)", _equals("h", values))]

    def lacks_child(self, values: ColumnValues) -> list[str]:
        return [f"NOT {exists_subquery(_CHILD, _equals('c', values))}"]

    def is_deepest_error(self) -> list[str]:
        return [
            "t.ReplyErrorCode <> 0",
            f"NOT {exists_subquery(_CHILD, ['c.ReplyErrorCode <> 0'])}",
        ]

    def is_last_call_of(self, caller: str) -> list[str]:
        is_later_call = [
            "o.Initiator = t.Initiator",
            "o.Destination <> o.Initiator",
            "o.TimeStamp > t.TimeStamp",
        ]
        return ["t.TimeStamp IS NOT NULL", f"NOT {_some_call(is_later_call, variable='o')}"]

    def has_message(self, values: ColumnValues) -> str:
        # Trees have neither span events nor log lines.
        return "false"

    def lacks_message(self, values: ColumnValues) -> str:
        return "true"

    def takes_longer(self, timing: Timing) -> str:
        return f"{_seconds(timing.measure)} > {literal(timing.seconds)}"


def _equals(variable: str, values: ColumnValues) -> list[str]:
    tests = []
    for column, value in values.items():
        comparison = "IS NULL" if value is None else f"= {literal(value)}"
        tests.append(
            f"{variable}.{quote_if_needed(FIELD_BY_COLUMN.get(column, column))} {comparison}"
        )
    return tests


def _path_to_call(variable: str) -> str:
    link = f"{variable}r"
    steps = f"-[{link}:HAS_T WHERE {link}.Rel_TreeKey = tree]->+"
    return f"(:Usegment {{TreeKey: tree}}){steps}({variable})"


def _some_call(tests: list[str], variable: str = "t") -> str:
    return exists_subquery(_path_to_call(variable), tests)


def _seconds(measure: str) -> str:
    """Return the expression for the HOP_TIME or the SELF_TIME of the call `t`."""
    if measure == HOP_TIME:
        return _longest_hop("t", "HopTimeSec")
    sums = [f"sum({_longest_hop('c', field)})" for field in ("RespTimeSec", "HopTimeSec")]
    total = "\n  + ".join(sums)
    in_children = f"COLLECT {{ MATCH {_CHILD}\n  RETURN {total} }}[0]"
    return f"round({_longest_hop('t', 'RespTimeSec')}\n- {in_children}, 9)"


def _longest_hop(variable: str, field: str) -> str:
    """Return the expression for the largest plausible value of a field among a call's hops."""
    hops = f"({variable})-[:HAS_H {{Rel_TreeKey: tree}}]->(h) WHERE abs(h.{field}) <= 1e30"
    return f"COLLECT {{ MATCH {hops} RETURN max(h.{field}) }}[0]"
