"""Fill the report's template. Every value is escaped; the sketches are SVG that lxml wrote."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cormel_import.drawing.layout.highlights import mark
from cormel_import.drawing.layout.waterfall import Row, Waterfall, shortened, waterfall
from cormel_import.drawing.render.axes import ticks
from cormel_import.drawing.render.shapes import Picture
from cormel_import.drawing.render.svg import as_svg
from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import format_duration, format_time_range
from cormel_import.report.analysis import Analysis
from cormel_import.report.examples import examples
from cormel_import.report.findings import percent
from cormel_import.report.html import charts, service_map
from cormel_import.report.html import embedded_findings as saved
from cormel_import.report.html.shape_sketches import silhouettes
from cormel_import.report.html.shell_paths import is_shortened, shell_path, shell_paths
from cormel_import.report.statistics.latency import error_origins
from cormel_import.results.events import EventTableRow
from cormel_import.results.report import ReportResult
from cormel_import.tracing.calls import FAILED, TRACE_KEY, TRACE_NAME
from cormel_import.tracing.summaries import time_range

# Of a longer waterfall, so many rows are open around the marked one; and so many are on the page.
OPEN_ROWS, MOST_ROWS = 24, 2000
# Browser is asked for about so many nodes.
_DRAWN_NODES = 80
_MOST_NAMED = 3


@dataclass(frozen=True)
class PageContext:
    """Holds what the page says about where it comes from."""

    # The files that were read. There are none in a report on a database.
    inputs: Sequence[Path]
    events: Sequence[Path]
    database_folder: Path | None
    # The further arguments that a command needs to read the same input again.
    options: Sequence[str]
    page: Path
    # The tables that count the events, by title.
    event_tables: dict[str, list[EventTableRow]]
    # A sentence on what the source has left out.
    footnote: str

    @property
    def input_paths(self) -> Sequence[Path]:
        """Return the input files, or the database folder."""
        return [self.database_folder] if self.database_folder else self.inputs


def render(result: ReportResult, analysis: Analysis, setting: PageContext) -> str:
    traces, outline = analysis.traces, analysis.census.outline
    names = dict(traces.traces.select(TRACE_KEY, TRACE_NAME).rows())
    shown, kept = [], []
    for found, condition in zip(analysis.found, analysis.conditions, strict=True):
        trees = examples(traces, found.feature)
        fall = waterfall(traces, trees)
        mark(fall, traces, found.feature.condition)
        kept.append(saved.SavedFinding(traces.noun, condition, [names[tree] for tree in trees]))
        shown.append(
            {
                "waterfall": fall,
                "is_listed": bool(condition.named),
                "names": kept[-1].examples,
                "distributions": charts.distributions(traces, found.feature.condition),
                "limit": min(max(_DRAWN_NODES // (len(fall.rows) + 1), 1), 5),
            }
        )
    span = time_range(outline)
    return (
        _environment(result.is_sample)
        .get_template("report.html")
        .render(
            result=result,
            tree=traces.noun,
            setting=setting,
            input_names=_names(setting.input_paths) or "The database",
            arguments=_arguments(setting),
            quoted_page=shell_path(setting.page),
            has_short_paths=any(
                map(is_shortened, (*setting.input_paths, *setting.events, setting.page))
            ),
            total=len(outline),
            span=span and format_time_range(*span),
            rule=analysis.incident.rule.describe(outline),
            is_sample=result.is_sample,
            meta=(saved.META_NAME, saved.as_text(kept)),
            shown=shown,
            timeline=charts.timeline(outline, list(_series(analysis)), traces.noun),
            map=service_map.service_map(traces, analysis.found),
            scale=service_map.SCALE,
            origins=error_origins(traces),
            silhouettes=silhouettes(traces),
        )
    )


def _environment(is_sample: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("cormel_import.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "estimate": _roughly if is_sample else "{:,}".format,
        "svg": _inline,
        "time": lambda seconds, digits=3: (
            "-" if seconds is None else format_duration(seconds, digits)
        ),
        "share": lambda share: "-" if share is None else percent(share),
        "css": lambda share: f"{100 * min(max(share, 0), 1):.2f}%",
        "short": shortened,
        "ticks": lambda seconds: ticks(seconds, 3),
        "folded": _folded,
    }
    return environment


def _series(analysis: Analysis) -> Iterator[charts.Series]:
    census, noun = analysis.census, analysis.traces.noun
    for number, found in enumerate(analysis.found, 1):
        title, trees = f"With finding {number}", census.meets(found.feature.condition)
        began = census.onsets[found.feature]
        yield charts.Series(title, "finding", trees, began.time if began else None)
    yield charts.Series(f"Failed {noun}s", "failed", pl.col(FAILED))
    yield charts.Series(f"All {noun}s", "all", pl.lit(True))


def _folded(fall: Waterfall) -> Iterator[tuple[str, list[Row]]]:
    """Runs of rows that are `open`, `folded` or `left out`. The way to a marked row is open."""
    rows, near, above = fall.rows, set[int](), set[int]()
    for number in [number for number, row in enumerate(rows) if row.values] or [0]:
        near.update(range(number - OPEN_ROWS // 2, number + OPEN_ROWS // 2))
        parent = rows[number].parent if rows else None
        while parent:
            above.add(id(parent))
            parent = parent.parent

    def state(numbered: tuple[int, Row]) -> str:
        number, row = numbered
        if number in near or id(row) in above or len(rows) <= 2 * OPEN_ROWS:
            return "open"
        return "folded" if number < MOST_ROWS else "left out"

    for name, run in groupby(enumerate(rows), state):
        own = [row for _, row in run]
        yield "open" if len(own) <= 2 else name, own


def _names(paths: Sequence[Path]) -> str:
    return join_first((redact(path.resolve().name) for path in paths), _MOST_NAMED)


def _arguments(setting: PageContext) -> dict[str, str]:
    folder = ["--db", shell_path(setting.database_folder)] if setting.database_folder else []
    given = [*shell_paths(setting.inputs), *folder, *map(shlex.quote, setting.options)]
    events = [f"--events {shell_path(path)}" for path in setting.events]
    return {"choose": " ".join(given), "load": " ".join([*given, *events])}


def _roughly(count: int) -> str:
    return f"~{float(f'{count:.2g}'):,.0f}" if count else "0"


def _inline(picture: Picture, title: str) -> Markup:
    return Markup(as_svg(picture, title))
