"""Merge links into a running database as CorMel's relationships, of which each tree has its own.

A *link* is one occurrence of a child under a parent in one tree. All the relationships between two
nodes say how many trees share that pair (`card`) and which (`Rel_TreeList`). So a new link can
change stored relationships as well as create one.
"""

from typing import Any

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.rows import AnyTransaction
from cormel_import.neo4j.bolt.write_statements import create_relationships, unwind
from cormel_import.sources.cormel.resolver.sharing import (
    POSITIONS,
    TREE_ID_PROPERTIES,
    TREE_LIST,
    shared_relationships,
)

# START and END are node ids. A link to a hop also has POSITIONS.
LINK_SCHEMA = {
    START: pl.Int64,
    END: pl.Int64,
    "Rel_DcxId": pl.String,
    "Rel_TreeId": pl.Int64,
    "Rel_TreeKey": pl.Int64,
}
_RELATIONSHIP_ID = "id"


def match_key_variants(label: str, natural_key: str) -> str:
    """Return Cypher that binds `n` to each node that has a natural key, with or without a suffix.

    `natural_key` is a Cypher expression, which may use the variable `row`.
    """
    seek = f"MATCH (n:{quote_name(label)}) USING INDEX SEEK n:{quote_name(label)}({KEY})"
    return (
        f"CALL (row) {{ {seek} WHERE n.{KEY} = {natural_key} RETURN n UNION ALL "
        f"{seek} WHERE n.{KEY} STARTS WITH {natural_key} + '~' RETURN n }}"
    )


def merge_links(
    transaction: AnyTransaction,
    type_name: str,
    links: pl.DataFrame,
    new_nodes: pl.Series | None = None,
) -> int:
    """Create and update relationships for the links, and return how many were created.

    `new_nodes` has the ids of nodes that were just created, and so need no look-up.
    """
    if links.is_empty():
        return 0
    may_exist = links
    if new_nodes is not None:
        may_exist = links.filter(~pl.col(START).is_in(new_nodes.implode()))
    stored = _read_relationships(transaction, type_name, may_exist)
    stored_links = stored
    if POSITIONS in links.columns:
        stored_links = stored.explode(POSITIONS, empty_as_null=False)
    all_links = pl.concat([links, stored_links.select(links.columns)])
    # A message's link has no TreeKey for as long as its tree is not loaded.
    tree_key = pl.col("Rel_TreeKey").max().over(TREE_ID_PROPERTIES)
    merged = shared_relationships(all_links.with_columns(tree_key))

    identity = (START, END, *TREE_ID_PROPERTIES)
    differing = merged.join(stored, on=merged.columns, how="anti", nulls_equal=True)
    differing = differing.join(stored.select(*identity, _RELATIONSHIP_ID), on=identity, how="left")
    new = differing.filter(pl.col(_RELATIONSHIP_ID).is_null())
    changed = differing.drop_nulls(_RELATIONSHIP_ID)
    create_relationships(transaction, type_name, new.drop(_RELATIONSHIP_ID))
    if len(changed):
        properties = pl.struct(name for name in merged.columns if name not in (START, END))
        update = "MATCH ()-[r]->() WHERE id(r) = row[0] SET r += row[1]"
        unwind(transaction, changed.select(_RELATIONSHIP_ID, properties).rows(), update).consume()
    return len(new)


def _read_relationships(
    transaction: AnyTransaction, type_name: str, links: pl.DataFrame
) -> pl.DataFrame:
    """Return the stored relationships of a type between the pairs of nodes that the links join."""
    ends_by_start = links.group_by(START).agg(pl.col(END).unique()).rows()
    # Starting from the parent matters: an Error, an A or an empty H may have millions of parents.
    query = (
        "MATCH (a) WHERE id(a) = row[0] "
        f"CALL (a) {{ MATCH (a)-[r:{quote_name(type_name)}]->(b) RETURN r, b }} "
        "WITH row, r, id(b) AS b WHERE b IN row[1] "
        f"RETURN row[0], b, r.Rel_DcxId, r.Rel_TreeId, r.Rel_TreeKey, r.{POSITIONS}, "
        f"r.card, r.{TREE_LIST}, id(r)"
    )
    rows = unwind(transaction, ends_by_start, query).values() if ends_by_start else []
    integers = pl.List(pl.Int64)
    schema: dict[str, Any] = {
        **LINK_SCHEMA,
        POSITIONS: integers,
        "card": pl.Int64,
        TREE_LIST: integers,
        _RELATIONSHIP_ID: pl.Int64,
    }
    return pl.DataFrame(rows, schema, orient="row")
