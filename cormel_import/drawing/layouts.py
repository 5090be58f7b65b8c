"""Place the nodes of one tree. A unit is a T's diameter, y points down, and nothing overlaps.

A shape lists its nodes, each parent before its children: the parent's position in the list (-1 for
the root), and whether the node is a small leaf, as a hop is.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cormel_import.errors import CormelError

Shape = tuple[tuple[int, bool], ...]
Points = NDArray[np.float64]

# The least distance between two nodes' centres: room for the large mark of a failure.
APART = 1.9
_LEVEL, _SMALL = 3.0, 1.0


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
    return _accumulate(shape, [(x, _LEVEL) for x in shift])


def series_parallel(shape: Shape, pitch: float) -> Points:
    """Calls in series go down and calls in parallel get lanes of their own; hops stay by their T."""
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
            steps[hop] = (1.0 + number * _SMALL * 0.8, 1.3)
        own = max(pitch - APART / 2, 1.0 + len(hops) * _SMALL * 0.8)
        extents[node] = (max(middle, APART / 2), max(width - middle, own))
    return _accumulate(shape, steps)


def circular(shape: Shape, pitch: float) -> Points:
    """A ring per depth, and for each subtree a sector in proportion to its leaves."""
    children, weight = _children(shape), np.zeros(len(shape))
    for node in reversed(range(len(shape))):
        weight[node] = sum(weight[child] for child in children[node]) or (
            0.4 if shape[node][1] else 1
        )
    start, depth = np.zeros(len(shape)), np.zeros(len(shape), int)
    for node in range(len(shape)):
        at = start[node]
        for child in children[node]:
            start[child], depth[child], at = at, depth[node] + 1, at + weight[child]
    angle = (start + weight / 2) / weight[0] * 2 * math.pi
    half = np.array([(_SMALL if small else APART) / 2 for _, small in shape])
    radius = np.zeros(len(shape))
    last = 0.0
    for ring in range(1, depth.max() + 1):
        on = np.flatnonzero(depth == ring)
        on = on[np.argsort(angle[on])]
        gaps = np.minimum(np.diff(angle[on], append=angle[on[0]] + 2 * math.pi), math.pi)
        needed = (half[on] + np.roll(half[on], -1)) / (2 * np.sin(gaps / 2))
        radius[on] = last = max(last + _LEVEL * _roominess(pitch), needed.max())
    return np.column_stack([radius * np.sin(angle), -radius * np.cos(angle)])


def balloon(shape: Shape, pitch: float) -> Points:
    """Each node has its children all around it, every subtree in a wedge of its own."""
    children = _children(shape)
    # A subtree's nodes and their places as complex numbers, with its parent off to the left.
    placed: dict[int, tuple[list[int], NDArray[np.complex128]]] = {}
    for node in reversed(range(len(shape))):
        by_size = sorted(children[node], key=lambda child: -len(placed[child][0]))
        around = by_size[1::2][::-1] + by_size[::2]
        widths = np.array(
            [np.abs(placed[c][1].imag).max() + (0.3 if shape[c][1] else 1) for c in around]
        )
        turn = 2 * math.pi if node == 0 else 1.6 * math.pi
        wedges = np.minimum(widths / (widths.sum() or 1) * turn, 0.8 * math.pi)
        angles = wedges.cumsum() - wedges / 2 - wedges.sum() / 2
        if around:
            # The largest subtree points straight on, as far as there is room to turn.
            slack = (turn - wedges.sum()) / 2
            angles -= np.clip(angles[around.index(by_size[0])], -slack, slack)
        nodes, places = [node], [np.zeros(1, complex)]
        for child, wedge, angle in zip(around, wedges, angles, strict=True):
            below, at = placed.pop(child)
            margin = (_SMALL if shape[child][1] else APART) / 2
            inside = (np.abs(at.imag) + margin / math.cos(wedge / 2)) / math.tan(
                wedge / 2
            ) - at.real
            least = 1.6 if shape[child][1] else _LEVEL * _roominess(pitch)
            places.append(
                (at + max(inside.max(), (APART - at.real).max() * (len(at) > 1), least))
                * np.exp(1j * angle)
            )
            nodes += below
        placed[node] = (nodes, np.concatenate(places))
    points = np.empty(len(shape), complex)
    points[placed[0][0]] = placed[0][1] * 1j
    return np.column_stack([points.real, points.imag])


LAYOUTS: dict[str, Callable[[Shape, float], Points]] = {
    "hierarchical": hierarchical,
    "series-parallel": series_parallel,
    "circular": circular,
    "balloon": balloon,
}


def find_layout(name: str) -> Callable[[Shape, float], Points]:
    if name not in LAYOUTS:
        raise CormelError(f"There is no layout {name!r}: choose from {', '.join(LAYOUTS)}.")
    return LAYOUTS[name]


def _roominess(pitch: float) -> float:
    return 1.0 if pitch > APART else 0.75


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
