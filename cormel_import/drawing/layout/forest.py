"""Lay out several traces on one sheet, each as a tree in a box of its own.

Traces can share nodes and have cycles, so each is first reduced to a spanning tree. A shared node
appears once, in a failed trace if it is in any. Lengths are in the units of `tree_layouts`.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.choices import NodeLayout
from cormel_import.drawing.layout.label_placement import MAX_LABEL_LENGTH
from cormel_import.drawing.layout.packing import pack_boxes
from cormel_import.drawing.layout.tree_layouts import LAYOUTS, MIN_DISTANCE, Points, Shape
from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind, StyledTraces

# Up to this many nodes, a page is large enough for their names, and the layout leaves space.
MAX_NAMED_NODES = 1_500
# The width of a node with its name, and the space for a name above a tree.
NAMED_NODE_WIDTH = 5.5
_NAME_HEADROOM = 1.2
_LETTER_WIDTH = 0.42
_BOX_MARGIN = np.array([1.5, 1.5])
_MAX_LISTED_KEYS = 9
_NO_PARENT = -1


@dataclass(frozen=True, kw_only=True)
class Forest(StyledTraces):
    """Holds styled traces with their positions.

    Nodes gain `x`, `y` and `small`. Roots gain their tree's box: `x`, `y`, `width` and `height`.
    Edges gain `spanning`, which is true for the edge that decided the position of its end.
    """

    layout: NodeLayout
    with_names: bool

    def find_trace(self, name: str) -> int:
        """Return the TRACE_KEY of the trace whose root has this key or alias."""
        for column in (KEY, *self.aliases):
            roots = self.roots.filter(pl.col(column).cast(pl.String) == name)
            if roots[TRACE_KEY].n_unique() == 1:
                return int(roots[TRACE_KEY][0])
            if len(roots):
                keys = ", ".join(roots[KEY][:_MAX_LISTED_KEYS])
                raise CormelError(f"--highlight {name} is several {self.noun}s: {keys}.")
        forms = [f"a key such as {self.roots[KEY][0]!r}", *(f"a {alias}" for alias in self.aliases)]
        raise CormelError(
            f"--highlight {name} is not among the selected {self.noun}s. "
            f"Give {', '.join(forms[:-1])} or {forms[-1]}."
        )


class _SpanningTree(NamedTuple):
    """Holds the nodes that one root reaches first, in the order of their shape."""

    node_ids: list[int]
    shape: Shape


class _TreeBox(NamedTuple):
    """Holds the positions of a tree's nodes, from the top left corner of a box of this size."""

    points: Points
    size: Points


def lay_out(traces: StyledTraces, layout: NodeLayout, with_names: bool | None = None) -> Forest:
    """Position every node. By default, there is space for names if the nodes are few enough."""
    nodes = traces.nodes.with_columns(small=traces.is_of_kind(NodeKind.HOP, NodeKind.DETAIL))
    edges = traces.edges
    roots = traces.roots.sort(~pl.col("failed"), TRACE_KEY, ID)
    trees, parents = _spanning_trees(roots, edges, nodes["small"].to_list())
    if with_names is None:
        with_names = len(nodes) <= MAX_NAMED_NODES
    node_width = NAMED_NODE_WIDTH if with_names else MIN_DISTANCE
    headroom = _NAME_HEADROOM if with_names else 0
    longest_root_name = nodes[roots[ID]]["name"].str.len_chars().to_numpy().max()
    root_name_width = 0.0
    if with_names:
        root_name_width = 1 + _LETTER_WIDTH * min(longest_root_name, MAX_LABEL_LENGTH)

    # Many traces have the same shape.
    @cache
    def box_of(shape: Shape) -> _TreeBox:
        points = LAYOUTS[layout](shape, node_width)
        points = points - points.min(axis=0) + _BOX_MARGIN + (0, headroom)
        size = points.max(axis=0) + _BOX_MARGIN + (node_width - MIN_DISTANCE, 0)
        root_name_end = points[0, 0] + root_name_width
        return _TreeBox(points, np.maximum(size, (root_name_end, 0)))

    sizes = np.array([box_of(tree.shape).size for tree in trees])
    corners = pack_boxes(sizes, goes_first=roots["failed"].to_list())
    positions = np.zeros((len(nodes), 2))
    for tree, corner in zip(trees, corners, strict=True):
        positions[tree.node_ids] = box_of(tree.shape).points + corner
    return Forest(
        nodes.with_columns(x=positions[:, 0], y=positions[:, 1]),
        edges.with_columns(spanning=pl.Series(parents).gather(edges[END]) == edges[START]),
        roots.with_columns(x=corners[:, 0], y=corners[:, 1], width=sizes[:, 0], height=sizes[:, 1]),
        traces.styles,
        traces.aliases,
        traces.noun,
        layout=layout,
        with_names=with_names,
    )


def _spanning_trees(
    roots: pl.DataFrame, edges: pl.DataFrame, is_small: list[bool]
) -> tuple[list[_SpanningTree], list[int]]:
    """Walk breadth-first from each root. Return the trees, and each node's parent by its ID."""
    outgoing: dict[int, list[tuple[int, int | None]]] = defaultdict(list)
    for start, end, trace_key in edges.iter_rows():
        outgoing[start].append((end, trace_key))
    parents = [_NO_PARENT] * len(is_small)
    trees = []
    # Equal shapes share one tuple, which saves memory.
    interned_shapes: dict[Shape, Shape] = {}
    for root, trace_key in roots.select(ID, TRACE_KEY).iter_rows():
        node_ids = [root]
        entries = [(_NO_PARENT, False)]
        # The list grows as it is walked. A node's edges are followed once, which ends any cycle.
        for position, node in enumerate(node_ids):
            # The edges of this trace come before those of other traces that share the node.
            for end, _ in sorted(outgoing.pop(node, ()), key=lambda edge: edge[1] != trace_key):
                if parents[end] == _NO_PARENT:
                    parents[end] = node
                    node_ids.append(end)
                    entries.append((position, is_small[end]))
        shape = tuple(entries)
        trees.append(_SpanningTree(node_ids, interned_shapes.setdefault(shape, shape)))
    return trees, parents
