"""Place the nodes of one tree. A unit is a T's diameter, y points down, and nothing overlaps.

A shape lists its nodes, each parent before its children: the parent's position in the list (-1 for
the root), and whether the node is a small leaf, as a hop is.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cormel_import.choices import NodeLayout

Shape = tuple[tuple[int, bool], ...]
Points = NDArray[np.float64]

# The least distance between two nodes' centres: room for the large mark of a failure.
APART = 1.9
_LEVEL, _SMALL = 3.0, 1.0
_WIDEST = 0.85 * math.pi
# Hops that stay by their T: how far apart they are, and how far from it.
_HOP_STEP, _HOP_OUT = 0.8, 1.3


def hierarchical(shape: Shape, pitch: float) -> Points:
    """A layer per depth, and subtrees as close as their outlines allow. A name is `pitch` wide."""
    children, shift = _children(shape), [0.0] * len(shape)
    outlines: dict[int, tuple[Points, Points]] = {}
    for node in reversed(range(len(shape))):
        left = right = np.empty(0)
        for child in children[node]:
            own_left, own_right = outlines.pop(child)
            common = min(len(right), len(own_left))
            shift[child] = (right[:common] - own_left[:common]).max(
                initial=0 if not common else -np.inf
            )
            left = np.concatenate([left, own_left[common:] + shift[child]])
            right = np.concatenate([own_right + shift[child], right[common:]])
        large = [child for child in children[node] if not shape[child][1]] or children[node]
        middle = (shift[large[0]] + shift[large[-1]]) / 2 if large else 0
        for child in children[node]:
            shift[child] -= middle
        half = (_SMALL if shape[node][1] else APART) / 2
        reach = half if shape[node][1] else pitch - half
        outlines[node] = (np.append(-half, left - middle), np.append(reach, right - middle))
    # Below a wide fan, a layer is further down, or the edges would run through the nodes.
    depths, drops = [0] * len(shape), [_LEVEL] * len(shape)
    for node, (parent, _) in enumerate(shape[1:], 1):
        depths[node] = depths[parent] + 1
        drops[depths[node]] = max(drops[depths[node]], min(abs(shift[node]) / 3, 8 * _LEVEL))
    return _accumulate(shape, [(x, drops[depth]) for x, depth in zip(shift, depths, strict=True)])


def series_parallel(shape: Shape, pitch: float) -> Points:
    """Calls in series go down and calls in parallel get a lane each; hops stay by their T."""
    children, steps = _children(shape), [(0.0, 0.0)] * len(shape)
    extents = [(0.0, 0.0)] * len(shape)
    for node in reversed(range(len(shape))):
        hops = [child for child in children[node] if shape[child][1]]
        calls = [child for child in children[node] if not shape[child][1]]
        lanes, width = [], 0.0
        for call in calls:
            lanes.append(width + extents[call][0])
            width += sum(extents[call])
        middle = (lanes[0] + lanes[-1]) / 2 if calls else 0
        for call, lane in zip(calls, lanes, strict=True):
            steps[call] = (lane - middle, _LEVEL + 0.6)
        for number, hop in enumerate(hops):
            steps[hop] = (1.0 + number * _HOP_STEP, _HOP_OUT)
        own = max(pitch - APART / 2, 1.0 + len(hops) * _HOP_STEP)
        extents[node] = (max(middle, APART / 2), max(width - middle, own))
    return _accumulate(shape, steps)


def circular(shape: Shape, pitch: float) -> Points:
    """A ring per depth, and a sector per subtree. A root with one call stands on the first ring."""
    if len(shape) < 2 or shape[1][1] or any(parent == 0 for parent, _ in shape[2:]):
        return _rings(shape, pitch)
    swapped = (*shape[:2], *((0 if parent == 1 else parent, small) for parent, small in shape[2:]))
    points = _rings(swapped, pitch) @ (1, 1j)
    points *= -1j * abs(points[1]) / points[1]
    points[[0, 1]] = points[[1, 0]]
    return np.column_stack([points.real, points.imag])


def _rings(shape: Shape, pitch: float) -> Points:
    """Hops lie just outside their T."""
    children, weight = _children(shape), np.zeros(len(shape))
    calls = [[child for child in own if not shape[child][1]] for own in children]
    hops = [[child for child in own if shape[child][1]] for own in children]
    for node in reversed(range(len(shape))):
        weight[node] = weight[calls[node]].sum() or 1
    start, radius, angle = np.zeros((3, len(shape)))
    ring, last = [0], 0.0
    while ring:
        angle[ring] = (start[ring] + weight[ring] / 2) / weight[0] * 2 * math.pi
        gaps = np.diff(angle[ring], append=angle[ring[0]] + 2 * math.pi)
        reach = np.array([max(APART, (len(hops[node]) + 1) * _HOP_STEP) for node in ring])
        if ring != [0] or hops[0]:
            last = max(last, (reach / (2 * np.sin(np.minimum(gaps, math.pi) / 2))).max())
        radius[ring] = last * (ring != [0])
        for node in ring:
            radius[hops[node]] = last + _HOP_OUT
            turns = np.arange(1, len(hops[node]) + 1) * _HOP_STEP / (last + _HOP_OUT)
            angle[hops[node]] = angle[node] + turns
            start[calls[node]] = start[node] + weight[calls[node]].cumsum() - weight[calls[node]]
        ring, last = (
            [call for node in ring for call in calls[node]],
            last + _LEVEL + (pitch > APART),
        )
    return np.column_stack([radius * np.sin(angle), -radius * np.cos(angle)])


def balloon(shape: Shape, pitch: float) -> Points:
    """Each node has its children all around it, every subtree in a wedge of its own."""
    children = _children(shape)
    # A subtree's nodes and their places as complex numbers, with its parent off to the left.
    placed: dict[int, tuple[list[int], NDArray[np.complex128]]] = {}
    for node in reversed(range(len(shape))):
        by_size = sorted(children[node], key=lambda child: -len(placed[child][0]))
        widths = [np.abs(placed[c][1].imag).max() + (0.3 if shape[c][1] else 1) for c in by_size]
        wedges, angles = _wedges(np.array(widths), (2 if node == 0 else 1.6) * math.pi)
        nodes, places = [node], [np.zeros(1, complex)]
        for child, wedge, angle in zip(by_size, wedges, angles, strict=True):
            below, at = placed.pop(child)
            margin = (_SMALL if shape[child][1] else APART) / 2
            inside = (np.abs(at.imag) + margin / math.cos(wedge / 2)) / math.tan(
                wedge / 2
            ) - at.real
            least = 1.6 if shape[child][1] else _LEVEL + (0.6 if pitch > APART else -0.7)
            places.append(
                (at + max(inside.max(), (APART - at.real).max() if len(at) > 1 else 0, least))
                * np.exp(1j * angle)
            )
            nodes += below
        placed[node] = (nodes, np.concatenate(places))
    points = np.empty(len(shape), complex)
    points[placed[0][0]] = placed[0][1] * 1j
    return np.column_stack([points.real, points.imag])


LAYOUTS: dict[NodeLayout, Callable[[Shape, float], Points]] = {
    "hierarchical": hierarchical,
    "series-parallel": series_parallel,
    "circular": circular,
    "balloon": balloon,
}


def _wedges(widths: Points, turn: float) -> tuple[Points, Points]:
    """Each subtree's wedge and direction. The first points straight on, the rest to either side."""
    wedges, angles = np.minimum(widths / (widths.sum() or 1) * turn, _WIDEST), np.zeros(len(widths))
    for side, members in ((-1, slice(1, None, 2)), (1, slice(2, None, 2))):
        if len(own := widths[members]):
            wedges[members] = np.minimum(own / own.sum() * (turn - wedges[0]) / 2, _WIDEST / 2)
            angles[members] = side * (
                wedges[0] / 2 + wedges[members].cumsum() - wedges[members] / 2
            )
    return wedges, angles


def _children(shape: Shape) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in shape]
    for node, (parent, _) in enumerate(shape[1:], 1):
        children[parent].append(node)
    return children


def _accumulate(shape: Shape, steps: list[tuple[float, float]]) -> Points:
    """From each node's step away from its parent to its place."""
    places = [(0.0, 0.0)]
    for (parent, _), (x, y) in zip(shape[1:], steps[1:], strict=True):
        places.append((places[parent][0] + x, places[parent][1] + y))
    return np.array(places)
