"""From links to relationships: one per start, end and tree, with `card` and `Rel_TreeList`.

A link is one occurrence of a child under a parent. It has both ids, the tree's `Rel_DcxId`,
`Rel_TreeId` and `Rel_TreeKey`, and for a hop its position.
"""

import polars as pl

from cormel_import.graph.tables import END, SINGLETON, START

POSITION = "Rel_Positions"
TREE_LIST = "Rel_TreeList"
TREE = ("Rel_DcxId", "Rel_TreeId", "Rel_TreeKey")

# Past this many trees, only the first relationship lists them, which keeps the size linear.
MAX_LISTED_CARD = 256


def sole_relationships(links: pl.DataFrame) -> pl.DataFrame:
    """For links known to be the only ones between their two nodes."""
    return links.with_columns(
        pl.col("Rel_TreeKey").alias(TREE_LIST + SINGLETON), card=pl.lit(1, pl.Int64)
    ).rename({POSITION: POSITION + SINGLETON}, strict=False)


def shared_relationships(links: pl.DataFrame) -> pl.DataFrame:
    """For links that include every one between their two nodes."""
    ends = (START, END)
    positions = [pl.col(POSITION).unique().sort()] if POSITION in links.columns else []
    edges = links.group_by(*ends, *TREE).agg(positions).sort(*ends, *TREE[::-1], nulls_last=True)
    pairs = edges.group_by(ends).agg(
        pl.col("Rel_TreeKey").drop_nulls().alias(TREE_LIST),
        card=pl.len().cast(pl.Int64),
        lowest=pl.col("Rel_TreeKey").min(),
    )
    is_short, lists = pl.col("card") <= MAX_LISTED_CARD, pairs.drop("lowest")
    edges = edges.join(pairs.drop(TREE_LIST), on=ends, maintain_order="left")
    is_owner = (is_short & pl.col("lowest").is_not_null()) | (
        pl.col("Rel_TreeKey") == pl.col("lowest")
    )
    owners, others = (
        edges.filter(is_owner.fill_null(False) == b).drop("lowest") for b in (True, False)
    )
    # Long lists are joined apart, and never to a row without one: polars would make room for a
    # list of the average length in every row, which is quadratic in `card`.
    listed = [
        owners.filter(size).join(lists.filter(size), on=(*ends, "card"), maintain_order="left")
        for size in (is_short, ~is_short)
    ]
    return pl.concat([*listed, others], how="diagonal", rechunk=True)
