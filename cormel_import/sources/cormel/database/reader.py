"""Read some trees out of a loaded graph, as graph tables."""

import random
from collections import defaultdict
from typing import Any

import polars as pl
from neo4j import Session

from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.choosing import Choice
from cormel_import.sources.cormel.database.summaries import stored_choice
from cormel_import.sources.cormel.model import SCHEMA, T, U


def find_trees(session: Session, named: pl.DataFrame | None, choice: Choice) -> list[int]:
    """The TreeKeys of the loaded trees that events have `named`, if any, and that are chosen."""
    sessions, sample = list(choice.dcx_ids), choice.sample
    if named is not None:
        sessions = [s for s in named["DcxId"].unique() if not sessions or s in sessions]
        found = session.run(
            f"MATCH (u:{U}) WHERE u.DcxId IN $sessions RETURN u.DcxId, u.TreeId, u.TreeKey",
            sessions=sessions,
        )
        wanted = set(named.rows())
        keys: Any = sorted({key for *tree, key in found if tuple(tree) in wanted})
    elif sessions:
        cypher = (
            f"MATCH (u:{U}) WHERE u.DcxId IN $sessions RETURN DISTINCT u.TreeKey AS k ORDER BY k"
        )
        keys = session.run(cypher, sessions=sessions).value()
    else:
        cypher = f"MATCH (u:{U}) WHERE u.TreeKey > 0 RETURN u.TreeKey AS k ORDER BY k DESC LIMIT 1"
        keys = range(1, max(session.run(cypher).value(), default=0) + 1)
    if choice.criteria and keys:
        keys = stored_choice(session, keys if isinstance(keys, list) else None, choice.criteria)
    return (
        sorted(random.Random(choice.seed).sample(keys, sample))
        if sample and sample < len(keys)
        else list(keys)
    )


def read_graph(session: Session, tree_keys: list[int], types: list[str]) -> GraphPart:
    """These trees, through relationships of these types. Properties are as stored."""
    nodes: dict[str, dict[str, Any]] = defaultdict(dict)
    edges: dict[str, list[dict[str, Any]]] = defaultdict(list)
    cypher = (
        f"MATCH (u:{U}) WHERE u.TreeKey IN $keys "
        "RETURN elementId(u), properties(u) ORDER BY u.TreeKey, u.key"
    )
    nodes[U] = dict(session.run(cypher, keys=tree_keys).values())
    frontier = [(node, values["TreeKey"]) for node, values in nodes[U].items()]
    seen = set(frontier)
    # A level at a time: a pattern of any length would follow every path round a cycle.
    while frontier:
        found = session.run(
            "UNWIND $rows AS row MATCH (a) WHERE elementId(a) = row[0] "
            f"MATCH (a)-[r:{'|'.join(types)}]->(b) WHERE r.Rel_TreeKey = row[1] "
            "RETURN row[0], row[1], type(r), properties(r), elementId(b), properties(b)",
            rows=frontier,
        )
        frontier = []
        for start, tree, kind, values, end, node in found:
            nodes[node["nodeType"]][end] = node
            edges[kind].append({START: start, END: end, **values})
            if node["nodeType"] == T and (end, tree) not in seen:
                seen.add((end, tree))
                frontier.append((end, tree))
    return _tables(nodes, edges)


def _tables(nodes: dict[str, dict[str, Any]], edges: dict[str, list[dict[str, Any]]]) -> GraphPart:
    def order(item: tuple[str, dict[str, Any]]) -> Any:
        # Siblings are drawn in the order of their ids, and 1-10 comes after 1-9.
        return item[1].get("TreeKey", 0), len(item[1]["key"]), item[1]["key"]

    graph, ids = GraphPart(), dict[str, int]()
    for label in (label for label in SCHEMA.labels if nodes[label]):
        rows = [
            {ID: ids.setdefault(n, len(ids)), **v}
            for n, v in sorted(nodes[label].items(), key=order)
        ]
        graph.nodes[label] = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    for kind, rows in edges.items():
        frame = pl.DataFrame(rows, infer_schema_length=None)
        graph.relationships[kind] = frame.with_columns(pl.col(START, END).replace_strict(ids))
    return graph
