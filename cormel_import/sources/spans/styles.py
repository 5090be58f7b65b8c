"""How traces look in pictures and exports. The default tells failure by shape too."""

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.sources.spans.held import SpanBatch
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import PALETTES, NodeKind, NodeStyle, Palette, StyledTraces


def drawable(held: SpanBatch, palette: Palette = PALETTES["default"]) -> StyledTraces:
    """A span is named by its service."""
    looks = {
        "failed span": NodeStyle(
            "failed span", NodeKind.CALL, "diamond", 1.8, palette.failed, True
        ),
        "failed trace": NodeStyle(
            "failed trace", NodeKind.ROOT, "rectangle", 1.0, palette.failed_root, True
        ),
        "span": NodeStyle("span", NodeKind.CALL, "ellipse", 1.0, palette.ok),
        "trace": NodeStyle("trace", NodeKind.ROOT, "rectangle", 0.9, palette.root),
        "event": NodeStyle("span event", NodeKind.DETAIL, "rectangle", 0.55, "#009e73"),
    }

    def role(name: str) -> pl.Expr:
        return pl.when("failed").then(pl.lit(f"failed {name}")).otherwise(pl.lit(name))

    nodes = [
        held.traces.select(ID, role=role("trace"), name=pl.col("traceId").str.tail(16)),
        held.spans.select(ID, role=role("span"), name="service"),
        held.events.select(ID, role=pl.lit("event"), name="name"),
    ]
    roots = held.traces.select(
        ID,
        pl.col("traceId").alias(KEY),
        (pl.col(ID) + 1).alias(TRACE_KEY),
        "failed",
        pl.col("traceId").str.tail(16).alias("trace id's last 16 digits"),
        status=pl.when("failed").then(pl.lit("failed")).otherwise(pl.lit("healthy")),
    )
    edges = pl.concat(held.edges().values()).sort(START, END)
    return StyledTraces(
        pl.concat(nodes), edges, roots, looks, ("trace id's last 16 digits",), "trace"
    )
