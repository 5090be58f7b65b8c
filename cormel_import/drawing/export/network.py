"""Give a weighted network its looks for an export: a spiral, with the busiest in the middle."""

from itertools import cycle

import numpy as np
import polars as pl

from cormel_import.drawing.export import export_graph as x
from cormel_import.drawing.export.export_graph import Drawn
from cormel_import.drawing.render.shapes import EDGE
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_GOLDEN_ANGLE = 2.39996


def drawn_network(
    nodes: pl.DataFrame, edges: pl.DataFrame, kind: str, group: str, directed: bool
) -> Drawn:
    """Nodes have ids from 0, and a colour for each value of `group`. Edges have a `weight`."""
    nodes = nodes.sort(ID)
    volume = sum(np.bincount(edges[end], edges["weight"], len(nodes)) for end in (START, END))
    place = np.argsort(np.argsort(-np.asarray(volume), kind="stable"))
    spiral = 30 * np.sqrt(place + 0.5) * np.exp(1j * _GOLDEN_ANGLE * place)
    groups = nodes[group].fill_null("")
    colours = dict(zip(groups.unique().sort(), cycle(_COLOURS), strict=False))
    looks = {
        x.NAME: nodes[KEY],
        x.X: spiral.real.round(2),
        x.Y: spiral.imag.round(2),
        x.SIZE: (8 + 28 * np.sqrt(volume / np.max(volume))).round(2),
        x.COLOUR: groups.replace_strict(colours),
        x.SHAPE: ["ellipse"] * len(nodes),
    }
    constant = {x.NAME: kind, x.COLOUR: EDGE, x.WIDTH: 1.0}
    edges = edges.select(START, END, pl.col("weight").alias(x.WEIGHT)).with_columns(
        pl.lit(value).alias(name) for name, value in constant.items()
    )
    return Drawn([nodes.hstack(pl.DataFrame(looks))], [edges], directed)
