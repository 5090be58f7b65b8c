"""Lay out a graph of CorMel trees. A node that trees share stands once, in a failed one if any."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from cormel_import.drawing.layouts import APART, Points, Shape, find_layout
from cormel_import.drawing.packing import pack
from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.model import H, T, U
from cormel_import.sources.cormel.sharing import POSITION

# Up to this many nodes, a page has room for names, and the layout leaves it.
NAMED_NODES = 1_500
NAME_PITCH = 5.5
_MARGIN = np.array([1.5, 1.5])


@dataclass(frozen=True)
class Forest:
    """Row i of `nodes` is the node with id i: its `role`, `name`, `x` and `y`.

    `edges` has a row per relationship: its ends, `Rel_TreeKey`, and whether it is `spanning`, that
    is, the one that gave its end a place. `trees` has a row per U, with the box that it fills.
    """

    nodes: pl.DataFrame
    edges: pl.DataFrame
    trees: pl.DataFrame
    layout: str
    with_names: bool

    def find_tree(self, name: str) -> int:
        """The TreeKey of the tree that a key, a DcxId or a TreeKey names."""
        for column in (KEY, "DcxId", "TreeKey"):
            found = self.trees.filter(pl.col(column).cast(pl.String) == name)
            if found["TreeKey"].n_unique() == 1:
                return int(found["TreeKey"][0])
            if len(found):
                raise CormelError(
                    f"--highlight {name} is several trees: {', '.join(found[KEY][:9])}."
                )
        raise CormelError(
            f"--highlight {name} is not among the selected trees. Give a key such as "
            f"{self.trees[KEY][0]!r}, a DcxId or a TreeKey."
        )


def lay_out(graph: GraphPart, layout: str, with_names: bool | None = None) -> Forest:
    """The graph's ids must run from 0 without gaps."""
    nodes = pl.concat(_described(label, frame) for label, frame in graph.nodes.items()).sort(ID)
    edges = _edges(graph)
    trees = (
        graph.nodes[U]
        .select(ID, KEY, "DcxId", "TreeKey", status=_column(graph.nodes[U], "TreeStatus"))
        .sort(~is_failure(pl.col("status")), "TreeKey", ID)
    )
    members, shapes, parents = _span(trees, edges, nodes["small"].to_list())
    with_names = len(nodes) <= NAMED_NODES if with_names is None else with_names
    pitch = NAME_PITCH if with_names else APART

    @cache
    def boxed(shape: Shape) -> tuple[Points, Points]:
        points = find_layout(layout)(shape, pitch)
        points = points - points.min(axis=0) + _MARGIN + (0, 1.2 * with_names)
        return points, points.max(axis=0) + _MARGIN + (pitch - APART, 0)

    sizes = np.array([boxed(shape)[1] for shape in shapes])
    failed = trees.select(is_failure(pl.col("status"))).to_series().to_list()
    corners, places = pack(sizes, failed), np.zeros((len(nodes), 2))
    for ids, shape, corner in zip(members, shapes, corners, strict=True):
        places[ids] = boxed(shape)[0] + corner
    return Forest(
        nodes.with_columns(x=places[:, 0], y=places[:, 1]),
        edges.with_columns(spanning=pl.Series(parents).gather(edges[END]) == edges[START]),
        trees.with_columns(x=corners[:, 0], y=corners[:, 1], width=sizes[:, 0], height=sizes[:, 1]),
        layout,
        with_names,
    )


def is_failure(status: pl.Expr) -> pl.Expr:
    return (status != "OK").fill_null(False)


def _column(frame: pl.DataFrame, name: str) -> pl.Expr:
    return (pl.col(name) if name in frame.columns else pl.lit(None)).cast(pl.String)


def _described(label: str, frame: pl.DataFrame) -> pl.DataFrame:
    status = _column(frame, "TreeStatus" if label == U else "TransactionStatus")
    role = pl.lit(label)
    if label in (U, T):
        role = pl.when(is_failure(status)).then(pl.lit(f"failed {label}")).otherwise(role)
    if label == T:
        role = pl.when(status == "OK").then(pl.lit(f"OK {label}")).otherwise(role)
    name = {U: KEY, T: "Destination", H: "DuName"}.get(label, KEY)
    return frame.select(ID, role=role, name=_column(frame, name), small=pl.lit(label not in (U, T)))


def _edges(graph: GraphPart) -> pl.DataFrame:
    """By start, and there hops first, in their order, then calls in theirs."""
    schema = dict.fromkeys((START, END, "Rel_TreeKey", "order"), pl.Int64)
    frames = [
        frame.select(
            START,
            END,
            "Rel_TreeKey",
            order=pl.col(POSITION).list.first()
            if POSITION in frame.columns
            else pl.lit(1 << 40) + (kind == "HAS_T"),
        ).cast(pl.Int64)
        for kind, frame in graph.relationships.items()
    ]
    return pl.concat([pl.DataFrame(schema=schema), *frames]).sort(START, "order", END).drop("order")


def _span(
    trees: pl.DataFrame, edges: pl.DataFrame, small: list[bool]
) -> tuple[list[list[int]], list[Shape], list[int]]:
    """Per U, the nodes that it is the first to reach, and their shape; and each node's parent."""
    below: dict[int, list[tuple[int, int | None]]] = defaultdict(list)
    for start, end, tree in edges.iter_rows():
        below[start].append((end, tree))
    parents, members, shapes = [-1] * len(small), [], []
    known: dict[Shape, Shape] = {}
    for root, tree in trees.select(ID, "TreeKey").iter_rows():
        ids, shape = [root], [(-1, False)]
        # The list grows as it is walked. Taking a shared node with all below it ends any cycle.
        for position, node in enumerate(ids):
            for end, _ in sorted(below.pop(node, ()), key=lambda edge: edge[1] != tree):
                if parents[end] < 0:
                    parents[end] = node
                    ids.append(end)
                    shape.append((position, small[end]))
        members.append(ids)
        shapes.append(known.setdefault(tuple(shape), tuple(shape)))
    return members, shapes, parents
