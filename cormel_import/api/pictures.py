"""Implement `draw` and `export`, which lay out some traces for a picture or for a graph editor."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cormel_import.api.command import command
from cormel_import.api.inputs import (
    check_finding_suits,
    open_store,
    parse_selection,
    read_saved_finding,
)
from cormel_import.drawing.layout.forest import Forest, lay_out
from cormel_import.drawing.layout.highlights import highlight_finding
from cormel_import.drawing.layout.waterfall import build_waterfall, shorten_for_display
from cormel_import.drawing.render.shapes import Picture
from cormel_import.drawing.render.tree_picture import draw_forest
from cormel_import.drawing.render.waterfall_picture import draw_waterfalls
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.outputs import output_file
from cormel_import.graph.schema import KEY
from cormel_import.options.traces import Draw, Export, PictureOptions
from cormel_import.report.html.embedded_findings import SavedFinding
from cormel_import.report.redaction import Redactor
from cormel_import.results.diagnostics import DamagedFile, diagnostics
from cormel_import.results.traces import DrawResult, ExportResult
from cormel_import.tracing.calls import ERROR_TEXT, MESSAGE_TEXT, OPERATION, TRACE_KEY
from cormel_import.tracing.selection import select_traces
from cormel_import.tracing.store import Detail, Terms, TraceBatch
from cormel_import.tracing.styles import PALETTES, StyledTraces

MAX_NODES = 60_000
# A waterfall has a row for each call, on the pages of a PDF or else on one long sheet.
MAX_PAGED_WATERFALL_NODES = 10_000
MAX_WATERFALL_NODES = 1_500
# An estimate may be off by this factor, so only a count can refuse a selection near the limit.
_ESTIMATE_TOLERANCE = 1.5
# A suggested sample fills this share of the limit, since traces differ in size.
_SUGGESTED_SHARE = 0.6


class _Selected(NamedTuple):
    batch: TraceBatch
    styled: StyledTraces
    trace_count: int
    finding: SavedFinding | None
    damaged: list[DamagedFile]


@command
def draw(options: Draw) -> DrawResult:
    """Draw the selected traces or trees as PDF, SVG or PNG, by the extension of `out`."""
    require_extra("draw", "draw", "lxml", "matplotlib", "pypdfium2", "reportlab")
    from cormel_import.drawing.render.pdf import write_pdf, write_png
    from cormel_import.drawing.render.svg import write_svg

    out = Path(options.out)
    write = {".pdf": write_pdf, ".svg": write_svg, ".png": write_png}.get(out.suffix.lower())
    if write is None:
        raise CormelError(f"{out} must end in .pdf, .svg or .png.")
    has_pages = write is write_pdf
    if options.highlight == "each" and not has_pages:
        raise CormelError(f"--highlight each makes a page per tree, so {out} must end in .pdf.")
    with output_file(out, "draw") as draft:
        if options.layout == "waterfall":
            # A finding alone is drawn as its page shows it, with one failed and one healthy trace.
            only_examples = bool(options.finding) and not options.narrows_further
            max_nodes = MAX_PAGED_WATERFALL_NODES if has_pages else MAX_WATERFALL_NODES
            selected = _read_selection(options, max_nodes, True, only_examples)
            with options.progress.stage("draw"):
                picture = _waterfalls(selected, options, only_examples, has_pages)
                write(picture, draft)
        else:
            selected = _read_selection(options, MAX_NODES, with_attributes=False)
            with options.progress.stage("draw"):
                forest = lay_out(selected.styled, options.layout)
                picture = draw_forest(forest, _highlights(forest, options.highlight))
                write(picture, draft)
    return DrawResult(
        kind=selected.styled.noun,
        out=str(out),
        trees=selected.trace_count,
        nodes=len(selected.styled.nodes),
        pages=len(picture.pages),
        **diagnostics(options.progress, selected.damaged),
    )


@command
def export(options: Export) -> ExportResult:
    """Write the selected traces or trees, laid out and coloured, as GraphML or GEXF."""
    require_extra("draw", "export", "lxml")
    from cormel_import.drawing.export.formats import find_writer
    from cormel_import.drawing.export.traces import style_traces

    out = Path(options.out)
    write = find_writer(out, options.tool)
    with output_file(out, "export") as draft:
        selected = _read_selection(options, max_nodes=None, with_attributes=True)
        with options.progress.stage("lay out"):
            forest = lay_out(selected.styled, options.layout, with_names=True)
        with options.progress.stage("write"):
            highlight = forest.find_trace(options.highlight) if options.highlight else None
            write(style_traces(selected.batch.export_graph(), forest, highlight), draft)
    return ExportResult(
        kind=selected.styled.noun,
        out=str(out),
        trees=selected.trace_count,
        nodes=len(forest.nodes),
        edges=len(forest.edges),
        **diagnostics(options.progress, selected.damaged),
    )


def _read_selection(
    options: PictureOptions,
    max_nodes: int | None,
    with_attributes: bool,
    only_examples: bool = False,
) -> _Selected:
    """Read the selected traces, unless they are too many. A limit of None is that of an export."""
    finding = read_saved_finding(options)
    selection = parse_selection(options, finding, only_examples)
    detail = Detail(with_attributes, options.with_messages, options.with_ae)
    is_waterfall = isinstance(options, Draw) and options.layout == "waterfall"
    if is_waterfall and finding:
        condition = finding.condition
        if condition.with_message or condition.without_message:
            # The waterfall quotes the span event or the log line that the finding is about.
            detail = replace(detail, messages=True, logs=True)
    with open_store(options) as store:
        check_finding_suits(finding, store.terms, options)
        selected = select_traces(store, selection)
        estimate = selected.estimate_nodes(detail)
        _check_size(selected.count(), estimate, max_nodes, store.terms, _ESTIMATE_TOLERANCE)
        batch = selected.read(detail)
        styled = batch.styled(PALETTES[options.palette])
        count = styled.roots[TRACE_KEY].n_unique()
        _check_size(count, len(styled.nodes), max_nodes, store.terms)
        return _Selected(batch, styled, count, finding, store.diagnostics().damaged)


def _check_size(
    traces: int, nodes: float, max_nodes: int | None, terms: Terms, tolerance: float = 1
) -> None:
    """Refuse too many nodes, and suggest a sample that would be small enough."""
    purpose = "to read in one picture" if max_nodes else "for yEd or Gephi"
    limit = max_nodes or terms.max_export_nodes
    if nodes <= limit * tolerance:
        return
    if traces == 1:
        advice = " A PDF or another layout takes more." if limit == MAX_WATERFALL_NODES else ""
        raise CormelError(
            f"A {terms.noun} with about {nodes:,.0f} nodes is too large {purpose}: the limit is "
            f"{limit:,} nodes.{advice}"
        )
    sample = max(1, int(traces * limit / nodes * _SUGGESTED_SHARE))
    # Round down to one significant digit.
    sample -= sample % 10 ** (len(str(sample)) - 1)
    raise CormelError(
        f"{traces:,} {terms.noun}s with about {nodes:,.0f} nodes are too many {purpose}: the "
        f"limit is {limit:,} nodes. Pass --sample {sample}, or select with {terms.selection_hint}."
    )


def _highlights(forest: Forest, highlight: str | None) -> list[int]:
    """Return the keys of the traces that each get a page on which they are highlighted."""
    if highlight == "each":
        return forest.roots.sort("y", "x")[TRACE_KEY].unique(maintain_order=True).to_list()
    return [forest.find_trace(highlight)] if highlight else []


def _waterfalls(selected: _Selected, options: Draw, only_examples: bool, paged: bool) -> Picture:
    """Draw a waterfall for each trace, failed ones first. A pair is drawn side by side."""
    finding = selected.finding
    roots = selected.styled.roots.sort(~pl.col("failed"), TRACE_KEY)
    roots = roots.unique(TRACE_KEY, keep="first", maintain_order=True)
    if finding and only_examples:
        key_by_name = dict(roots.select(KEY, TRACE_KEY).rows())
        titles = {
            key_by_name[name]: f"{side}: {shorten_for_display(name)}"
            for name, side in zip(finding.examples, finding.sides, strict=False)
            if name in key_by_name
        }
    else:
        titles = {
            key: f"{status or 'no status'}: {shorten_for_display(name)}"
            for key, name, status in roots.select(TRACE_KEY, KEY, "status").iter_rows()
        }
    # Two traces that both have a finding are no contrast, so they are not paired.
    is_pair = only_examples or (len(titles) == 2 and not finding)
    groups = [list(titles)] if is_pair else [[key] for key in titles]

    table = selected.batch.call_table(finding.condition.peers if finding else None)
    redactor = Redactor(table, selected.batch.attribute_tables())
    shown_texts = redactor.redact_table(table.calls.select(OPERATION, ERROR_TEXT))
    redacted = replace(table, calls=table.calls.with_columns(shown_texts))
    shown_messages = redactor.redact_table(table.messages.select(MESSAGE_TEXT))
    table = replace(table, messages=table.messages.with_columns(shown_messages))
    charts = []
    for keys in groups:
        chart = build_waterfall(redacted, keys)
        if finding:
            highlight_finding(chart, table, finding.condition)
        charts.append((chart, [titles[key] for key in keys]))
    return draw_waterfalls(charts, PALETTES[options.palette], paged)
