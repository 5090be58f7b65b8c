"""Add the graph of some trees to a loaded graph, as if they had come last in its input.

The new graph was built on its own, so its ids, key suffixes and TreeKeys mean nothing in the
database. Each node is either matched to an equal stored node, or created with the next free key.

Nearly every node has a key that no other wants, and so keeps it. The others are *contested*.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.neo4j.bolt.rows import AnyTransaction, statement_prefix
from cormel_import.neo4j.bolt.write_statements import (
    create_nodes,
    create_relationships,
    node_ids,
    property_maps,
    unwind,
)
from cormel_import.sources.cormel.database.links import LINK_SCHEMA, match_key_variants, merge_links
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITIONS, TREE_ID_PROPERTIES, TREE_LIST

# A node's properties by name.
_Node = dict[str, Any]

# Working columns beside a node's properties: its key before any suffix, its id in the database, and
# whether this transaction creates it.
_NATURAL_KEY = ":natural"
_NODE_ID = ":node id"
_IS_NEW = ":is new"


@dataclass(frozen=True)
class EarlierBatch:
    """Describes a batch that may not be committed yet. The default stands for none."""

    graph: GraphPart = field(default_factory=GraphPart)
    # Returns once the batch has been committed or rejected.
    wait: Callable[[], object] = lambda: None


def add_graph(transaction: AnyTransaction, graph: GraphPart, earlier: EarlierBatch) -> Counter[str]:
    """Add a graph that was built in memory, and count what is new by label and by type.

    Most nodes cannot depend on the earlier batch, so they are created while it commits.
    """
    placed: dict[str, list[pl.DataFrame]] = defaultdict(list)
    contested = {}
    for label, nodes in graph.nodes.items():
        if label != U:
            nodes = nodes.with_columns(_natural_key(label, nodes))
            is_contested = _find_contested(transaction, label, nodes, earlier.graph)
            uncontested = nodes.filter(~is_contested).with_columns(_no_node_id())
            placed[label].append(_create_missing(transaction, label, uncontested))
            contested[label] = nodes.filter(is_contested)
    earlier.wait()

    last_tree_key = _lock_and_read_last_tree_key(transaction)
    roots = _match_roots(transaction, graph.nodes[U], last_tree_key)
    placed[U].append(_create_missing(transaction, U, roots))
    for label, nodes in contested.items():
        if len(nodes):
            nodes, _ = _match_contested(transaction, label, nodes)
            placed[label].append(_create_missing(transaction, label, nodes))
    added = Counter({label: int(pl.concat(placed[label])[_IS_NEW].sum()) for label in placed})

    all_nodes = pl.concat(frame for frames in placed.values() for frame in frames).sort(ID)
    shifts = (roots["TreeKey"] - graph.nodes[U]["TreeKey"]).unique()
    shift = shifts.item() if len(shifts) == 1 else None
    for type_name, relationships in graph.relationships.items():
        added[type_name] = _add_relationships(
            transaction, type_name, relationships, all_nodes, roots, shift
        )
    return added


def _lock_and_read_last_tree_key(transaction: AnyTransaction) -> int:
    trees = (
        f"{statement_prefix(keep_plan=True)} MATCH (u:{U}) USING INDEX u:{U}(TreeKey) "
        "WHERE u.TreeKey IS NOT NULL WITH u ORDER BY u.TreeKey"
    )
    # Appends queue on the first tree's lock, so that two never give out the same TreeKey.
    transaction.run(f"{trees} LIMIT 1 SET u.TreeKey = u.TreeKey + 0").consume()
    return max(transaction.run(f"{trees} DESC LIMIT 1 RETURN u.TreeKey").value(), default=0)


def _find_contested(
    transaction: AnyTransaction, label: str, nodes: pl.DataFrame, earlier: GraphPart
) -> pl.Series:
    """Test whether another node may have or want each node's key, with or without a suffix."""
    keys = nodes[_NATURAL_KEY]
    is_contested = keys.is_duplicated() | keys.str.contains("~", literal=True)
    if label in earlier.nodes:
        earlier_keys = earlier.nodes[label].select(_natural_key(label, earlier.nodes[label]))
        is_contested |= keys.is_in(earlier_keys.to_series().implode())
    stored_keys = list(node_ids(transaction, label, keys.filter(~is_contested)))
    return is_contested | keys.is_in(pl.Series(stored_keys, dtype=pl.String).implode())


def _match_contested(
    transaction: AnyTransaction, label: str, nodes: pl.DataFrame
) -> tuple[pl.DataFrame, list[_Node]]:
    """Give each node its key in the database, and the id of any equal stored node.

    Return those nodes, and the stored nodes that they were compared with.
    """
    natural_keys = nodes[_NATURAL_KEY].unique().sort().to_list()
    query = f"{match_key_variants(label, 'row')} RETURN n {{.*, `{_NODE_ID}`: id(n)}}"
    stored_nodes = []
    if natural_keys:
        stored_nodes = unwind(transaction, natural_keys, query, keep_plan=True).value()
    keys, equal_ids = _assign_keys(label, property_maps(nodes), stored_nodes)
    nodes = nodes.with_columns(
        pl.Series(KEY, keys, pl.String), pl.Series(_NODE_ID, equal_ids, pl.Int64)
    )
    return nodes, stored_nodes


def _match_roots(transaction: AnyTransaction, roots: pl.DataFrame, last_key: int) -> pl.DataFrame:
    """Give each root its key and its TreeKey in the database, and the id of any equal root."""
    roots = roots.with_columns(_natural_key(U, roots))
    is_contested = _find_contested(transaction, U, roots, GraphPart())
    contested, stored_roots = _match_contested(transaction, U, roots.filter(is_contested))
    uncontested = roots.filter(~is_contested).with_columns(_no_node_id())
    roots = pl.concat([uncontested, contested]).sort(ID)
    return roots.with_columns(TreeKey=_assign_tree_keys(roots, stored_roots, last_key))


def _create_missing(transaction: AnyTransaction, label: str, nodes: pl.DataFrame) -> pl.DataFrame:
    """Create the nodes that have no _NODE_ID. Return ID, _NODE_ID and _IS_NEW for all."""
    is_new = nodes[_NODE_ID].is_null()
    new_nodes = nodes.filter(is_new).drop(ID, _NATURAL_KEY, _NODE_ID)
    new_ids = create_nodes(transaction, label, new_nodes)
    ids = nodes[_NODE_ID].clone().scatter(is_new.arg_true(), new_ids)
    return pl.DataFrame({ID: nodes[ID], _NODE_ID: ids, _IS_NEW: is_new})


def _add_relationships(
    transaction: AnyTransaction,
    type_name: str,
    relationships: pl.DataFrame,
    nodes: pl.DataFrame,
    roots: pl.DataFrame,
    tree_key_shift: int | None,
) -> int:
    """Add the relationships of one type, and return how many were created.

    `nodes` has a row for each of the graph's ids. `tree_key_shift` is the difference between each
    TreeKey in the database and in the graph, if that is the same for all the trees.
    """
    has_new_start = nodes[_IS_NEW][relationships[START]]
    relationships = relationships.with_columns(
        nodes[_NODE_ID][relationships[end]].alias(end) for end in (START, END)
    )
    created_count = 0
    if tree_key_shift is not None:
        # No stored tree shares these, so the resolver has already found their `card` and list.
        finished = relationships.filter(has_new_start)
        finished = finished.with_columns(pl.col("Rel_TreeKey", TREE_LIST) + tree_key_shift)
        create_relationships(transaction, type_name, finished)
        created_count = len(finished)
        relationships = relationships.filter(~has_new_start)
    if relationships.is_empty():
        return created_count
    trees = roots.select(Rel_DcxId="DcxId", Rel_TreeId="TreeId", Rel_TreeKey="TreeKey").unique()
    links = relationships.drop("Rel_TreeKey").join(trees, on=TREE_ID_PROPERTIES)
    if POSITIONS in links:
        links = links.explode(POSITIONS).select(*LINK_SCHEMA, POSITIONS)
    else:
        links = links.select(*LINK_SCHEMA)
    new_nodes = nodes.filter(_IS_NEW)[_NODE_ID]
    return created_count + merge_links(transaction, type_name, links, new_nodes)


def _no_node_id() -> pl.Expr:
    return pl.lit(None, pl.Int64).alias(_NODE_ID)


def _natural_key(label: str, nodes: pl.DataFrame) -> pl.Expr:
    """Return an expression for each node's key without the suffix that the resolver gave it."""
    if label == H:
        return pl.col(KEY).str.split("~").list.first().alias(_NATURAL_KEY)
    field = SEGMENTS[label].key_field
    value = pl.col(field).cast(pl.String).fill_null("-") if field in nodes else pl.lit("-")
    key = pl.col("DcxId") + "_" + value if label in (U, T) else value
    return key.alias(_NATURAL_KEY)


def _assign_keys(
    label: str, nodes: list[_Node], stored_nodes: list[_Node]
) -> tuple[list[str], list[int | None]]:
    """Return a key and an id for each node.

    They are those of an equal stored node if there is one, and else the next free key and None.
    """
    # A T's DcxId is derived from its tree, but still tells Ts apart.
    ignored = {ID, KEY, _NATURAL_KEY, _NODE_ID, *SEGMENTS[label].derived_properties} - {"DcxId"}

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
            equal_ids.append(equal[_NODE_ID])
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
