"""Read some CorMel trees out of a loaded graph, as graph tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import Session

from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.model import SCHEMA, T, U

# The properties of a node or a relationship, as the driver returns them.
_Properties = dict[str, Any]


def read_subgraph(session: Session, tree_keys: Sequence[int], types: list[str]) -> GraphPart:
    """Return the trees with these TreeKeys, as far as relationships of these types reach."""
    # The nodes of each label go by Neo4j's element ids, and so do the ends of relationships.
    nodes: dict[str, dict[str, _Properties]] = defaultdict(dict)
    relationships: dict[str, list[_Properties]] = defaultdict(list)
    read_roots = (
        f"MATCH (u:{U}) WHERE u.TreeKey IN $keys "
        "RETURN elementId(u), properties(u) ORDER BY u.TreeKey, u.key"
    )
    read_children = (
        "UNWIND $rows AS row MATCH (a) WHERE elementId(a) = row[0] "
        f"MATCH (a)-[r:{'|'.join(types)}]->(b) WHERE r.Rel_TreeKey = row[1] "
        "RETURN row[0], row[1], type(r), properties(r), elementId(b), properties(b)"
    )
    nodes[U] = dict(session.run(read_roots, keys=list(tree_keys)).values())
    frontier = [(element_id, root["TreeKey"]) for element_id, root in nodes[U].items()]
    visited = set(frontier)
    # Read one level at a time, since a pattern of any length would follow every path round a cycle.
    while frontier:
        children = session.run(read_children, rows=frontier)
        frontier = []
        for start, tree_key, type_name, properties, end, child in children:
            nodes[child["nodeType"]][end] = child
            relationships[type_name].append({START: start, END: end, **properties})
            if child["nodeType"] == T and (end, tree_key) not in visited:
                visited.add((end, tree_key))
                frontier.append((end, tree_key))
    return _as_graph(nodes, relationships)


def _as_graph(
    nodes: dict[str, dict[str, _Properties]], relationships: dict[str, list[_Properties]]
) -> GraphPart:
    """Give the nodes numbers from 0, and put those in place of the element ids."""
    graph = GraphPart()
    ids: dict[str, int] = {}
    for label in SCHEMA.labels:
        rows = []
        for element_id, properties in sorted(nodes[label].items(), key=_drawing_order):
            ids[element_id] = len(ids)
            rows.append({ID: ids[element_id], **properties})
        if rows:
            graph.nodes[label] = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    for type_name, rows in relationships.items():
        frame = pl.DataFrame(rows, infer_schema_length=None)
        graph.relationships[type_name] = frame.with_columns(pl.col(START, END).replace_strict(ids))
    return graph


def _drawing_order(node: tuple[str, _Properties]) -> tuple[int, int, str]:
    """Sort nodes such that the call `1-10` comes after `1-9`. Siblings are drawn in this order."""
    _, properties = node
    return properties.get("TreeKey", 0), len(properties["key"]), properties["key"]
