"""Position the nodes of one tree, in one of four layouts, so that no two overlap.

A *shape* lists a tree's nodes, each parent before its children. An entry has the position of the
node's parent in the list (-1 for the root), and whether the node is a small leaf, as a network hop
is. The other nodes are calls.

Each layout takes a shape and `node_width`, which is the width of a call with its name, and returns
a point for each node. The unit is a call's diameter, and y points down.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cormel_import.choices import NodeLayout

Shape = tuple[tuple[int, bool], ...]
Points = NDArray[np.float64]

# The least distance between the centres of two calls. It allows for the large marker of a failure.
MIN_DISTANCE = 1.9
_SMALL_DISTANCE = 1.0
# The usual distance from a call to its children, and the largest one below a wide fan.
_LEVEL_DISTANCE = 3.0
_MAX_LEVEL_DISTANCE = 8 * _LEVEL_DISTANCE
_MAX_EDGE_SLANT = 3
_LANE_LEVEL_DISTANCE = _LEVEL_DISTANCE + 0.6
# For hops that stay beside their call: the first one's offset, their spacing, and their distance.
_FIRST_HOP_OFFSET = 1.0
_HOP_SPACING = 0.8
_HOP_DISTANCE = 1.3
# The balloon layout's widest wedge, and the angle that the children of an inner node share.
_MAX_WEDGE = 0.85 * math.pi
_INNER_FAN = 1.6 * math.pi
# Its shortest edges: to a hop, to a call with a name, and to a call without one.
_BALLOON_HOP_EDGE = 1.6
_BALLOON_NAMED_EDGE = _LEVEL_DISTANCE + 0.6
_BALLOON_UNNAMED_EDGE = _LEVEL_DISTANCE - 0.7
# The half-widths by which a hop and a call claim their share of a fan.
_BALLOON_HOP_PADDING = 0.3
_BALLOON_CALL_PADDING = 1


class _Tree:
    """Represents a shape, with the children of each node: all of them, the calls, and the hops."""

    def __init__(self, shape: Shape) -> None:
        self.parents = [parent for parent, _ in shape]
        self.is_small = [is_small for _, is_small in shape]
        self.children: list[list[int]] = [[] for _ in shape]
        self.calls: list[list[int]] = [[] for _ in shape]
        self.hops: list[list[int]] = [[] for _ in shape]
        for node, (parent, is_small) in enumerate(shape[1:], 1):
            self.children[parent].append(node)
            (self.hops if is_small else self.calls)[parent].append(node)
        self.bottom_up = range(len(shape) - 1, -1, -1)

    def clearance(self, node: int) -> float:
        """Return the radius around a node that must stay free."""
        return (_SMALL_DISTANCE if self.is_small[node] else MIN_DISTANCE) / 2

    def accumulate(self, offsets: list[tuple[float, float]]) -> Points:
        """Turn each node's offset from its parent into its position."""
        positions = [(0.0, 0.0)]
        for parent, (dx, dy) in zip(self.parents[1:], offsets[1:], strict=True):
            parent_x, parent_y = positions[parent]
            positions.append((parent_x + dx, parent_y + dy))
        return np.array(positions)


class _Contour(NamedTuple):
    """Says how far a subtree extends to the left and to the right, at each of its depths."""

    left: Points
    right: Points


def hierarchical(shape: Shape, node_width: float) -> Points:
    """Give each depth a layer, and push subtrees as close together as their contours allow."""
    tree = _Tree(shape)
    x_offsets = [0.0] * len(shape)
    contours: dict[int, _Contour] = {}
    for node in tree.bottom_up:
        # The contour of the children that have been placed so far.
        left = right = np.empty(0)
        for child in tree.children[node]:
            contour = contours.pop(child)
            shared_depths = min(len(right), len(contour.left))
            overlaps = right[:shared_depths] - contour.left[:shared_depths]
            x_offsets[child] = overlaps.max(initial=-np.inf if shared_depths else 0)
            left = np.concatenate([left, contour.left[shared_depths:] + x_offsets[child]])
            right = np.concatenate([contour.right + x_offsets[child], right[shared_depths:]])
        # A node is centred over its calls, or over its hops if it has no calls.
        anchors = tree.calls[node] or tree.children[node]
        centre = (x_offsets[anchors[0]] + x_offsets[anchors[-1]]) / 2 if anchors else 0
        for child in tree.children[node]:
            x_offsets[child] -= centre
        radius = tree.clearance(node)
        right_extent = radius if tree.is_small[node] else node_width - radius
        contours[node] = _Contour(
            np.append(-radius, left - centre), np.append(right_extent, right - centre)
        )

    # Below a wide fan, a layer is further down, or the edges would run through the nodes.
    depths = [0] * len(shape)
    layer_heights = [_LEVEL_DISTANCE] * len(shape)
    for node in range(1, len(shape)):
        depth = depths[tree.parents[node]] + 1
        depths[node] = depth
        needed_height = min(abs(x_offsets[node]) / _MAX_EDGE_SLANT, _MAX_LEVEL_DISTANCE)
        layer_heights[depth] = max(layer_heights[depth], needed_height)
    offsets = [(dx, layer_heights[depth]) for dx, depth in zip(x_offsets, depths, strict=True)]
    return tree.accumulate(offsets)


def series_parallel(shape: Shape, node_width: float) -> Points:
    """Draw calls in series downwards, and give parallel calls a lane each. Hops stay close."""
    tree = _Tree(shape)
    offsets = [(0.0, 0.0)] * len(shape)
    # How far each subtree extends to either side of its root.
    left_extents = [0.0] * len(shape)
    right_extents = [0.0] * len(shape)
    for node in tree.bottom_up:
        lanes = []
        width = 0.0
        for call in tree.calls[node]:
            lanes.append(width + left_extents[call])
            width += left_extents[call] + right_extents[call]
        centre = (lanes[0] + lanes[-1]) / 2 if lanes else 0
        for call, lane in zip(tree.calls[node], lanes, strict=True):
            offsets[call] = (lane - centre, _LANE_LEVEL_DISTANCE)
        for i, hop in enumerate(tree.hops[node]):
            offsets[hop] = (_FIRST_HOP_OFFSET + i * _HOP_SPACING, _HOP_DISTANCE)
        name_extent = node_width - MIN_DISTANCE / 2
        hops_extent = _FIRST_HOP_OFFSET + len(tree.hops[node]) * _HOP_SPACING
        left_extents[node] = max(centre, MIN_DISTANCE / 2)
        right_extents[node] = max(width - centre, name_extent, hops_extent)
    return tree.accumulate(offsets)


def circular(shape: Shape, node_width: float) -> Points:
    """Give each depth a ring, and each subtree a sector.

    If the root has only one call, that call takes the centre, and the root goes above it.
    """
    tree = _Tree(shape)
    if tree.children[0] != [1] or tree.is_small[1]:
        return _rings(tree, node_width)
    # The root adopts its call's children, and afterwards the two trade places.
    adopted = [(0 if parent == 1 else parent, is_small) for parent, is_small in shape[2:]]
    points = _rings(_Tree((*shape[:2], *adopted)), node_width) @ (1, 1j)
    points *= -1j * abs(points[1]) / points[1]
    points[[0, 1]] = points[[1, 0]]
    return np.column_stack([points.real, points.imag])


def _rings(tree: _Tree, node_width: float) -> Points:
    """Put the root at the centre and the calls on rings. Hops lie just outside their calls."""
    node_count = len(tree.parents)
    # A subtree's sector is in proportion to its number of leaf calls.
    leaf_counts = np.zeros(node_count)
    for node in tree.bottom_up:
        leaf_counts[node] = leaf_counts[tree.calls[node]].sum() or 1
    leaves_before = np.zeros(node_count)
    radii = np.zeros(node_count)
    angles = np.zeros(node_count)
    name_space = 1 if node_width > MIN_DISTANCE else 0

    ring = [0]
    ring_radius = 0.0
    while ring:
        is_centre = ring == [0]
        angles[ring] = (leaves_before[ring] + leaf_counts[ring] / 2) / leaf_counts[0] * 2 * math.pi
        if not is_centre or tree.hops[0]:
            # The ring grows until the chord from each call to the next has space for its hops.
            gaps = np.diff(angles[ring], append=angles[ring[0]] + 2 * math.pi)
            hop_counts = np.array([len(tree.hops[node]) for node in ring])
            chords = np.maximum(MIN_DISTANCE, (hop_counts + 1) * _HOP_SPACING)
            needed_radii = chords / (2 * np.sin(np.minimum(gaps, math.pi) / 2))
            ring_radius = max(ring_radius, needed_radii.max())
        radii[ring] = 0 if is_centre else ring_radius
        hop_radius = ring_radius + _HOP_DISTANCE
        for node in ring:
            hops = tree.hops[node]
            radii[hops] = hop_radius
            angles[hops] = angles[node] + np.arange(1, len(hops) + 1) * _HOP_SPACING / hop_radius
            calls = tree.calls[node]
            call_leaves = leaf_counts[calls]
            leaves_before[calls] = leaves_before[node] + call_leaves.cumsum() - call_leaves
        ring = [call for node in ring for call in tree.calls[node]]
        ring_radius = ring_radius + _LEVEL_DISTANCE + name_space
    return np.column_stack([radii * np.sin(angles), -radii * np.cos(angles)])


class _Subtree(NamedTuple):
    """Holds a subtree's nodes and their complex positions, with its parent off to the left."""

    nodes: list[int]
    points: NDArray[np.complex128]


def balloon(shape: Shape, node_width: float) -> Points:
    """Spread each node's children all around it, with every subtree in a wedge of its own."""
    tree = _Tree(shape)
    min_call_edge = _BALLOON_NAMED_EDGE if node_width > MIN_DISTANCE else _BALLOON_UNNAMED_EDGE
    subtrees: dict[int, _Subtree] = {}
    for node in tree.bottom_up:
        children = sorted(tree.children[node], key=lambda child: -len(subtrees[child].nodes))
        half_widths = []
        for child in children:
            padding = _BALLOON_HOP_PADDING if tree.is_small[child] else _BALLOON_CALL_PADDING
            half_widths.append(np.abs(subtrees[child].points.imag).max() + padding)
        fan = 2 * math.pi if node == 0 else _INNER_FAN
        wedges, directions = _divide_fan(np.array(half_widths), fan)

        nodes = [node]
        points = [np.zeros(1, complex)]
        for child, wedge, direction in zip(children, wedges, directions, strict=True):
            subtree = subtrees.pop(child)
            min_edge = _BALLOON_HOP_EDGE if tree.is_small[child] else min_call_edge
            edge = max(_distance_to_fit(subtree, wedge, tree.clearance(child)), min_edge)
            points.append((subtree.points + edge) * np.exp(1j * direction))
            nodes += subtree.nodes
        subtrees[node] = _Subtree(nodes, np.concatenate(points))
    # A quarter turn makes the largest subtree point down.
    positions = np.empty(len(shape), complex)
    positions[subtrees[0].nodes] = subtrees[0].points * 1j
    return np.column_stack([positions.real, positions.imag])


def _distance_to_fit(subtree: _Subtree, wedge: float, clearance: float) -> float:
    """Return how far out a subtree must go to lie within its wedge, and clear of its parent."""
    points = subtree.points
    half_widths = np.abs(points.imag) + clearance / math.cos(wedge / 2)
    to_fit_wedge = (half_widths / math.tan(wedge / 2) - points.real).max()
    to_clear_parent = (MIN_DISTANCE - points.real).max() if len(points) > 1 else 0
    return float(max(to_fit_wedge, to_clear_parent))


def _divide_fan(widths: Points, fan: float) -> tuple[Points, Points]:
    """Return each subtree's wedge and direction. The first goes straight on; the rest alternate."""
    wedges = np.minimum(widths / (widths.sum() or 1) * fan, _MAX_WEDGE)
    directions = np.zeros(len(widths))
    for sign, side in ((-1, slice(1, None, 2)), (1, slice(2, None, 2))):
        side_widths = widths[side]
        if len(side_widths):
            shares = side_widths / side_widths.sum()
            wedges[side] = np.minimum(shares * (fan - wedges[0]) / 2, _MAX_WEDGE / 2)
            directions[side] = sign * (wedges[0] / 2 + wedges[side].cumsum() - wedges[side] / 2)
    return wedges, directions


LAYOUTS: dict[NodeLayout, Callable[[Shape, float], Points]] = {
    "hierarchical": hierarchical,
    "series-parallel": series_parallel,
    "circular": circular,
    "balloon": balloon,
}
