"""Add the graph of some trees to a loaded graph, as if they had come last in its input.

The new graph was built on its own, so its ids, key suffixes and TreeKeys mean nothing in the
database. Each node is either matched to an equal stored node, or created with the next free key.
"""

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
from cormel_import.sources.cormel.database.links import LINK_SCHEMA, match_key_variants, merge_links
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITIONS, TREE_ID_PROPERTIES

# A node's properties by name.
_Node = dict[str, Any]

# Working columns beside a node's properties: its key before any suffix, and its id in the database.
_NATURAL_KEY = ":natural"
_ELEMENT_ID = ":element"


def add_graph(transaction: ManagedTransaction, graph: GraphPart) -> Counter[str]:
    """Add a graph that was built in memory, and count what is new by label and by type."""
    last_tree_key = _lock_and_read_last_tree_key(transaction)
    added: Counter[str] = Counter()
    # Each frame maps the graph's ids to element ids.
    existing_ids = []
    created_ids = []
    tree_properties = pl.DataFrame()
    for label, nodes in graph.nodes.items():
        nodes, stored_nodes = _match_stored_nodes(transaction, label, nodes)
        if label == U:
            nodes = nodes.with_columns(
                TreeKey=_assign_tree_keys(nodes, stored_nodes, last_tree_key)
            )
            tree_properties = nodes.select(
                Rel_DcxId="DcxId", Rel_TreeId="TreeId", Rel_TreeKey="TreeKey"
            )
        new_nodes = nodes.filter(pl.col(_ELEMENT_ID).is_null())
        new_element_ids = create_nodes(transaction, label, new_nodes.drop(ID, _ELEMENT_ID))
        existing_ids.append(nodes.select(ID, _ELEMENT_ID).drop_nulls())
        created_ids.append(new_nodes.select(ID, new_element_ids.alias(_ELEMENT_ID)))
        added[label] = len(new_nodes)

    all_ids = pl.concat([*existing_ids, *created_ids])
    to_element_ids = pl.col(START, END).replace_strict(all_ids[ID], all_ids[_ELEMENT_ID])
    created_nodes = pl.concat(created_ids)[_ELEMENT_ID]
    for segment in SEGMENTS.values():
        links = graph.relationships.get(segment.relationship)
        if links is None:
            continue
        links = links.drop("Rel_TreeKey").join(tree_properties.unique(), on=TREE_ID_PROPERTIES)
        links = links.with_columns(to_element_ids)
        if segment.label == H:
            links = links.explode(POSITIONS).select(*LINK_SCHEMA, POSITIONS)
        else:
            links = links.select(*LINK_SCHEMA)
        added[segment.relationship] = merge_links(
            transaction, segment.relationship, links, created_nodes
        )
    return added


def _lock_and_read_last_tree_key(transaction: ManagedTransaction) -> int:
    trees = f"MATCH (u:{U}) WHERE u.TreeKey IS NOT NULL WITH u ORDER BY u.TreeKey"
    # Appends queue on the first tree's lock, so that two never give out the same TreeKey.
    transaction.run(f"{trees} LIMIT 1 SET u.TreeKey = u.TreeKey + 0").consume()
    return max(transaction.run(f"{trees} DESC LIMIT 1 RETURN u.TreeKey").value(), default=0)


def _match_stored_nodes(
    transaction: ManagedTransaction, label: str, nodes: pl.DataFrame
) -> tuple[pl.DataFrame, list[_Node]]:
    """Give each node its key in the database, and the element id of any equal stored node.

    Return those nodes, and the stored nodes that they were compared with.
    """
    nodes = nodes.with_columns(_natural_key(label, nodes).alias(_NATURAL_KEY))
    natural_key = pl.col(_NATURAL_KEY)
    stored_keys = list(element_ids(transaction, label, nodes[_NATURAL_KEY]))
    # Nearly every node has a key that no other wants, with or without a suffix, and so keeps it.
    is_contested = (
        natural_key.is_in(pl.Series(stored_keys, dtype=pl.String).implode())
        | natural_key.is_duplicated()
        | natural_key.str.contains("~", literal=True)
    )
    contested_rows = nodes.select(pl.arg_where(is_contested)).to_series()
    contested_keys = nodes[_NATURAL_KEY][contested_rows].unique().sort().to_list()
    query = f"{match_key_variants(label, 'row')} RETURN n {{.*, `{_ELEMENT_ID}`: elementId(n)}}"
    stored_nodes = unwind(transaction, contested_keys, query).value() if contested_keys else []

    keys, equal_ids = _assign_keys(label, property_maps(nodes[contested_rows]), stored_nodes)
    no_ids = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(_ELEMENT_ID)
    nodes = nodes.drop(_NATURAL_KEY).with_columns(
        nodes[KEY].clone().scatter(contested_rows, pl.Series(keys, dtype=pl.String)),
        no_ids.scatter(contested_rows, pl.Series(equal_ids, dtype=pl.String)),
    )
    return nodes, stored_nodes


def _natural_key(label: str, nodes: pl.DataFrame) -> pl.Expr:
    """Return an expression for each node's key without the suffix that the resolver gave it."""
    if label == H:
        return pl.col(KEY).str.split("~").list.first()
    field = SEGMENTS[label].key_field
    value = pl.col(field).cast(pl.String).fill_null("-") if field in nodes else pl.lit("-")
    return pl.col("DcxId") + "_" + value if label in (U, T) else value


def _assign_keys(
    label: str, nodes: list[_Node], stored_nodes: list[_Node]
) -> tuple[list[str], list[str | None]]:
    """Return a key and an element id for each node.

    They are those of an equal stored node if there is one, and else the next free key and None.
    """
    # A T's DcxId is derived from its tree, but still tells Ts apart.
    ignored = {ID, KEY, _NATURAL_KEY, _ELEMENT_ID, *SEGMENTS[label].derived_properties} - {"DcxId"}

    def fingerprint(node: _Node) -> str:
        return repr(sorted((name, value) for name, value in node.items() if name not in ignored))

    stored_by_fingerprint = {fingerprint(node): node for node in stored_nodes}
    taken_keys = {node[KEY] for node in stored_nodes}
    last_suffix: dict[str, int] = defaultdict(lambda: 1)
    keys = []
    equal_ids = []
    for node in nodes:
        natural_key = node[_NATURAL_KEY]
        equal = stored_by_fingerprint.get(fingerprint(node)) if natural_key in taken_keys else None
        if equal:
            keys.append(equal[KEY])
            equal_ids.append(equal[_ELEMENT_ID])
            continue
        key = natural_key
        while key in taken_keys:
            last_suffix[natural_key] += 1
            key = f"{natural_key}~{last_suffix[natural_key]}"
        taken_keys.add(key)
        keys.append(key)
        equal_ids.append(None)
    return keys, equal_ids


def _assign_tree_keys(roots: pl.DataFrame, stored_roots: list[_Node], last_key: int) -> pl.Series:
    """Return each root's TreeKey: that of the same tree in the database, or else the next one."""
    key_by_tree = {(root["DcxId"], root["TreeId"]): root["TreeKey"] for root in stored_roots}
    trees = roots.select("DcxId", "TreeId").rows()
    for tree in trees:
        if tree not in key_by_tree:
            last_key += 1
            key_by_tree[tree] = last_key
    return pl.Series([key_by_tree[tree] for tree in trees], dtype=pl.Int64)
