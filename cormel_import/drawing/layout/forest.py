"""Lay out trees. A node that trees share stands once, in a failed one if any."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from cormel_import.choices import NodeLayout
from cormel_import.drawing.layout.label_placement import LONGEST
from cormel_import.drawing.layout.packing import pack
from cormel_import.drawing.layout.tree_layouts import APART, LAYOUTS, Points, Shape
from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind, StyledTraces

# Up to this many nodes, a page has room for names, and the layout leaves it.
NAMED_NODES = 1_500
NAME_PITCH = 5.5
# The width of a letter in a root's name.
_LETTER = 0.42
_MARGIN = np.array([1.5, 1.5])


@dataclass(frozen=True, kw_only=True)
class Forest(StyledTraces):
    """Nodes have their `x` and `y`, and whether they are `small`. A root has the box of its tree.

    An edge is `spanning` if it is the one that gave its end a place.
    """

    layout: NodeLayout
    with_names: bool

    def find_tree(self, name: str) -> int:
        """The TREE that a root's key or alias names."""
        for column in (KEY, *self.aliases):
            found = self.roots.filter(pl.col(column).cast(pl.String) == name)
            if found[TRACE_KEY].n_unique() == 1:
                return int(found[TRACE_KEY][0])
            if len(found):
                raise CormelError(
                    f"--highlight {name} is several {self.noun}s: {', '.join(found[KEY][:9])}."
                )
        *ways, last = (f"a key such as {self.roots[KEY][0]!r}", *(f"a {a}" for a in self.aliases))
        raise CormelError(
            f"--highlight {name} is not among the selected {self.noun}s. "
            f"Give {', '.join(ways)} or {last}."
        )


def lay_out(trees: StyledTraces, layout: NodeLayout, with_names: bool | None = None) -> Forest:
    nodes = trees.nodes.with_columns(small=trees.is_of_kind(NodeKind.HOP, NodeKind.DETAIL))
    edges, roots = trees.edges, trees.roots.sort(~pl.col("failed"), TRACE_KEY, ID)
    members, shapes, parents = _span(roots, edges, nodes["small"].to_list())
    if with_names is None:
        with_names = len(nodes) <= NAMED_NODES
    pitch, headroom = (NAME_PITCH, 1.2) if with_names else (APART, 0)
    longest = nodes[roots[ID]]["name"].str.len_chars().to_numpy().max()
    root_name = 1 + _LETTER * min(longest, LONGEST) if with_names else 0

    @cache
    def boxed(shape: Shape) -> tuple[Points, Points]:
        points = LAYOUTS[layout](shape, pitch)
        points = points - points.min(axis=0) + _MARGIN + (0, headroom)
        size = points.max(axis=0) + _MARGIN + (pitch - APART, 0)
        return points, np.maximum(size, (points[0, 0] + root_name, 0))

    sizes = np.array([boxed(shape)[1] for shape in shapes])
    corners, places = pack(sizes, roots["failed"].to_list()), np.zeros((len(nodes), 2))
    for ids, shape, corner in zip(members, shapes, corners, strict=True):
        places[ids] = boxed(shape)[0] + corner
    return Forest(
        nodes.with_columns(x=places[:, 0], y=places[:, 1]),
        edges.with_columns(spanning=pl.Series(parents).gather(edges[END]) == edges[START]),
        roots.with_columns(x=corners[:, 0], y=corners[:, 1], width=sizes[:, 0], height=sizes[:, 1]),
        trees.styles,
        trees.aliases,
        trees.noun,
        layout=layout,
        with_names=with_names,
    )


def _span(
    roots: pl.DataFrame, edges: pl.DataFrame, small: list[bool]
) -> tuple[list[list[int]], list[Shape], list[int]]:
    """Per root, the nodes that it reaches first, and their shape; and each node's parent."""
    below: dict[int, list[tuple[int, int | None]]] = defaultdict(list)
    for start, end, tree in edges.iter_rows():
        below[start].append((end, tree))
    parents, members, shapes = [-1] * len(small), [], []
    known: dict[Shape, Shape] = {}
    for root, tree in roots.select(ID, TRACE_KEY).iter_rows():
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
