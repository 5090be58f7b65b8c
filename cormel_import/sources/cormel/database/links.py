"""Writes to a running database, for labelling, appending and the other feeds.

Every lookup is an index seek or follows relationships from a node, so none grows with the graph.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.graph.keyed import identities
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.neo4j.bolt.sessions import quoted
from cormel_import.sources.cormel.sharing import POSITION, TREE, TREE_LIST, shared_relationships

LINK = {START: pl.String, END: pl.String, TREE[0]: pl.String, TREE[1]: pl.Int64, TREE[2]: pl.Int64}


def family_match(label: str, stem: str) -> str:
    """Cypher that binds `n` to each node whose key is `stem`, with or without a suffix."""
    return (
        f"CALL (row) {{ MATCH (n:{quoted(label)} {{{KEY}: {stem}}}) RETURN n UNION ALL "
        f"MATCH (n:{quoted(label)}) WHERE n.{KEY} STARTS WITH {stem} + '~' RETURN n }}"
    )


def properties(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Each row of a plain frame, without its nulls."""
    names = frame.columns
    return [
        {n: v for n, v in zip(names, row, strict=True) if v is not None} for row in frame.rows()
    ]


def merge_nodes(
    transaction: ManagedTransaction, label: str, nodes: list[dict[str, Any]], update: bool = False
) -> int:
    """Create the nodes whose key is new, and count them. `update` also writes to the others."""
    merge = f"MERGE (n:{quoted(label)} {{{KEY}: row.{KEY}}})"
    cypher = f"UNWIND $rows AS row {merge} {'' if update else 'ON CREATE '}SET n += row"
    return transaction.run(cypher, rows=nodes).consume().counters.nodes_created


def merge_part(transaction: ManagedTransaction, part: GraphPart) -> Counter[str]:
    """Add a part that stands alone, with one relationship per ends and type; count what is new."""
    added, nodes = Counter[str](), identities(part)
    for label, frame in part.nodes.items():
        added[label] = merge_nodes(transaction, label, properties(frame.drop(ID)), update=True)
    for kind, frame in part.relationships.items():
        starts, ends = (nodes[frame[end]].rows() for end in (START, END))
        groups = defaultdict(list)
        values = properties(frame.drop(START, END)) or [{}] * len(frame)
        for (start, a), (end, b), own in zip(starts, ends, values, strict=True):
            groups[a, b].append((start, end, own))
        for labels, rows in groups.items():
            cypher = (
                f"UNWIND $rows AS row {_match_ends(labels)} "
                f"MERGE (a)-[r:{quoted(kind)}]->(b) SET r = row[2]"
            )
            added[kind] += (
                transaction.run(cypher, rows=rows).consume().counters.relationships_created
            )
    return added


def _match_ends(labels: tuple[str, str]) -> str:
    return " ".join(
        f"MATCH ({node}:{quoted(label)} {{{KEY}: row[{n}]}})"
        for n, (node, label) in enumerate(zip("ab", labels, strict=True))
    )


def merge_links(
    transaction: ManagedTransaction,
    kind: str,
    labels: tuple[str, str],
    links: pl.DataFrame,
    childless: Collection[str] = (),
) -> int:
    """Add links whose ends are keys of nodes with these labels; count the new relationships.

    The relationships that are already between the same nodes get their new `card` and list.
    `childless` are starts known to have none.
    """
    if links.is_empty():
        return 0
    start = f"MATCH (a:{quoted(labels[0])} {{{KEY}: row[0]}})"
    has_positions = POSITION in links.columns
    pairs = links.group_by(START).agg(pl.col(END).unique())
    # Starting from the parent matters: an Error, an A or a degenerate H may have millions.
    found = transaction.run(
        f"UNWIND $rows AS row {start} "
        f"CALL (a) {{ MATCH (a)-[r:{quoted(kind)}]->(b) RETURN r, b }} "
        f"WITH row, r, b WHERE b.{KEY} IN row[1] AND b:{quoted(labels[1])} "
        f"RETURN row[0], b.{KEY}, r.Rel_DcxId, r.Rel_TreeId, r.Rel_TreeKey, r.{POSITION}, "
        f"r.card, r.{TREE_LIST}, elementId(r)",
        rows=[row for row in pairs.rows() if row[0] not in childless],
    ).values()
    numbers = pl.List(pl.Int64)
    stored = pl.DataFrame(
        found,
        LINK | {POSITION: numbers, "card": pl.Int64, TREE_LIST: numbers, "id": pl.String},
        orient="row",
    )
    earlier = stored.explode(POSITION, empty_as_null=False) if has_positions else stored
    # A message's link has no TreeKey for as long as its tree is not loaded.
    tree_key = pl.col(TREE[2]).max().over(TREE[:2])
    merged = shared_relationships(
        pl.concat([links, earlier.select(links.columns)]).with_columns(tree_key)
    )
    names = [name for name in merged.columns if name not in (START, END)]
    differing = merged.join(stored, on=merged.columns, how="anti", nulls_equal=True)
    changes = differing.join(
        stored.select(START, END, *TREE[:2], "id"), on=(START, END, *TREE[:2]), how="left"
    )
    new, changed = changes.filter(pl.col("id").is_null()), changes.drop_nulls("id")
    transaction.run(
        f"UNWIND $rows AS row {_match_ends(labels)} "
        f"CREATE (a)-[r:{quoted(kind)}]->(b) SET r = row[2]",
        rows=new.select(START, END, pl.struct(names)).rows(),
    ).consume()
    transaction.run(
        "UNWIND $rows AS row MATCH ()-[r]->() WHERE elementId(r) = row[0] SET r += row[1]",
        rows=changed.select("id", pl.struct(names).alias("properties")).rows(),
    ).consume()
    return len(new)
