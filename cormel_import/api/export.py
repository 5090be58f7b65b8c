"""`export`: some trees or traces as GraphML or GEXF, laid out and coloured."""

from dataclasses import dataclass
from pathlib import Path

from cormel_import.api import signatures
from cormel_import.api.chosen_trees import pictured
from cormel_import.api.options import takes
from cormel_import.drawing.layout.forest import lay_out
from cormel_import.drawing.layout.tree_layouts import find_layout
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.outputs import output_file

# Spans have far more properties.
MOST_NODES, MOST_SPANS = 5_000_000, 1_000_000


@dataclass(frozen=True)
class Exported:
    out: str
    trees: int
    nodes: int
    edges: int
    # What `trees` counts: `tree` or `trace`.
    kind: str


@takes(signatures.Export)
def export(options: signatures.Export) -> Exported:
    """`tool` is `yed`, `gephi` (the default) or `nodexl`. `out` ends in .graphml or .gexf."""
    require("draw", "export", "lxml")
    from cormel_import.drawing.export.formats import drawn_trees, find_writer

    out, highlight = Path(options.out), options.highlight
    write = find_writer(out, options.tool)
    if highlight == "each":
        raise CormelError("--highlight each is for draw. An export highlights one tree.")
    find_layout(options.layout)
    with output_file(out, "export") as path:
        chosen = pictured(options, MOST_NODES, MOST_SPANS, for_export=True)
        with options.progress.stage("lay out"):
            forest = lay_out(chosen.trees, options.layout, with_names=True)
        with options.progress.stage("write"):
            tree = forest.find_tree(highlight) if highlight else None
            write(drawn_trees(chosen.exportable(), forest, tree), path)
    return Exported(str(out), chosen.count, len(forest.nodes), len(forest.edges), forest.noun)
