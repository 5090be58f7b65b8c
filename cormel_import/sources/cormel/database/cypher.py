"""Translate predicates on CorMel trees into Cypher.

Trees can share nodes, so every pattern follows only the relationships of one tree. The statement
around a test must bind the variable `tree` to that tree's TreeKey. A call under test is `t`.
"""

from collections.abc import Sequence

from cormel_import.neo4j.bolt.cypher_text import (
    exists_subquery,
    has_any_value,
    literal,
    quote_if_needed,
)
from cormel_import.sources.cormel.calls import FIELD_BY_COLUMN
from cormel_import.tracing.calls import HOP_TIME
from cormel_import.tracing.field_predicates import FieldEquals
from cormel_import.tracing.predicates import ColumnValues, Condition, Timing
from cormel_import.tracing.visitors import ConditionVisitor

_ROOT = "(u:Usegment {TreeKey: tree})"
_CHILD = "(t)-[:HAS_T {Rel_TreeKey: tree}]->(c)"


def finding_query(condition: Condition, with_status: bool) -> str:
    """Return a query with a row for each matching tree, and its calls for Neo4j Browser to draw.

    With `with_status`, it takes only trees that have a status, and puts the failed ones first.
    """
    lines = [
        "MATCH (root:Usegment)" + (" WHERE root.TreeStatus IS NOT NULL" if with_status else ""),
        "WITH DISTINCT root.TreeKey AS tree, root.DcxId AS DcxId, root.TreeId AS TreeId,",
        "  root.TreeStatus AS TreeStatus",
        f"WHERE {condition_test(condition)}",
        *(["WITH * ORDER BY TreeStatus = 'OK'"] if with_status else []),
        "RETURN DcxId, TreeId, TreeStatus, COLLECT {",
        "  MATCH (:Usegment {TreeKey: tree})-[r:HAS_T WHERE r.Rel_TreeKey = tree]->*(caller)",
        "  MATCH step = (caller)-[:HAS_T {Rel_TreeKey: tree}]->() RETURN DISTINCT step } AS calls",
    ]
    return "\n".join(lines)


def condition_test(condition: Condition) -> str:
    """Return the test that the tree meets a condition."""
    return "\nAND ".join(_TreeVisitor().trace_tests(condition)) or "true"


def value_test(predicate: FieldEquals, properties: Sequence[str]) -> str:
    """Return the test that a node of the tree has the value in one of these properties."""
    any_node = "(:Usegment {TreeKey: tree})-[r WHERE r.Rel_TreeKey = tree]->*(n)"
    return exists_subquery(any_node, [has_any_value("n", properties, predicate.values())])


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

    def some_call(self, tests: list[str]) -> str:
        return _some_call(tests)

    def no_call(self, tests: list[str]) -> str:
        return f"NOT {_some_call(tests)}"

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

    def has_time(self, timing: Timing) -> str:
        return f"{_seconds(timing.measure)} IS NOT NULL"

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
