"""`draw`: a picture of some trees."""

from dataclasses import dataclass
from pathlib import Path

from cormel_import.commands import signatures
from cormel_import.commands.chosen_trees import count_nodes, count_trees, graph_of
from cormel_import.commands.options import takes
from cormel_import.drawing.forest import lay_out
from cormel_import.drawing.layouts import find_layout
from cormel_import.drawing.picture import compose, page_unit
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.outputs import output_file
from cormel_import.graph.calls import TREE
from cormel_import.sources.cormel.looks import drawable, find_palette

MOST_NODES = 60_000


@dataclass(frozen=True)
class Drawing:
    out: str
    trees: int
    nodes: int
    pages: int


@takes(signatures.Draw)
def draw(options: signatures.Draw) -> Drawing:
    """`out` ends in .pdf, .svg or .png. `highlight` is one tree, or `each` for a page per tree."""
    require("draw", "draw", "lxml", "matplotlib", "pypdfium2", "reportlab")
    from cormel_import.drawing.pdf import write_pdf, write_png
    from cormel_import.drawing.svg import write_svg

    out, highlight = Path(options.out), options.highlight
    ending = out.suffix.lower()
    writers = {".pdf": write_pdf, ".svg": write_svg, ".png": write_png}
    if ending not in writers:
        raise CormelError(f"{out} must end in .pdf, .svg or .png.")
    if highlight == "each" and ending != ".pdf":
        raise CormelError(f"--highlight each makes a page per tree, so {out} must end in .pdf.")
    palette = find_palette(options.palette)
    find_layout(options.layout)
    with output_file(out, "draw") as path:
        graph = graph_of(options, MOST_NODES, "to read in one picture")
        with options.progress.stage("draw"):
            forest = lay_out(drawable(graph, palette), options.layout)
            if highlight == "each":
                trees = forest.roots.sort("y", "x")[TREE].unique(maintain_order=True).to_list()
            else:
                trees = [forest.find_tree(highlight)] if highlight else []
            picture = compose(forest, page_unit(forest), trees)
            writers[ending](picture, path)
    return Drawing(str(out), count_trees(graph), count_nodes(graph), len(picture.pages))
