"""Add the graph of some trees to a loaded graph, as if they had come last in its input."""

from collections import Counter, defaultdict
from typing import Any

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.graph.schema import KEY, Ends
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.neo4j.bolt.writing import properties, unwind
from cormel_import.sources.cormel.database.links import LINK, match_variants, merge_links
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U
from cormel_import.sources.cormel.sharing import POSITION

Node = dict[str, Any]


def add_graph(transaction: ManagedTransaction, graph: GraphPart) -> Counter[str]:
    """`graph` is whole and plain, with keys and TreeKeys of its own. Count what is new."""
    last_tree = _last_tree_key(transaction)
    added: Counter[str] = Counter()
    keys: dict[int, str] = {}
    fresh: set[int] = set()
    tree_keys: dict[tuple[str, int], int] = {}
    for label, frame in graph.nodes.items():
        nodes = dict(zip(frame[ID], properties(frame.drop(ID)), strict=True))
        stored = _stored_variants(
            transaction, label, {_natural_key(label, n) for n in nodes.values()}
        )
        new = _give_keys(label, nodes, stored)
        if label == U:
            tree_keys = _give_tree_keys(list(nodes.values()), stored, last_tree)
        unwind(transaction, [nodes[i] for i in new], f"CREATE (n:{label}) SET n = row").consume()
        added[label] = len(new)
        fresh.update(new)
        keys |= {node_id: node[KEY] for node_id, node in nodes.items()}
    renumbered = pl.DataFrame(
        [(*tree, key) for tree, key in tree_keys.items()],
        dict(list(LINK.items())[2:]),
        orient="row",
    )
    for segment in SEGMENTS.values():
        links = graph.relationships.get(segment.relationship, pl.DataFrame())
        if links.is_empty():
            continue
        links = links.drop("Rel_TreeKey").join(renumbered, on=("Rel_DcxId", "Rel_TreeId"))
        if segment.label == H:
            links = links.explode(POSITION).select(*LINK, POSITION)
        else:
            links = links.select(*LINK)
        for parent in segment.held_by:
            own = links.filter(pl.col(START).is_in(graph.nodes[parent][ID].implode()))
            added[segment.relationship] += merge_links(
                transaction,
                Ends(parent, segment.relationship, segment.label),
                own.with_columns(pl.col(START, END).replace_strict(keys, return_dtype=pl.String)),
                childless={keys[start] for start in own[START] if start in fresh},
            )
    return added


def _last_tree_key(transaction: ManagedTransaction) -> int:
    trees = f"MATCH (u:{U}) WHERE u.TreeKey IS NOT NULL WITH u ORDER BY u.TreeKey"
    # Appends queue on the first tree's lock, so that two never give out the same TreeKey.
    transaction.run(f"{trees} LIMIT 1 SET u.TreeKey = u.TreeKey + 0").consume()
    return max(transaction.run(f"{trees} DESC LIMIT 1 RETURN u.TreeKey").value(), default=0)


def _natural_key(label: str, node: Node) -> str:
    if label == H:
        return str(node[KEY]).partition("~")[0]
    own = node.get(SEGMENTS[label].key_field, "-")
    return f"{node['DcxId']}_{own}" if label in (U, T) else str(own)


def _stored_variants(transaction: ManagedTransaction, label: str, keys: set[str]) -> list[Node]:
    # No digest looks like a suffixed key, so an H has no variants unless its own key is taken.
    taken = f"MATCH (:{H} {{{KEY}: row}}) " if label == H else ""
    cypher = f"{taken}{match_variants(label, 'row')} RETURN properties(n)"
    return unwind(transaction, sorted(keys), cypher).value()


def _give_keys(label: str, nodes: dict[int, Node], stored: list[Node]) -> list[int]:
    """Give each node the key of its stored equal, or else the next free one; list the latter."""
    left_out = {KEY, *SEGMENTS[label].derived} - {"DcxId"}

    def identity(node: Node) -> str:
        return repr(sorted(item for item in node.items() if item[0] not in left_out))

    equals, taken = {identity(node): node[KEY] for node in stored}, {node[KEY] for node in stored}
    last: dict[str, int] = defaultdict(lambda: 1)
    new = []
    for node_id, node in nodes.items():
        natural = key = _natural_key(label, node)
        if natural in taken and (equal := equals.get(identity(node))) is not None:
            node[KEY] = equal
            continue
        while key in taken:
            last[natural] += 1
            key = f"{natural}~{last[natural]}"
        taken.add(key)
        node[KEY] = key
        new.append(node_id)
    return new


def _give_tree_keys(nodes: list[Node], stored: list[Node], last: int) -> dict[tuple[str, int], int]:
    tree_keys = {(node["DcxId"], node["TreeId"]): node["TreeKey"] for node in stored}
    for node in nodes:
        if (tree := (node["DcxId"], node["TreeId"])) not in tree_keys:
            tree_keys[tree] = last = last + 1
        node["TreeKey"] = tree_keys[tree]
    return tree_keys
