"""The Cypher that finds a feature's trees in a loaded graph. `tree` is the TreeKey in each part."""

import json
import re
from typing import Any

from cormel_import.sources.cormel.calls import HOP, OWN


def literal(value: Any) -> str:
    # Neo4j expands \u escapes before it reads a string, even after another backslash.
    return json.dumps(value, ensure_ascii=False).replace("\\\\u", '\\\\" + "u')


def name(field: str) -> str:
    return field if re.fullmatch(r"[A-Za-z]\w*", field, re.ASCII) else f"`{field}`"


def equals(node: str, **values: Any) -> list[str]:
    return [
        f"{node}.{name(field)} " + ("IS NULL" if value is None else f"= {literal(value)}")
        for field, value in values.items()
    ]


def some_root(*tests: str) -> str:
    return _exists("(u:Usegment {TreeKey: tree})", tests)


def some_call(*tests: str, node: str = "t") -> str:
    path = f"-[{node}r:HAS_T WHERE {node}r.Rel_TreeKey = tree]->+({node})"
    return _exists(f"(:Usegment {{TreeKey: tree}}){path}", tests)


def some_child(*tests: str) -> str:
    return _exists("(t)-[:HAS_T {Rel_TreeKey: tree}]->(c)", tests)


def some_hop(*tests: str) -> str:
    return _exists("(t)-[:HAS_H {Rel_TreeKey: tree}]->(h)", tests)


def seconds(measure: str) -> str:
    """The expression for `t`'s HOP or OWN time."""

    def longest(node: str, field: str) -> str:
        hops = f"({node})-[:HAS_H {{Rel_TreeKey: tree}}]->(h) WHERE abs(h.{field}) <= 1e30"
        return f"COLLECT {{ MATCH {hops} RETURN max(h.{field}) }}[0]"

    children = "MATCH (t)-[:HAS_T {Rel_TreeKey: tree}]->(c)"
    waits = "\n  + ".join(f"sum({longest('c', field)})" for field in ("RespTimeSec", "HopTimeSec"))
    below = f"COLLECT {{ {children}\n  RETURN {waits} }}[0]"
    return {
        HOP: longest("t", "HopTimeSec"),
        OWN: f"round({longest('t', 'RespTimeSec')}\n- {below}, 9)",
    }[measure]


def among(trees: list[tuple[Any, ...]]) -> str:
    listed = ",\n  ".join(f"[{literal(session)}, {tree_id}]" for session, tree_id in trees)
    return f"[DcxId, TreeId] IN [\n  {listed}]"


def trees_where(condition: str) -> str:
    return (
        "MATCH (root:Usegment) WHERE root.TreeStatus IS NOT NULL\n"
        "WITH DISTINCT root.TreeKey AS tree, root.DcxId AS DcxId, root.TreeId AS TreeId,\n"
        "  root.TreeStatus AS TreeStatus\n"
        f"WHERE {condition}\n"
        "RETURN DcxId, TreeId, TreeStatus"
    )


def _exists(pattern: str, tests: tuple[str, ...]) -> str:
    where = "\nAND ".join(tests).replace("\n", "\n    ")
    return f"EXISTS {{\n  MATCH {pattern}\n  WHERE {where} }}"
