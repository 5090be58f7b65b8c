"""Turn links into relationships, of which there is one for each start node, end node and tree.

A *link* is one occurrence of a child under a parent. It has both node ids, the TREE_PROPERTIES, and
for a hop its position. A relationship also says how widely its pair of nodes is shared: `card` is
the number of trees that link the pair, and `Rel_TreeList` has their TreeKeys.
"""

import polars as pl

from cormel_import.graph.tables import END, SINGLETON, START

# The positions of an H among the hops of its T. A link has one, and a relationship has a list.
POSITIONS = "Rel_Positions"
TREE_LIST = "Rel_TreeList"
TREE_ID_PROPERTIES = ("Rel_DcxId", "Rel_TreeId")
TREE_PROPERTIES = (*TREE_ID_PROPERTIES, "Rel_TreeKey")

# Past this many trees, only the first relationship lists them, which keeps the size linear.
MAX_LISTED_CARD = 256


def unshared_relationships(links: pl.DataFrame) -> pl.DataFrame:
    """Convert links that are each known to be the only one between their two nodes.

    Every list then has one item, so it stays a plain column whose name is marked with SINGLETON.
    """
    relationships = links.with_columns(
        pl.col("Rel_TreeKey").alias(TREE_LIST + SINGLETON), card=pl.lit(1, pl.Int64)
    )
    return relationships.rename({POSITIONS: POSITIONS + SINGLETON}, strict=False)


def shared_relationships(links: pl.DataFrame) -> pl.DataFrame:
    """Convert links that include, for each of their pairs of nodes, every link between the two."""
    ends = (START, END)
    positions = [pl.col(POSITIONS).unique().sort()] if POSITIONS in links.columns else []
    relationships = (
        links.group_by(*ends, *TREE_PROPERTIES)
        .agg(positions)
        .sort(*ends, *reversed(TREE_PROPERTIES), nulls_last=True)
    )
    pairs = relationships.group_by(ends).agg(
        pl.col("Rel_TreeKey").drop_nulls().alias(TREE_LIST),
        card=pl.len().cast(pl.Int64),
        first_tree=pl.col("Rel_TreeKey").min(),
    )
    relationships = relationships.join(pairs.drop(TREE_LIST), on=ends, maintain_order="left")

    is_short = pl.col("card") <= MAX_LISTED_CARD
    is_first = pl.col("Rel_TreeKey") == pl.col("first_tree")
    gets_list = ((is_short & pl.col("first_tree").is_not_null()) | is_first).fill_null(False)
    with_list = relationships.filter(gets_list).drop("first_tree")
    without_list = relationships.filter(~gets_list).drop("first_tree")
    tree_lists = pairs.drop("first_tree")
    # Long lists are joined separately, and never to a row without one: polars would make room for
    # a list of the average length in every row, which is quadratic in `card`.
    joined = [
        with_list.filter(has_size).join(
            tree_lists.filter(has_size), on=(*ends, "card"), maintain_order="left"
        )
        for has_size in (is_short, ~is_short)
    ]
    return pl.concat([*joined, without_list], how="diagonal", rechunk=True)
