"""Style laid-out traces for an export to yEd or Gephi."""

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
from cormel_import.drawing.layout.forest import Forest
from cormel_import.drawing.render.shapes import EDGE_COLOUR, FAINT_EDGE_COLOUR, HIGHLIGHT_COLOUR
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind

# The diameter of a call, in the tools' own units.
CALL_SIZE = 20.0


def style_traces(graph: GraphPart, forest: Forest, highlighted_trace: int | None) -> ExportGraph:
    """Add the forest's positions and styles to `graph`, whose edges must have TRACE_KEY."""

    def style_field(name: str) -> pl.Expr:
        by_role = {role: getattr(style, name) for role, style in forest.styles.items()}
        return pl.col("role").replace_strict(by_role)

    styles = forest.nodes.select(
        pl.when(forest.is_of_kind(NodeKind.CALL, NodeKind.DETAIL)).then("name").alias(NAME),
        (pl.col("x") * CALL_SIZE).round(2).alias(X),
        (pl.col("y") * CALL_SIZE).round(2).alias(Y),
        (style_field("size") * CALL_SIZE).round(2).alias(SIZE),
        style_field("colour").alias(COLOUR),
        style_field("shape").alias(SHAPE),
    )
    nodes = [table.hstack(styles[table[ID]]) for table in graph.nodes.values()]
    edges = [
        _style_edges(type_name, table, highlighted_trace)
        for type_name, table in graph.relationships.items()
    ]
    return ExportGraph(nodes, edges)


def _style_edges(
    type_name: str, edges: pl.DataFrame, highlighted_trace: int | None
) -> pl.DataFrame:
    """Style edges so that one which several traces share does not stand out.

    Such an edge has a copy for each trace. Gephi adds up their weights, so they share the weight 1.
    yEd draws every copy, so those that would cover a highlighted one get the width 0.
    """
    is_highlighted = (pl.col(TRACE_KEY) == (highlighted_trace or 0)).fill_null(False)
    has_highlighted_copy = is_highlighted.any().over(START, END)
    plain_colour = FAINT_EDGE_COLOUR if highlighted_trace else EDGE_COLOUR
    colour = (
        pl.when(has_highlighted_copy).then(pl.lit(HIGHLIGHT_COLOUR)).otherwise(pl.lit(plain_colour))
    )
    width = pl.when(is_highlighted).then(2.0).when(has_highlighted_copy).then(0.0).otherwise(1.0)
    return edges.with_columns(
        pl.lit(type_name).alias(NAME),
        colour.alias(COLOUR),
        (1 / pl.len().over(START, END)).alias(WEIGHT),
        width.alias(WIDTH),
    ).drop(TRACE_KEY)
