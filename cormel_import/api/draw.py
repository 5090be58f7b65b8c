"""`draw`: a picture of some trees or traces."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from cormel_import.api import signatures
from cormel_import.api.chosen_trees import Pictured, pictured
from cormel_import.api.criteria import finding_of, is_for_examples
from cormel_import.api.options import takes
from cormel_import.drawing.layout.forest import lay_out
from cormel_import.drawing.layout.highlights import mark
from cormel_import.drawing.layout.tree_layouts import WATERFALL, find_layout
from cormel_import.drawing.layout.waterfall import shortened, waterfall
from cormel_import.drawing.render.shapes import Picture
from cormel_import.drawing.render.tree_picture import compose, page_unit
from cormel_import.drawing.render.waterfall_picture import waterfall_picture
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.outputs import output_file
from cormel_import.graph.schema import KEY
from cormel_import.report.redaction import Redactor
from cormel_import.tracing.calls import ERROR_TEXT, OPERATION, TRACE_KEY
from cormel_import.tracing.styles import find_palette

MOST_NODES = 60_000
# A waterfall has a row for each call: on pages, or on one sheet.
MOST_PAGED_NODES, MOST_UNPAGED_NODES = 10_000, 1_500


@dataclass(frozen=True)
class Drawing:
    out: str
    trees: int
    nodes: int
    pages: int
    # What `trees` counts: `tree` or `trace`.
    kind: str
    damaged: list[dict[str, str]]


@takes(signatures.Draw)
def draw(options: signatures.Draw) -> Drawing:
    """`out` ends in .pdf, .svg or .png. `highlight` is one tree, or `each` for a page per tree."""
    require("draw", "draw", "lxml", "matplotlib", "pypdfium2", "reportlab")
    from cormel_import.drawing.render.pdf import write_pdf, write_png
    from cormel_import.drawing.render.svg import write_svg

    out, highlight = Path(options.out), options.highlight
    ending = out.suffix.lower()
    writers = {".pdf": write_pdf, ".svg": write_svg, ".png": write_png}
    if ending not in writers:
        raise CormelError(f"{out} must end in .pdf, .svg or .png.")
    if highlight == "each" and ending != ".pdf":
        raise CormelError(f"--highlight each makes a page per tree, so {out} must end in .pdf.")
    is_waterfall = options.layout == WATERFALL
    if is_waterfall and highlight:
        raise CormelError("--highlight does not go with a waterfall, where no trees overlap.")
    if is_waterfall and (options.with_ae or options.with_messages):
        raise CormelError("A waterfall has only calls, so leave out --with-ae and --with-messages.")
    if not is_waterfall:
        find_layout(options.layout)
    with output_file(out, "draw") as path:
        most = MOST_NODES
        if is_waterfall:
            most = MOST_PAGED_NODES if ending == ".pdf" else MOST_UNPAGED_NODES
        chosen = pictured(options, most, most, for_export=False)
        with options.progress.stage("draw"):
            if is_waterfall:
                picture = _waterfalls(chosen, options, paged=ending == ".pdf")
            else:
                picture = _forest(chosen, options)
            writers[ending](picture, path)
    for file in chosen.damaged:
        options.progress.notice(f"Left out: {file['name']} {file['cause']}.")
    trees = chosen.trees
    return Drawing(
        str(out), chosen.count, len(trees.nodes), len(picture.pages), trees.noun, chosen.damaged
    )


def _forest(chosen: Pictured, options: signatures.Draw) -> Picture:
    forest = lay_out(chosen.trees, options.layout)
    if options.highlight == "each":
        trees = forest.roots.sort("y", "x")[TRACE_KEY].unique(maintain_order=True).to_list()
    else:
        trees = [forest.find_tree(options.highlight)] if options.highlight else []
    return compose(forest, page_unit(forest), trees)


def _waterfalls(chosen: Pictured, options: signatures.Draw, paged: bool) -> Picture:
    """Two trees stand side by side, unless both are a finding's. Failed ones come first."""
    finding = finding_of(options)
    traces = chosen.traces(finding.condition.peers if finding else None)
    roots = chosen.trees.roots.sort(~pl.col("failed"), TRACE_KEY).unique(
        TRACE_KEY, keep="first", maintain_order=True
    )
    titles = {
        tree: f"{status or 'no status'}: {shortened(key)}"
        for tree, key, status in roots.select(TRACE_KEY, KEY, "status").iter_rows()
    }
    groups = [list(titles)] if len(titles) == 2 and not finding else [[tree] for tree in titles]
    if finding and is_for_examples(options):
        tree_of = dict(roots.select(KEY, TRACE_KEY).rows())
        sides = zip(finding.examples, ("failed", "healthy"), strict=False)
        titles = {
            tree_of[key]: f"{side}: {shortened(key)}" for key, side in sides if key in tree_of
        }
        groups = [list(titles)]
    texts = Redactor(traces, chosen.attribute_tables).redact_table(
        traces.calls.select(OPERATION, ERROR_TEXT)
    )
    redacted = replace(traces, calls=traces.calls.with_columns(texts))
    falls = []
    for trees in groups:
        fall = waterfall(redacted, trees)
        if finding:
            mark(fall, traces, finding.condition)
        falls.append((fall, [titles[tree] for tree in trees]))
    return waterfall_picture(falls, find_palette(options.palette), paged)
