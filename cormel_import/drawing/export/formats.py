"""Choose an export's format, and give trees the looks that yEd and Gephi need."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.choices import ExportTool
from cormel_import.drawing.export import export_graph as x
from cormel_import.drawing.export.export_graph import Drawn
from cormel_import.drawing.export.gexf import write_gexf
from cormel_import.drawing.export.graphml import write_graphml
from cormel_import.drawing.layout.forest import Forest
from cormel_import.drawing.render.shapes import EDGE, FAINT_EDGE, HIGHLIGHT
from cormel_import.errors import CormelError
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind

# The width of a call, in the tools' own units.
UNIT = 20.0


def find_writer(path: Path, tool: ExportTool) -> Callable[[Drawn, Path], None]:
    ending = path.suffix.lower()
    if ending == ".gexf" and tool == "gephi":
        return write_gexf
    if ending == ".graphml":
        return partial(write_graphml, for_yed=tool == "yed")
    endings = ".graphml or .gexf" if tool == "gephi" else ".graphml"
    raise CormelError(f"{path} must end in {endings}.")


def drawn_trees(graph: GraphPart, forest: Forest, highlight: int | None) -> Drawn:
    """`graph` has the properties of the forest's nodes and edges, and each edge's TREE."""

    def look(name: str) -> pl.Expr:
        values = {role: getattr(own, name) for role, own in forest.styles.items()}
        return pl.col("role").replace_strict(values)

    looks = forest.nodes.select(
        pl.when(forest.is_of_kind(NodeKind.CALL, NodeKind.DETAIL)).then("name").alias(x.NAME),
        (pl.col("x") * UNIT).round(2).alias(x.X),
        (pl.col("y") * UNIT).round(2).alias(x.Y),
        (look("size") * UNIT).round(2).alias(x.SIZE),
        look("colour").alias(x.COLOUR),
        look("shape").alias(x.SHAPE),
    )
    nodes = [frame.hstack(looks[frame[ID]]) for frame in graph.nodes.values()]
    return Drawn(
        nodes, [_edges(kind, frame, highlight) for kind, frame in graph.relationships.items()]
    )


def _edges(kind: str, frame: pl.DataFrame, highlight: int | None) -> pl.DataFrame:
    """Gephi sums the copies of a shared edge and yEd draws each, yet it must not stand out."""
    own = (pl.col(TRACE_KEY) == (highlight or 0)).fill_null(False)
    lit = own.any().over(START, END)
    colour = (
        pl.when(lit).then(pl.lit(HIGHLIGHT)).otherwise(pl.lit(FAINT_EDGE if highlight else EDGE))
    )
    return frame.with_columns(
        pl.lit(kind).alias(x.NAME),
        colour.alias(x.COLOUR),
        (1 / pl.len().over(START, END)).alias(x.WEIGHT),
        pl.when(own).then(2.0).when(lit).then(0.0).otherwise(1.0).alias(x.WIDTH),
    ).drop(TRACE_KEY)
