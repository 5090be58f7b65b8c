"""Fill the report's template.

Every value is escaped, except the sketches of trace shapes, which are SVG that lxml wrote.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cormel_import.drawing.layout.highlights import highlight_finding
from cormel_import.drawing.layout.waterfall import (
    Waterfall,
    build_waterfall,
    shorten_for_display,
)
from cormel_import.drawing.render.axes import round_ticks
from cormel_import.drawing.render.shapes import Picture
from cormel_import.drawing.render.svg import to_svg
from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import format_duration, format_time_range
from cormel_import.report.analysis import Analysis
from cormel_import.report.examples import choose_examples
from cormel_import.report.features.model import format_percent
from cormel_import.report.html.charts import Chart, TimelineSeries, timeline_chart, timing_chart
from cormel_import.report.html.embedded_findings import META_NAME, SavedFinding, encode_findings
from cormel_import.report.html.finding_rows import FindingPlace, locate_finding
from cormel_import.report.html.folding import FoldedTable, fold_table, fold_waterfall
from cormel_import.report.html.service_map import FAILURE_COLOURS, build_service_map
from cormel_import.report.html.shape_sketches import sketch_silhouettes
from cormel_import.report.html.shell_paths import is_shortened, shell_path, shell_paths
from cormel_import.report.html.sides import CHANGE_SIDES, FAILURE_SIDES, ONSET_SIDES, Sides
from cormel_import.report.statistics.latency import error_origins, inner_call_rows
from cormel_import.results.events import EventTableRow
from cormel_import.results.report import ReportResult
from cormel_import.tracing.calls import DEPTH, FAILED, TRACE_KEY, TRACE_NAME, CallTable
from cormel_import.tracing.summaries import REQUEST_KIND, time_range

_WATERFALL_TICKS = 3
# A finding's Cypher gets a LIMIT that gives Neo4j Browser about this many nodes to draw.
_BROWSER_NODES = 80
_MAX_BROWSER_TRACES = 5
_MAX_NAMED_INPUTS = 3


@dataclass(frozen=True)
class PageContext:
    """Holds what the page says about where it comes from."""

    # The files that were read. There are none in a report on a database.
    inputs: Sequence[Path]
    events: Sequence[Path]
    database_folder: Path | None
    # The further arguments that a command needs to read the same input again.
    options: Sequence[str]
    # The arguments with which `draw` keeps to the traces that the report is about.
    narrowing_options: Sequence[str]
    # The files that events were read from, also those that lay in an input folder.
    event_files: Sequence[Path]
    page: Path
    # The tables that count the events, by title.
    event_tables: dict[str, list[EventTableRow]]
    # A sentence on what the source has skipped.
    footnote: str

    @property
    def input_paths(self) -> Sequence[Path]:
        """Return the input files, or the database folder."""
        return [self.database_folder] if self.database_folder else self.inputs


@dataclass(frozen=True)
class _Illustration:
    """Holds what the page shows of one finding, besides its sentences."""

    saved: SavedFinding
    sides: Sides
    place: FindingPlace
    waterfall: Waterfall
    timing_chart: Chart | None
    cypher_limit: int


def render_page(result: ReportResult, analysis: Analysis, context: PageContext) -> str:
    """Return the report as one HTML page that needs no other file."""
    table = analysis.traces
    summaries = analysis.counts.summaries
    illustrations = [_illustrate(analysis, position) for position in range(len(result.findings))]
    places = [illustration.place for illustration in illustrations]
    period = time_range(summaries)
    input_names = (redact(path.resolve().name) for path in context.input_paths)
    event_names = (redact(path.name) for path in context.event_files)
    input_arguments = _input_arguments(context)
    event_arguments = [f"--events {shell_path(path)}" for path in context.events]
    shown_paths = (*context.input_paths, *context.events, context.page)
    template = _create_environment(result.is_sample).get_template("report.html")
    return template.render(
        result=result,
        noun=table.noun,
        sides=CHANGE_SIDES if analysis.shows_changes else FAILURE_SIDES,
        shows_changes=analysis.shows_changes,
        tables=_tables(result, table, places),
        is_about_queue=any(place.condition.is_about_queue for place in places),
        event_names=join_first(event_names, _MAX_NAMED_INPUTS),
        context=context,
        input_names=join_first(input_names, _MAX_NAMED_INPUTS) or "The database",
        draw_arguments=" ".join([*input_arguments, *map(shlex.quote, context.narrowing_options)]),
        load_arguments=" ".join(input_arguments + event_arguments),
        quoted_page=shell_path(context.page),
        has_short_paths=any(map(is_shortened, shown_paths)),
        total=len(summaries),
        period=period and format_time_range(*period),
        failure_rule=analysis.failure_rule,
        why_unlabelled=analysis.incident.rule.why_unlabelled,
        meta_name=META_NAME,
        meta_content=encode_findings([illustration.saved for illustration in illustrations]),
        illustrations=illustrations,
        timeline=timeline_chart(summaries, list(_timeline_series(analysis)), table.noun),
        service_map=build_service_map(table, [place for place in places if place.is_prominent]),
        failure_colours=FAILURE_COLOURS,
        silhouettes=sketch_silhouettes(table),
    )


def _tables(
    result: ReportResult, table: CallTable, places: Sequence[FindingPlace]
) -> dict[str, FoldedTable]:
    """Return the tables of errors and times, each with its findings' rows first."""
    latency = result.latency
    inner_sites = [site for place in places for site in place.inner_sites]
    calls = [*latency["calls"], *inner_call_rows(table, inner_sites)]
    return {
        "error_origins": fold_table(error_origins(table), places, FindingPlace.has_error),
        "critical_path": fold_table(latency["critical_path"], places, FindingPlace.has_time),
        "services": fold_table(latency["services"], places, FindingPlace.has_service),
        "calls": fold_table(calls, places, FindingPlace.has_call),
    }


def _illustrate(analysis: Analysis, position: int) -> _Illustration:
    """Choose and draw the examples of one finding."""
    table = analysis.results[position].table
    feature = analysis.results[position].feature
    finding = analysis.comparison.findings[position]
    is_change = analysis.shows_changes and not finding.background
    sides = ONSET_SIDES if is_change and feature.group != "error" else FAILURE_SIDES
    trace_keys = choose_examples(table, feature)
    waterfall = build_waterfall(table, trace_keys)
    highlight_finding(waterfall, table, feature.condition)
    names = dict(table.traces.select(TRACE_KEY, TRACE_NAME).rows())
    examples = [names[key] for key in trace_keys]
    nodes_per_trace = len(waterfall.rows) + 1
    # A change's headline compares requests of the same kind, so its chart does too.
    charted = _of_failed_kinds(table) if is_change else table
    is_prominent = is_change or not analysis.shows_changes
    return _Illustration(
        saved=SavedFinding(table.noun, analysis.conditions[position], examples, list(sides)),
        sides=sides,
        place=locate_finding(position + 1, finding.service, table, feature.condition, is_prominent),
        waterfall=waterfall,
        timing_chart=timing_chart(charted, feature.condition, sides),
        cypher_limit=min(max(_BROWSER_NODES // nodes_per_trace, 1), _MAX_BROWSER_TRACES),
    )


def _of_failed_kinds(table: CallTable) -> CallTable:
    """Return the traces whose first call is also the first call of some failed trace."""
    labels = table.traces.select(TRACE_KEY, FAILED)
    first_calls = table.calls.filter(pl.col(DEPTH) == 1).select(TRACE_KEY, *REQUEST_KIND)
    kept = first_calls.join(labels, on=TRACE_KEY).filter(pl.col(FAILED).any().over(REQUEST_KIND))
    return table.subset(kept[TRACE_KEY])


def _timeline_series(analysis: Analysis) -> Iterator[TimelineSeries]:
    counts = analysis.counts
    for number, result in enumerate(analysis.results, 1):
        has_feature = counts.matches(result.feature.condition)
        onset_time = analysis.onset_times[number - 1]
        title = f"With finding {number}"
        if ended := analysis.comparison.findings[number - 1].ended:
            title += f", which ended at {datetime.fromisoformat(ended):%H:%M:%S}"
        yield TimelineSeries(title, "finding", has_feature, onset_time)
    noun = analysis.traces.noun
    yield TimelineSeries(f"Failed {noun}s", "failed", pl.col(FAILED))
    yield TimelineSeries(f"All {noun}s", "all", pl.lit(True))


def _input_arguments(context: PageContext) -> list[str]:
    """Return the quoted shell words with which another command reads the same traces."""
    arguments = shell_paths(context.inputs)
    if context.database_folder:
        arguments += ["--db", shell_path(context.database_folder)]
    return arguments + [shlex.quote(option) for option in context.options]


def _create_environment(is_sample: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("cormel_import.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "estimate": _format_estimate if is_sample else "{:,}".format,
        "duration": _format_optional_duration,
        "percent": lambda share: "-" if share is None else format_percent(share),
        "css_percent": lambda share: f"{100 * min(max(share, 0), 1):.2f}%",
        "shorten": shorten_for_display,
        "ticks": lambda seconds: round_ticks(seconds, _WATERFALL_TICKS),
        "fold_waterfall": fold_waterfall,
        "fold_table": fold_table,
        "svg": _inline_svg,
    }
    return environment


def _format_estimate(count: int) -> str:
    """Round a count that was estimated from a sample to two significant digits."""
    rounded = float(f"{count:.2g}")
    return f"~{rounded:,.0f}" if count else "0"


def _format_optional_duration(seconds: float | None, digits: int = 3) -> str:
    return "-" if seconds is None else format_duration(seconds, digits)


def _inline_svg(picture: Picture, title: str) -> Markup:
    return Markup(to_svg(picture, title))
