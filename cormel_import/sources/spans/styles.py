"""Style distributed traces for pictures and exports. A failure differs in shape and in colour."""

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind, NodeStyle, Palette, StyledTraces

# Pictures show this much of a trace id, and users may name a trace by it.
_SHORT_ID_DIGITS = 16
_SHORT_ID = "trace id's last 16 digits"


def styled_traces(frames: TraceFrames, palette: Palette) -> StyledTraces:
    """Return the nodes and edges to draw. A span is labelled with the name of its service."""
    short_id = pl.col("traceId").str.tail(_SHORT_ID_DIGITS)
    nodes = pl.concat(
        [
            frames.traces.select(ID, role=_role("trace"), name=short_id),
            frames.spans.select(ID, role=_role("span"), name="service"),
            frames.events.select(ID, role=pl.lit("event"), name="name"),
        ]
    )
    roots = frames.traces.select(
        ID,
        pl.col("traceId").alias(KEY),
        (pl.col(ID) + 1).alias(TRACE_KEY),
        "failed",
        short_id.alias(_SHORT_ID),
        status=pl.when("failed").then(pl.lit("failed")).otherwise(pl.lit("healthy")),
    )
    edges = pl.concat(frames.edges().values()).sort(START, END)
    return StyledTraces(nodes, edges, roots, _styles(palette), aliases=(_SHORT_ID,), noun="trace")


def _styles(palette: Palette) -> dict[str, NodeStyle]:
    return {
        "failed span": NodeStyle(
            "failed span", NodeKind.CALL, "diamond", 1.8, palette.failed, failed=True
        ),
        "failed trace": NodeStyle(
            "failed trace", NodeKind.ROOT, "rectangle", 1.0, palette.failed_root, failed=True
        ),
        "span": NodeStyle("span", NodeKind.CALL, "ellipse", 1.0, palette.ok),
        "trace": NodeStyle("trace", NodeKind.ROOT, "rectangle", 0.9, palette.root),
        "event": NodeStyle("span event", NodeKind.DETAIL, "rectangle", 0.55, "#009e73"),
    }


def _role(noun: str) -> pl.Expr:
    return pl.when("failed").then(pl.lit(f"failed {noun}")).otherwise(pl.lit(noun))
