"""Pack boxes into rows that together have about the shape of a page."""

import numpy as np

from cormel_import.drawing.layout.tree_layouts import Points

ASPECT = 2**0.5


def pack(sizes: Points, first: list[bool]) -> Points:
    """Each box's top left corner. Those marked `first` come at the top left."""
    order = np.lexsort((-sizes[:, 1], np.logical_not(first)))
    boxes = sizes[order].tolist()
    ideal = (sizes.prod(axis=1).sum() * ASPECT) ** 0.5
    widths = {max(ideal * stretch, sizes[:, 0].max()) for stretch in np.linspace(0.9, 1.6, 15)}
    _, placed = min(_rows(boxes, width) for width in sorted(widths))
    corners = np.empty_like(sizes)
    corners[order] = placed
    return corners


def _rows(boxes: list[list[float]], width: float) -> tuple[float, list[tuple[float, float]]]:
    """How large a page these rows need, and the corners. Short boxes stack within a tall row."""
    corners = []
    top = height = x = y = column = widest = 0.0
    for box_width, box_height in boxes:
        if y + box_height > height or x + box_width > width:
            x, y, column = x + column, 0.0, 0.0
            if x + box_width > width:
                top, height, x = top + height, 0.0, 0.0
            height = max(height, box_height)
        corners.append((x, top + y))
        y, column = y + box_height, max(column, box_width)
        widest = max(widest, x + column)
    return max(widest / ASPECT, top + height), corners
