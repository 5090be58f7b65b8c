"""`export`: some trees as GraphML or GEXF, laid out and coloured."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cormel_import.commands.chosen_trees import Source, count_nodes, count_trees, graph_of
from cormel_import.drawing.forest import lay_out
from cormel_import.drawing.layouts import find_layout
from cormel_import.drawing.palettes import find_palette
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.listing import PathLike, Paths
from cormel_import.files.outputs import output_file
from cormel_import.progress import Progress
from cormel_import.sources.cormel.choosing import Choice

MOST_NODES = 5_000_000


@dataclass(frozen=True)
class Exported:
    out: str
    trees: int
    nodes: int
    edges: int


def export(
    inputs: Paths = (),
    *,
    out: PathLike,
    tool: str | None = None,
    db: PathLike | None = None,
    uri: str | None = None,
    database: str | None = None,
    events: Paths = (),
    dcx_ids: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
    layout: str = "hierarchical",
    palette: str = "default",
    highlight: str | None = None,
    with_ae: bool = False,
    with_messages: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """`tool` is `yed`, `gephi` (the default) or `nodexl`. `out` ends in .graphml or .gexf."""
    require("draw", "export", "lxml")
    from cormel_import.drawing.exporting import drawn_trees, find_writer

    progress, write, looks = (
        progress or Progress(),
        find_writer(Path(out), tool),
        find_palette(palette),
    )
    if highlight == "each":
        raise CormelError("--highlight each is for draw. An export highlights one tree.")
    find_layout(layout)
    source = Source(
        inputs, db, uri, database, Choice(events, dcx_ids, sample, seed), with_ae, with_messages
    )
    with output_file(Path(out), "export") as path:
        graph = graph_of(source, MOST_NODES, "for yEd or Gephi", progress)
        with progress.stage("lay out"):
            forest = lay_out(graph, layout, with_names=True)
        with progress.stage("write"):
            tree = forest.find_tree(highlight) if highlight else None
            write(drawn_trees(graph, forest, looks, tree), path)
    return Exported(str(out), count_trees(graph), count_nodes(graph), len(forest.edges))
