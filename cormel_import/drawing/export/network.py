"""Lay out and style a weighted network for an export, with the busiest nodes in the middle.

Nodes lie on a sunflower spiral, which spaces them evenly. Users then run their tool's own layout.
"""

from itertools import cycle

import numpy as np
import polars as pl

from cormel_import.drawing.export.export_graph import (
    COLOUR,
    NAME,
    SHAPE,
    SIZE,
    WEIGHT,
    WIDTH,
    ExportGraph,
    X,
    Y,
)
from cormel_import.drawing.render.shapes import EDGE_COLOUR
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_GOLDEN_ANGLE = 2.39996
_SPIRAL_SPACING = 30
_MIN_NODE_SIZE = 8
_MAX_NODE_SIZE = 36


def style_network(
    nodes: pl.DataFrame, edges: pl.DataFrame, type_name: str, colour_by: str, directed: bool
) -> ExportGraph:
    """Size nodes by their edges' `weight`, and colour them by a column. IDs must start at 0."""
    nodes = nodes.sort(ID)
    outgoing = np.bincount(edges[START], edges["weight"], len(nodes))
    incoming = np.bincount(edges[END], edges["weight"], len(nodes))
    volumes = outgoing + incoming
    ranks = np.argsort(np.argsort(-volumes, kind="stable"))
    positions = _SPIRAL_SPACING * np.sqrt(ranks + 0.5) * np.exp(1j * _GOLDEN_ANGLE * ranks)
    sizes = _MIN_NODE_SIZE + (_MAX_NODE_SIZE - _MIN_NODE_SIZE) * np.sqrt(volumes / volumes.max())
    groups = nodes[colour_by].fill_null("")
    colours = dict(zip(groups.unique().sort(), cycle(_COLOURS), strict=False))
    node_styles = {
        NAME: nodes[KEY],
        X: positions.real.round(2),
        Y: positions.imag.round(2),
        SIZE: sizes.round(2),
        COLOUR: groups.replace_strict(colours),
        SHAPE: ["ellipse"] * len(nodes),
    }
    styled_edges = edges.select(
        START,
        END,
        pl.col("weight").alias(WEIGHT),
        pl.lit(type_name).alias(NAME),
        pl.lit(EDGE_COLOUR).alias(COLOUR),
        pl.lit(1.0).alias(WIDTH),
    )
    return ExportGraph([nodes.hstack(pl.DataFrame(node_styles))], [styled_edges], directed)
