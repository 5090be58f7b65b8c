"""Pack boxes into rows that together have about the shape of a page.

This is shelf packing: the tallest boxes come first, and each row is as tall as its tallest box.
"""

from typing import NamedTuple

import numpy as np

from cormel_import.drawing.layout.tree_layouts import Points

# The width of a landscape A-series page, divided by its height.
PAGE_ASPECT = 2**0.5
# The row widths to try, as multiples of the width that a packing without any gaps would have.
_WIDTH_FACTORS = np.linspace(0.9, 1.6, 15)


class _Packing(NamedTuple):
    # The height of the smallest page that holds it.
    page_height: float
    corners: list[tuple[float, float]]


def pack_boxes(sizes: Points, goes_first: list[bool]) -> Points:
    """Return the top left corner for each width and height. Flagged boxes go to the top left."""
    order = np.lexsort((-sizes[:, 1], np.logical_not(goes_first)))
    ordered_sizes = sizes[order].tolist()
    ideal_width = (sizes.prod(axis=1).sum() * PAGE_ASPECT) ** 0.5
    widest_box = sizes[:, 0].max()
    row_widths = {max(ideal_width * factor, widest_box) for factor in _WIDTH_FACTORS}
    best = min(_pack_rows(ordered_sizes, row_width) for row_width in sorted(row_widths))
    corners = np.empty_like(sizes)
    corners[order] = best.corners
    return corners


def _pack_rows(sizes: list[list[float]], row_width: float) -> _Packing:
    """Fill rows of this width, column by column. Short boxes stack up within a tall row."""
    corners = []
    row_top = row_height = 0.0
    column_left = column_width = column_height = 0.0
    total_width = 0.0
    for width, height in sizes:
        fits_in_column = column_height + height <= row_height and column_left + width <= row_width
        if not fits_in_column:
            column_left += column_width
            column_width = column_height = 0.0
            if column_left + width > row_width:
                row_top += row_height
                row_height = column_left = 0.0
            row_height = max(row_height, height)
        corners.append((column_left, row_top + column_height))
        column_height += height
        column_width = max(column_width, width)
        total_width = max(total_width, column_left + column_width)
    return _Packing(max(total_width / PAGE_ASPECT, row_top + row_height), corners)
