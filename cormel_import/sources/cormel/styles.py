"""How CorMel trees look in pictures and exports. The default tells failure by shape too."""

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.model import MESSAGES, A, E, H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITION, TREE_LIST
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import PALETTES, NodeKind, NodeStyle, Palette, StyledTraces

FAILED_T, FAILED_U, OK_T = f"failed {T}", f"failed {U}", f"OK {T}"

_NAMED_BY = {T: "Destination", H: "DuName"}
_EXPORTED_AS = {f"Rel_{name}": name for name in ("DcxId", "TreeId", "TreeKey")}
_EXPORTED_AS[TREE_LIST] = "edgeTreeList"
# Later than any hop's position.
_LAST = 1 << 40


def node_styles(palette: Palette) -> dict[str, NodeStyle]:
    failed, failed_root, ok, t, u, h = palette
    return {
        FAILED_T: NodeStyle(
            "failed transaction", NodeKind.CALL, "diamond", 1.8, failed, failed=True
        ),
        FAILED_U: NodeStyle(
            "root of a failed tree", NodeKind.ROOT, "rectangle", 1.0, failed_root, failed=True
        ),
        OK_T: NodeStyle("transaction, OK", NodeKind.CALL, "ellipse", 1.0, ok),
        T: NodeStyle("transaction", NodeKind.CALL, "ellipse", 1.0, t),
        U: NodeStyle("root (U)", NodeKind.ROOT, "rectangle", 0.9, u),
        H: NodeStyle("hop", NodeKind.HOP, "ellipse", 0.55, h),
        A: NodeStyle("A segment", NodeKind.DETAIL, "rectangle", 0.55, "#009e73"),
        E: NodeStyle("E segment", NodeKind.DETAIL, "diamond", 0.7, "#cc79a7"),
        "Error": NodeStyle("error", NodeKind.DETAIL, "diamond", 0.7, "#7a2e00"),
        "Warning": NodeStyle("warning", NodeKind.DETAIL, "rectangle", 0.55, "#e6c229"),
    }


def without_messages(graph: GraphPart) -> GraphPart:
    """Errors and Warnings have the last ids, so those of the rest still have no gaps."""
    return GraphPart(
        {label: rows for label, rows in graph.nodes.items() if label not in MESSAGES},
        {kind: rows for kind, rows in graph.relationships.items() if kind not in MESSAGES.values()},
    )


def styled_trees(graph: GraphPart, palette: Palette = PALETTES["default"]) -> StyledTraces:
    """The graph's ids must run from 0 without gaps."""
    graph = _with_errors_as_statuses(graph)
    nodes = pl.concat(_described(label, rows) for label, rows in graph.nodes.items()).sort(ID)
    aliases, status = ("DcxId", "TreeKey"), _text(graph.nodes[U], "TreeStatus")
    roots = graph.nodes[U].select(
        ID,
        KEY,
        *aliases,
        pl.col("TreeKey").alias(TRACE_KEY),
        status=status,
        failed=_is_failure(status),
    )
    return StyledTraces(nodes, _edges(graph), roots, node_styles(palette), aliases)


def export_graph(graph: GraphPart) -> GraphPart:
    """With the names that exports give to the properties of relationships, and their TREE."""
    relationships = {
        kind: rows.with_columns(
            pl.col("Rel_TreeKey").alias(TRACE_KEY), relType=pl.lit(kind)
        ).rename(_EXPORTED_AS, strict=False)
        for kind, rows in graph.relationships.items()
    }
    return GraphPart(graph.nodes, relationships)


def _with_errors_as_statuses(graph: GraphPart) -> GraphPart:
    """Where no event has judged a call or a tree, a ReplyErrorCode makes it a failure."""
    calls, roots = graph.nodes.get(T), graph.nodes[U]
    if calls is None or calls.schema.get("ReplyErrorCode") != pl.Int64:
        return graph
    erred = calls.filter(pl.col("ReplyErrorCode") != 0)[ID].implode()
    trees = graph.relationships["HAS_T"].filter(pl.col(END).is_in(erred))["Rel_TreeKey"].implode()

    def judged(rows: pl.DataFrame, status: str, has_error: pl.Expr) -> pl.DataFrame:
        own = _text(rows, status).fill_null(pl.when(has_error).then(pl.lit("error")))
        return rows.with_columns(own.alias(status))

    nodes = {
        T: judged(calls, "TransactionStatus", pl.col(ID).is_in(erred)),
        U: judged(roots, "TreeStatus", pl.col("TreeKey").is_in(trees)),
    }
    return GraphPart(graph.nodes | nodes, graph.relationships)


def _is_failure(status: pl.Expr) -> pl.Expr:
    return (status != "OK").fill_null(False)


def _text(rows: pl.DataFrame, name: str) -> pl.Expr:
    return (pl.col(name) if name in rows.columns else pl.lit(None)).cast(pl.String)


def _described(label: str, rows: pl.DataFrame) -> pl.DataFrame:
    role = pl.lit(label)
    if label == U:
        role = (
            pl.when(_is_failure(_text(rows, "TreeStatus"))).then(pl.lit(FAILED_U)).otherwise(role)
        )
    elif label == T:
        status = _text(rows, "TransactionStatus")
        role = pl.when(status == "OK").then(pl.lit(OK_T)).otherwise(role)
        role = pl.when(_is_failure(status)).then(pl.lit(FAILED_T)).otherwise(role)
    return rows.select(ID, role=role, name=_text(rows, _NAMED_BY.get(label, KEY)))


def _edges(graph: GraphPart) -> pl.DataFrame:
    """Below a node, hops come first, in their order, and calls last, in theirs."""
    frames = [pl.DataFrame(schema=dict.fromkeys((START, END, TRACE_KEY, "order"), pl.Int64))]
    for kind, rows in graph.relationships.items():
        order = pl.lit(_LAST + 1 if kind == "HAS_T" else _LAST)
        if POSITION in rows.columns:
            order = pl.col(POSITION).list.first()
        edges = rows.select(START, END, pl.col("Rel_TreeKey").alias(TRACE_KEY), order=order)
        frames.append(edges.cast(pl.Int64))
    return pl.concat(frames).sort(START, "order", END).drop("order")
