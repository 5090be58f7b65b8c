"""`draw`: a picture of some trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cormel_import.commands.chosen_trees import Source, count_nodes, count_trees, graph_of
from cormel_import.drawing.forest import lay_out
from cormel_import.drawing.layouts import find_layout
from cormel_import.drawing.palettes import find_palette
from cormel_import.drawing.picture import compose, page_unit
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.listing import PathLike, Paths
from cormel_import.files.outputs import output_file
from cormel_import.progress import Progress
from cormel_import.sources.cormel.choosing import Choice

MOST_NODES = 60_000


@dataclass(frozen=True)
class Drawing:
    out: str
    trees: int
    nodes: int
    pages: int


def draw(
    inputs: Paths = (),
    *,
    out: PathLike,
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
) -> Drawing:
    """`out` ends in .pdf, .svg or .png. `highlight` is one tree, or `each` for a page per tree."""
    require("draw", "draw", "lxml", "matplotlib", "pypdfium2", "reportlab")
    from cormel_import.drawing.pdf import write_pdf, write_png
    from cormel_import.drawing.svg import write_svg

    progress, ending, looks = (
        progress or Progress(),
        Path(out).suffix.lower(),
        find_palette(palette),
    )
    writers = {".pdf": write_pdf, ".svg": write_svg, ".png": write_png}
    if ending not in writers:
        raise CormelError(f"{out} must end in .pdf, .svg or .png.")
    if highlight == "each" and ending != ".pdf":
        raise CormelError(f"--highlight each makes a page per tree, so {out} must end in .pdf.")
    find_layout(layout)
    source = Source(
        inputs, db, uri, database, Choice(events, dcx_ids, sample, seed), with_ae, with_messages
    )
    with output_file(Path(out), "draw") as path:
        graph = graph_of(source, MOST_NODES, "to read in one picture", progress)
        with progress.stage("draw"):
            forest = lay_out(graph, layout)
            if highlight == "each":
                trees = forest.trees.sort("y", "x")["TreeKey"].unique(maintain_order=True).to_list()
            else:
                trees = [forest.find_tree(highlight)] if highlight else []
            picture = compose(forest, looks, page_unit(forest), trees)
            writers[ending](picture, path)
    return Drawing(str(out), count_trees(graph), count_nodes(graph), len(picture.pages))
