"""The report's drawings of trees: an example beside its healthy twin, and silhouettes."""

from collections import Counter
from dataclasses import replace

import polars as pl

from cormel_import.drawing.forest import lay_out
from cormel_import.drawing.layouts import APART, Shape, hierarchical
from cormel_import.drawing.palettes import EDGE, PALETTES
from cormel_import.drawing.picture import compose
from cormel_import.drawing.shapes import Layer, Lines, Marks, Picture
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.report.features import Feature
from cormel_import.sources.cormel.calls import DEPTH, FAILED, HOPS, PARENT, TREE, Traces
from cormel_import.sources.cormel.in_memory import one_tree
from cormel_import.sources.cormel.model import H, T

# A tree with more calls than this is drawn without its hops and its calls within a service.
MOST_CALLS = 30
_LOOKS = PALETTES["default"]
_UNIT, _SPOT = 12.0, "#ffe14d"


def example_trees(traces: Traces, feature: Feature) -> tuple[int, int]:
    """A typical failed tree with the feature, and the healthy tree that is most like it."""
    trees = traces.trees
    failed = trees.filter(pl.col(FAILED), pl.col(TREE).is_in(feature.trees))
    example = failed.sort(-pl.len().over("Silhouette").cast(pl.Int64), TREE)[TREE][0]
    calls: dict[int, Counter[tuple[object, ...]]] = {tree: Counter() for tree in trees[TREE]}
    for tree, *call in traces.calls.select(TREE, DEPTH, "Destination", "QueryType").iter_rows():
        calls[tree][tuple(call)] += 1
    with_it, scope = set(feature.trees), set(feature.scope.trees if feature.scope else calls)

    def distance(tree: int) -> tuple[bool, bool, int]:
        # A failure cuts a tree short, so calls that only the healthy tree has count for little.
        lacks, adds = calls[example] - calls[tree], calls[tree] - calls[example]
        other_request = any(depth == 1 for depth, *_ in lacks)
        return (
            tree in with_it,
            other_request,
            4 * lacks.total() + adds.total() + 8 * (tree not in scope),
        )

    return example, min(trees.filter(~pl.col(FAILED))[TREE], key=distance)


def tree_picture(graph: GraphPart, traces: Traces, tree: int, service: str | None) -> Picture:
    """With a spot behind each call to `service`."""
    calls = traces.calls.filter(pl.col(TREE) == tree)
    part = one_tree(
        graph if len(calls) <= MOST_CALLS else _between_services(graph, calls, tree), tree
    )
    forests = (lay_out(part, layout, with_names=True) for layout in ("hierarchical", "circular"))
    forest = min(forests, key=lambda f: max(f.trees["width"].sum(), 50))
    forest = replace(forest, trees=forest.trees.with_columns(pl.col("width") + 5))
    picture = compose(forest, _LOOKS, _UNIT, captions=False)
    spots = forest.nodes.filter(pl.col("role").str.ends_with(T), pl.col("name") == pl.lit(service))
    marks = Marks(spots.select(pl.col("x", "y") * _UNIT).rows(), "ellipse", 2.1 * _UNIT, _SPOT)
    return replace(picture, under=[*picture.under[:-2], marks, *picture.under[-2:]])


def _between_services(graph: GraphPart, calls: pl.DataFrame, tree: int) -> GraphPart:
    """The tree without its hops, and without calls that stay in a service and have no status."""
    stands_for: dict[int, int] = {}
    edges = []
    has_status = pl.col("^TransactionStatus$").is_not_null()
    kept = pl.any_horizontal(
        pl.col("Initiator").ne_missing(pl.col("Destination")), pl.col(DEPTH) == 1, has_status
    )
    for node, parent, is_kept in calls.select(ID, PARENT, kept).iter_rows():
        parent = stands_for.get(parent, parent)
        stands_for[node] = node if is_kept else parent
        edges += [(parent, node, tree)] * is_kept
    return GraphPart(
        graph.nodes, {"HAS_T": pl.DataFrame(edges, [START, END, "Rel_TreeKey"], orient="row")}
    )


def silhouettes(traces: Traces) -> list[tuple[dict[str, int | str], Picture]]:
    """Each with its numbers of trees and failures; those with most failures come first."""
    counts = traces.trees.group_by("Silhouette").agg(
        pl.col(TREE).min(), trees=pl.len(), failed=pl.col(FAILED).sum()
    )
    calls = traces.calls.join(counts, on=TREE, how="semi", maintain_order="left")
    by_tree = calls.select(TREE, ID, PARENT, HOPS).rows_by_key(TREE)
    ordered = counts.sort("failed", "trees", "Silhouette", descending=[True, True, False])
    return [(row, _silhouette(by_tree.get(row.pop(TREE), []))) for row in ordered.to_dicts()]


def _silhouette(calls: list[tuple[int, int, int]]) -> Picture:
    shape, position = [(-1, False)], dict[int, int]()
    for node, parent, hops in calls:
        position[node] = len(shape)
        shape += [(position.get(parent, 0), False), *[(len(shape), True)] * hops]
    return _sketch(tuple(shape))


def _sketch(shape: Shape) -> Picture:
    points = hierarchical(shape, APART) * (1, 0.7)
    points -= points.min(axis=0) - 1
    width, height = points.max(axis=0) + 1
    unit = min(7, 300 / width, 130 / height)
    places = [(x, y) for x, y in (points * unit).tolist()]
    edges = [
        [places[parent], place] for (parent, _), place in zip(shape[1:], places[1:], strict=True)
    ]
    layer: Layer = [Lines(edges, EDGE, min(0.6, unit / 6))]
    for label, small in ((H, True), (T, False)):
        centres = [
            place for (_, is_small), place in zip(shape, places, strict=True) if is_small == small
        ]
        layer.append(
            Marks(centres, "ellipse", _LOOKS[label].size * unit, "#b4bcc6" if small else "#4a5563")
        )
    return Picture(max(width * unit, 1), max(height * unit, 1), layer, [[]], [])
