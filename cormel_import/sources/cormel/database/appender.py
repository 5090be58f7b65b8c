"""Add the graph of some trees to a loaded graph, as if they had come last in its input."""

from collections import Counter, defaultdict
from typing import Any

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.neo4j.bolt.write_statements import (
    create_nodes,
    element_ids,
    property_maps,
    unwind,
)
from cormel_import.sources.cormel.database.links import LINK, match_variants, merge_links
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITION, TREE

Node = dict[str, Any]

# Beside a node's properties: its key before any suffix, and its element id in the database.
_NATURAL, _ELEMENT = ":natural", ":element"


def add_graph(transaction: ManagedTransaction, graph: GraphPart) -> Counter[str]:
    """`graph` is whole and plain, with keys and TreeKeys of its own. Count what is new."""
    last_tree = _last_tree_key(transaction)
    added: Counter[str] = Counter()
    old, new, trees = [], [], pl.DataFrame()
    for label, nodes in graph.nodes.items():
        nodes, stored = _placed(transaction, label, nodes)
        if label == U:
            nodes = nodes.with_columns(TreeKey=_tree_keys(nodes, stored, last_tree))
            trees = nodes.select(Rel_DcxId="DcxId", Rel_TreeId="TreeId", Rel_TreeKey="TreeKey")
        fresh = nodes.filter(pl.col(_ELEMENT).is_null())
        made = create_nodes(transaction, label, fresh.drop(ID, _ELEMENT))
        old.append(nodes.select(ID, _ELEMENT).drop_nulls())
        new.append(fresh.select(ID, made.alias(_ELEMENT)))
        added[label] = len(fresh)
    elements, childless = pl.concat([*old, *new]), pl.concat(new)[_ELEMENT]
    for segment in SEGMENTS.values():
        if (links := graph.relationships.get(segment.relationship)) is None:
            continue
        links = links.drop("Rel_TreeKey").join(trees.unique(), on=TREE[:2])
        links = links.with_columns(pl.col(START, END).replace_strict(*elements))
        if segment.label == H:
            links = links.explode(POSITION).select(*LINK, POSITION)
        else:
            links = links.select(*LINK)
        added[segment.relationship] = merge_links(
            transaction, segment.relationship, links, childless
        )
    return added


def _last_tree_key(transaction: ManagedTransaction) -> int:
    trees = f"MATCH (u:{U}) WHERE u.TreeKey IS NOT NULL WITH u ORDER BY u.TreeKey"
    # Appends queue on the first tree's lock, so that two never give out the same TreeKey.
    transaction.run(f"{trees} LIMIT 1 SET u.TreeKey = u.TreeKey + 0").consume()
    return max(transaction.run(f"{trees} DESC LIMIT 1 RETURN u.TreeKey").value(), default=0)


def _placed(
    transaction: ManagedTransaction, label: str, nodes: pl.DataFrame
) -> tuple[pl.DataFrame, list[Node]]:
    """Each node with its key in the database and, if it has an equal there, that one's element id.

    Also the stored nodes that they were compared with.
    """
    nodes = nodes.with_columns(_natural_key(label, nodes).alias(_NATURAL))
    natural = pl.col(_NATURAL)
    taken = pl.Series(list(element_ids(transaction, label, nodes[_NATURAL])), dtype=pl.String)
    # Nearly every node has a key that no other wants, with or without a suffix, and so keeps it.
    is_contested = natural.is_in(taken.implode()) | natural.is_duplicated()
    is_contested |= natural.str.contains("~", literal=True)
    contested = nodes.select(pl.arg_where(is_contested)).to_series()
    variants = f"{match_variants(label, 'row')} RETURN n {{.*, `{_ELEMENT}`: elementId(n)}}"
    stems = nodes[_NATURAL][contested].unique().sort().to_list()
    stored = unwind(transaction, stems, variants).value() if stems else []
    keys, equals = _give_keys(label, property_maps(nodes[contested]), stored)
    elements = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(_ELEMENT)
    return nodes.drop(_NATURAL).with_columns(
        nodes[KEY].clone().scatter(contested, pl.Series(keys, dtype=pl.String)),
        elements.scatter(contested, pl.Series(equals, dtype=pl.String)),
    ), stored


def _natural_key(label: str, nodes: pl.DataFrame) -> pl.Expr:
    if label == H:
        return pl.col(KEY).str.split("~").list.first()
    field = SEGMENTS[label].key_field
    own = pl.col(field).cast(pl.String).fill_null("-") if field in nodes else pl.lit("-")
    return pl.col("DcxId") + "_" + own if label in (U, T) else own


def _give_keys(
    label: str, nodes: list[Node], stored: list[Node]
) -> tuple[list[str], list[str | None]]:
    """For each node, the key and element id of its stored equal; or the next free key, and None."""
    left_out = {ID, KEY, _NATURAL, _ELEMENT, *SEGMENTS[label].derived} - {"DcxId"}

    def identity(node: Node) -> str:
        return repr(sorted(item for item in node.items() if item[0] not in left_out))

    equals, taken = {identity(node): node for node in stored}, {node[KEY] for node in stored}
    last: dict[str, int] = defaultdict(lambda: 1)
    keys, elements = [], []
    for node in nodes:
        natural = key = node[_NATURAL]
        equal = equals.get(identity(node)) if natural in taken else None
        while not equal and key in taken:
            last[natural] += 1
            key = f"{natural}~{last[natural]}"
        taken.add(key)
        keys.append(equal[KEY] if equal else key)
        elements.append(equal[_ELEMENT] if equal else None)
    return keys, elements


def _tree_keys(nodes: pl.DataFrame, stored: list[Node], last: int) -> pl.Series:
    known = {(node["DcxId"], node["TreeId"]): node["TreeKey"] for node in stored}
    trees = nodes.select("DcxId", "TreeId").rows()
    for tree in trees:
        if tree not in known:
            known[tree] = last = last + 1
    return pl.Series([known[tree] for tree in trees], dtype=pl.Int64)
