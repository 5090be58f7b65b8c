"""The whole graph of a few trees, as one table per label and type."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.graph.tables import END, ID, START, GraphPart, combine
from cormel_import.progress import Progress
from cormel_import.sources.cormel.build import build_graph
from cormel_import.sources.cormel.inputs import Inputs
from cormel_import.sources.cormel.model import SEGMENTS, U


def whole_graph(inputs: Inputs, labels: tuple[str, ...]) -> GraphPart:
    with TemporaryDirectory(prefix="cormel-import-") as scratch:
        built = build_graph(
            inputs, labels, Workers(Progress()), Path(scratch), lambda _, part: part
        )
    return combine(built.parts)


def one_tree(graph: GraphPart, tree_key: int) -> GraphPart:
    """A tree's segments, numbered from 0 again."""
    kinds = {segment.relationship for segment in SEGMENTS.values()}
    edges = {
        k: f.filter(Rel_TreeKey=tree_key) for k, f in graph.relationships.items() if k in kinds
    }
    ids = pl.concat(
        [graph.nodes[U].filter(TreeKey=tree_key)[ID], *(f[END] for f in edges.values())]
    )
    ids = ids.unique().sort()
    nodes = {label: f.filter(pl.col(ID).is_in(ids.implode())) for label, f in graph.nodes.items()}
    return GraphPart(
        {label: f.with_columns(_renumbered(ids, ID)) for label, f in nodes.items() if len(f)},
        {kind: f.with_columns(_renumbered(ids, START, END)) for kind, f in edges.items() if len(f)},
    )


def _renumbered(ids: pl.Series, *names: str) -> pl.Expr:
    return pl.col(names).replace_strict(ids, pl.int_range(len(ids), eager=True))
