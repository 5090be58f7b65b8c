"""The Cypher that finds a finding's trees in a loaded graph. `tree` is the TreeKey in each part."""

from collections.abc import Mapping, Sequence
from typing import Any

from cormel_import.neo4j.bolt.cypher_text import exists, having, literal, spelt
from cormel_import.sources.cormel.calls import FIELDS
from cormel_import.tracing.calls import HOP_TIME
from cormel_import.tracing.predicates import Condition, FieldEquals

_ROOT = "(u:Usegment {TreeKey: tree})"


def query_for(condition: Condition, with_status: bool) -> str:
    """A row for each tree, with its calls for Browser to draw. `with_status`: failed first."""
    lines = [
        "MATCH (root:Usegment)" + (" WHERE root.TreeStatus IS NOT NULL" if with_status else ""),
        "WITH DISTINCT root.TreeKey AS tree, root.DcxId AS DcxId, root.TreeId AS TreeId,",
        "  root.TreeStatus AS TreeStatus",
        f"WHERE {where(condition)}",
        *(["WITH * ORDER BY TreeStatus = 'OK'"] if with_status else []),
        "RETURN DcxId, TreeId, TreeStatus, COLLECT {",
        "  MATCH (:Usegment {TreeKey: tree})-[r:HAS_T WHERE r.Rel_TreeKey = tree]->*(caller)",
        "  MATCH step = (caller)-[:HAS_T {Rel_TreeKey: tree}]->() RETURN DISTINCT step } AS calls",
    ]
    return "\n".join(lines)


def where(condition: Condition) -> str:
    if condition.named:
        names = ",\n".join(map(literal, condition.named))
        return exists(_ROOT, [f"u.key IN [\n{names}]"])
    if condition.root:
        return exists(_ROOT, _equals("u", condition.root))
    tests = _equals("t", condition.call)
    if condition.with_hop:
        hop = "(t)-[:HAS_H {Rel_TreeKey: tree}]->(h)"
        tests.append(exists(hop, _equals("h", condition.with_hop)))
    if condition.without_child:
        tests.append(_no_child(_equals("c", condition.without_child)))
    if condition.is_deepest_error:
        tests += ["t.ReplyErrorCode <> 0", _no_child(["c.ReplyErrorCode <> 0"])]
    if condition.is_last:
        later = [
            "o.Initiator = t.Initiator",
            "o.Destination <> o.Initiator",
            "o.TimeStamp > t.TimeStamp",
        ]
        tests += ["t.TimeStamp IS NOT NULL", f"NOT {_some_call(later, node='o')}"]
    if condition.timing is None:
        return _some_call(tests)
    time = _seconds(condition.timing.measure)
    over = _some_call([*tests, f"{time} > {literal(condition.timing.seconds)}"])
    if condition.timing.over:
        return over
    return f"{_some_call([*tests, f'{time} IS NOT NULL'])}\nAND NOT {over}"


def where_held(test: FieldEquals, fields: Sequence[str]) -> str:
    path = "(:Usegment {TreeKey: tree})-[r WHERE r.Rel_TreeKey = tree]->*(n)"
    return exists(path, [having("n", fields, test.values())])


def erred() -> str:
    return _some_call(["t.ReplyErrorCode <> 0"])


def response() -> str:
    first = "MATCH (:Usegment {TreeKey: tree})-[:HAS_T {Rel_TreeKey: tree}]->(t)"
    return f"COLLECT {{ {first} RETURN [t.QueryType, {_longest('t', 'RespTimeSec')}] }}[0]"


def _equals(node: str, values: Mapping[str, Any]) -> list[str]:
    tests = []
    for column, value in values.items():
        test = "IS NULL" if value is None else f"= {literal(value)}"
        tests.append(f"{node}.{spelt(FIELDS.get(column, column))} {test}")
    return tests


def _some_call(tests: list[str], node: str = "t") -> str:
    path = f"-[{node}r:HAS_T WHERE {node}r.Rel_TreeKey = tree]->+({node})"
    return exists(f"(:Usegment {{TreeKey: tree}}){path}", tests)


def _no_child(tests: list[str]) -> str:
    return "NOT " + exists("(t)-[:HAS_T {Rel_TreeKey: tree}]->(c)", tests)


def _seconds(measure: str) -> str:
    """The expression for `t`'s HOP or OWN time."""
    if measure == HOP_TIME:
        return _longest("t", "HopTimeSec")
    children = "MATCH (t)-[:HAS_T {Rel_TreeKey: tree}]->(c)"
    waits = "\n  + ".join(f"sum({_longest('c', field)})" for field in ("RespTimeSec", "HopTimeSec"))
    return (
        f"round({_longest('t', 'RespTimeSec')}\n- COLLECT {{ {children}\n  RETURN {waits} }}[0], 9)"
    )


def _longest(node: str, field: str) -> str:
    hops = f"({node})-[:HAS_H {{Rel_TreeKey: tree}}]->(h) WHERE abs(h.{field}) <= 1e30"
    return f"COLLECT {{ MATCH {hops} RETURN max(h.{field}) }}[0]"
