"""The commands that show trees: pictures, exports and the report."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.terminal import run

commands = typer.Typer()

Inputs = Annotated[
    list[Path] | None,
    Argument(metavar="INPUT", help="Files of trees or events, or folders of them."),
]
Db = Annotated[
    Path | None, Option("--db", metavar="DIR", help="Take the trees from this database.")
]
Layout = Annotated[
    str,
    Option("--layout", metavar="NAME", help="hierarchical, series-parallel, circular or balloon."),
]
Palette = Annotated[str, Option("--palette", metavar="NAME", help="default or classic.")]
Highlight = Annotated[
    str | None,
    Option(
        "--highlight",
        metavar="TREE",
        help="DcxId_TreeId, a DcxId or a TreeKey; or, in a PDF, each.",
    ),
]
WithAe = Annotated[bool, Option("--with-ae", help="Include A and E nodes.")]
WithMessages = Annotated[bool, Option("--with-messages", help="Include Error and Warning nodes.")]


@commands.command()
def draw(
    out: Annotated[Path, Option("--out", metavar="FILE", help="A .pdf, .svg or .png file.")],
    inputs: Inputs = None,
    db: Db = None,
    uri: o.Uri = None,
    database: o.Database = None,
    events: o.Events = None,
    dcx_ids: o.DcxIds = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
    layout: Layout = "hierarchical",
    palette: Palette = "default",
    highlight: Highlight = None,
    with_ae: WithAe = False,
    with_messages: WithMessages = False,
    as_json: o.Json = False,
) -> None:
    """Draw trees, as PDF, SVG or PNG.

    Example: cormel-import draw incident/ --sample 20 --highlight each --out trees.pdf
    """
    run(cormel_import.draw, locals(), summaries.drawn)


@commands.command()
def export(
    out: o.ExportFile,
    inputs: Inputs = None,
    tool: o.Tool = "gephi",
    db: Db = None,
    uri: o.Uri = None,
    database: o.Database = None,
    events: o.Events = None,
    dcx_ids: o.DcxIds = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
    layout: Layout = "hierarchical",
    palette: Palette = "default",
    highlight: Highlight = None,
    with_ae: WithAe = False,
    with_messages: WithMessages = False,
    as_json: o.Json = False,
) -> None:
    """Export trees, laid out and coloured, for yEd or Gephi.

    Example: cormel-import export incident/ --for yed --out named.graphml
    """
    run(cormel_import.export, locals(), summaries.exported)


@commands.command()
def report(
    inputs: o.Inputs,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The page.")] = Path("report.html"),
    events: o.Events = None,
    centrality: Annotated[
        Path | None,
        Option("--centrality", metavar="FILE", help="Write each transaction's scores, as CSV."),
    ] = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    as_json: o.Json = False,
) -> None:
    """Find what the failed trees have in common, and write it as one page.

    Example: cormel-import report incident/ --events extract.json --out report.html
    """
    run(cormel_import.incident_report, locals(), summaries.reported)
