"""Choose the styles of CorMel's nodes in pictures, and the property names in exports.

Each node has a *role*, which selects its style. The role is the node's label, unless a status marks
the node as failed or OK. A failed transaction differs in shape as well as in colour.
"""

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.model import MESSAGE_RELATIONSHIPS, A, E, H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITIONS, TREE_LIST
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import PALETTES, NodeKind, NodeStyle, Palette, StyledTraces

FAILED_T = f"failed {T}"
FAILED_U = f"failed {U}"
OK_T = f"OK {T}"

# The property that a node's caption shows. Other labels show their key.
_CAPTION_PROPERTY = {T: "Destination", H: "DuName"}
_EXPORT_NAMES = {
    "Rel_DcxId": "DcxId",
    "Rel_TreeId": "TreeId",
    "Rel_TreeKey": "TreeKey",
    TREE_LIST: "edgeTreeList",
}
# A node's children are sorted by these. Both come after any hop's position.
_DETAIL_ORDER = 1 << 40
_CALL_ORDER = _DETAIL_ORDER + 1


def node_styles(palette: Palette) -> dict[str, NodeStyle]:
    """Return the style of each role."""
    failed_colour, failed_root_colour, ok_colour, call_colour, root_colour, hop_colour = palette
    return {
        FAILED_T: NodeStyle(
            "failed transaction", NodeKind.CALL, "diamond", 1.8, failed_colour, failed=True
        ),
        FAILED_U: NodeStyle(
            "root of a failed tree",
            NodeKind.ROOT,
            "rectangle",
            1.0,
            failed_root_colour,
            failed=True,
        ),
        OK_T: NodeStyle("transaction, OK", NodeKind.CALL, "ellipse", 1.0, ok_colour),
        T: NodeStyle("transaction", NodeKind.CALL, "ellipse", 1.0, call_colour),
        U: NodeStyle("root (U)", NodeKind.ROOT, "rectangle", 0.9, root_colour),
        H: NodeStyle("hop", NodeKind.HOP, "ellipse", 0.55, hop_colour),
        A: NodeStyle("A segment", NodeKind.DETAIL, "rectangle", 0.55, "#009e73"),
        E: NodeStyle("E segment", NodeKind.DETAIL, "diamond", 0.7, "#cc79a7"),
        "Error": NodeStyle("error", NodeKind.DETAIL, "diamond", 0.7, "#7a2e00"),
        "Warning": NodeStyle("warning", NodeKind.DETAIL, "rectangle", 0.55, "#e6c229"),
    }


def without_messages(graph: GraphPart) -> GraphPart:
    """Drop the Error and Warning nodes. They have the last ids, so the rest still have no gaps."""
    message_types = MESSAGE_RELATIONSHIPS.values()
    return GraphPart(
        {label: rows for label, rows in graph.nodes.items() if label not in MESSAGE_RELATIONSHIPS},
        {name: rows for name, rows in graph.relationships.items() if name not in message_types},
    )


def styled_trees(graph: GraphPart, palette: Palette = PALETTES["default"]) -> StyledTraces:
    """Return the nodes and edges to draw. The graph's ids must run from 0 without gaps."""
    graph = _mark_error_codes_as_failures(graph)
    nodes = pl.concat(_roles_and_captions(label, rows) for label, rows in graph.nodes.items())
    aliases = ("DcxId", "TreeKey")
    status = _text_or_null(graph.nodes[U], "TreeStatus")
    roots = graph.nodes[U].select(
        ID,
        KEY,
        *aliases,
        pl.col("TreeKey").alias(TRACE_KEY),
        status=status,
        failed=_is_failure(status),
    )
    return StyledTraces(nodes.sort(ID), _ordered_edges(graph), roots, node_styles(palette), aliases)


def export_graph(graph: GraphPart) -> GraphPart:
    """Give relationships the property names that exports use, a `relType` and a TRACE_KEY."""
    relationships = {}
    for type_name, rows in graph.relationships.items():
        rows = rows.with_columns(pl.col("Rel_TreeKey").alias(TRACE_KEY), relType=pl.lit(type_name))
        relationships[type_name] = rows.rename(_EXPORT_NAMES, strict=False)
    return GraphPart(graph.nodes, relationships)


def _mark_error_codes_as_failures(graph: GraphPart) -> GraphPart:
    """Give the status `error` to each call with a ReplyErrorCode and to its tree, if unlabelled."""
    calls = graph.nodes.get(T)
    if calls is None or calls.schema.get("ReplyErrorCode") != pl.Int64:
        return graph
    call_ids = calls.filter(pl.col("ReplyErrorCode") != 0)[ID].implode()
    links_to_errors = graph.relationships["HAS_T"].filter(pl.col(END).is_in(call_ids))
    tree_keys = links_to_errors["Rel_TreeKey"].implode()
    nodes = {
        T: _fill_status(calls, "TransactionStatus", pl.col(ID).is_in(call_ids)),
        U: _fill_status(graph.nodes[U], "TreeStatus", pl.col("TreeKey").is_in(tree_keys)),
    }
    return GraphPart(graph.nodes | nodes, graph.relationships)


def _fill_status(nodes: pl.DataFrame, column: str, has_error: pl.Expr) -> pl.DataFrame:
    status = _text_or_null(nodes, column).fill_null(pl.when(has_error).then(pl.lit("error")))
    return nodes.with_columns(status.alias(column))


def _is_failure(status: pl.Expr) -> pl.Expr:
    return (status != "OK").fill_null(False)


def _text_or_null(nodes: pl.DataFrame, column: str) -> pl.Expr:
    return (pl.col(column) if column in nodes.columns else pl.lit(None)).cast(pl.String)


def _roles_and_captions(label: str, nodes: pl.DataFrame) -> pl.DataFrame:
    role = pl.lit(label)
    if label == U:
        status = _text_or_null(nodes, "TreeStatus")
        role = pl.when(_is_failure(status)).then(pl.lit(FAILED_U)).otherwise(role)
    elif label == T:
        status = _text_or_null(nodes, "TransactionStatus")
        role = pl.when(status == "OK").then(pl.lit(OK_T)).otherwise(role)
        role = pl.when(_is_failure(status)).then(pl.lit(FAILED_T)).otherwise(role)
    return nodes.select(ID, role=role, name=_text_or_null(nodes, _CAPTION_PROPERTY.get(label, KEY)))


def _ordered_edges(graph: GraphPart) -> pl.DataFrame:
    """Return all edges by parent: first its hops in their order, then details, and then calls."""
    frames = [pl.DataFrame(schema=dict.fromkeys((START, END, TRACE_KEY, "order"), pl.Int64))]
    for type_name, rows in graph.relationships.items():
        if POSITIONS in rows.columns:
            order = pl.col(POSITIONS).list.first()
        else:
            order = pl.lit(_CALL_ORDER if type_name == "HAS_T" else _DETAIL_ORDER)
        edges = rows.select(START, END, pl.col("Rel_TreeKey").alias(TRACE_KEY), order=order)
        frames.append(edges.cast(pl.Int64))
    return pl.concat(frames).sort(START, "order", END).drop("order")
