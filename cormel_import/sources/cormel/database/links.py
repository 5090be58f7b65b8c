"""Merge CorMel's relationships, which are one per tree, into a running database."""

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.write_statements import create_relationships, unwind
from cormel_import.sources.cormel.resolver.sharing import (
    POSITION,
    TREE,
    TREE_LIST,
    shared_relationships,
)

LINK = {START: pl.String, END: pl.String, TREE[0]: pl.String, TREE[1]: pl.Int64, TREE[2]: pl.Int64}


def match_variants(label: str, stem: str) -> str:
    """Cypher that binds `n` to each node whose key is `stem`, with or without a suffix."""
    return (
        f"CALL (row) {{ MATCH (n:{quote_name(label)} {{{KEY}: {stem}}}) RETURN n UNION ALL "
        f"MATCH (n:{quote_name(label)}) WHERE n.{KEY} STARTS WITH {stem} + '~' RETURN n }}"
    )


def merge_links(
    transaction: ManagedTransaction,
    kind: str,
    links: pl.DataFrame,
    childless: pl.Series | None = None,
) -> int:
    """Add links whose ends are element ids; count the new relationships.

    The relationships that are already between the same nodes get their new `card` and list.
    `childless` are starts known to have none.
    """
    if links.is_empty():
        return 0
    has_positions = POSITION in links.columns
    may_exist = (
        links if childless is None else links.filter(~pl.col(START).is_in(childless.implode()))
    )
    pairs = may_exist.group_by(START).agg(pl.col(END).unique()).rows()
    # Starting from the parent matters: an Error, an A or a degenerate H may have millions.
    cypher = (
        "MATCH (a) WHERE elementId(a) = row[0] "
        f"CALL (a) {{ MATCH (a)-[r:{quote_name(kind)}]->(b) RETURN r, b }} "
        "WITH row, r, elementId(b) AS b WHERE b IN row[1] "
        f"RETURN row[0], b, r.Rel_DcxId, r.Rel_TreeId, r.Rel_TreeKey, r.{POSITION}, "
        f"r.card, r.{TREE_LIST}, elementId(r)"
    )
    found = unwind(transaction, pairs, cypher).values() if pairs else []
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
    create_relationships(transaction, kind, new.drop("id"))
    if len(changed):
        update = "MATCH ()-[r]->() WHERE elementId(r) = row[0] SET r += row[1]"
        unwind(transaction, changed.select("id", pl.struct(names)).rows(), update).consume()
    return len(new)
