"""Implement `report`, which writes what the failed traces have in common as one HTML page."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.api.command import command
from cormel_import.api.inputs import describe_incomplete_fetches, open_store, parse_narrowing
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.input_paths import as_paths
from cormel_import.files.outputs import output_file
from cormel_import.options.traces import IncidentReport
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.results.events import EventTableRow
from cormel_import.results.report import ReportResult
from cormel_import.sources.events.count_tables import (
    COUNT_TABLE_TITLES,
    COUNTED_FIELDS,
    count_tables,
    write_spreadsheet_csv,
)
from cormel_import.tracing.calls import COMPLETE
from cormel_import.tracing.failure_rules import EVENTS, FailureRule

if TYPE_CHECKING:
    from cormel_import.report.analysis import Analysis
    from cormel_import.report.html.page import PageContext
    from cormel_import.report.incident import Incident


@command
def incident_report(options: IncidentReport) -> ReportResult:
    """Compare the failed traces or trees with the healthy ones, and write the page `out`."""
    require_extra("report", "report", "jinja2", "lxml", "rustworkx", "scipy")
    from cormel_import.report.analysis import analyse
    from cormel_import.report.html.page import render_page
    from cormel_import.report.incident import prepare_incident
    from cormel_import.report.statistics.centrality import call_centrality

    rule = None if options.failed is None else FailureRule.parse(options.failed)
    trace_filter = parse_narrowing(options)
    ignores_events = rule is not None and rule.kind != EVENTS
    if options.events and ignores_events:
        raise CormelError(f"--failed {options.failed} judges by the trees, so leave out --events.")
    with ExitStack() as outputs:
        page = outputs.enter_context(output_file(Path(options.out), "report"))
        scores = None
        if options.centrality:
            scores = outputs.enter_context(output_file(Path(options.centrality), "--centrality"))
        with open_store(options, ignores_events) as store:
            incident = prepare_incident(store, rule, options.seed, COUNTED_FIELDS, trace_filter)
            analysis = analyse(incident, options.seed, options.progress)
            incomplete_fetches = describe_incomplete_fetches(options, store.terms, ignores_events)
            result = _result(analysis, options, incomplete_fetches)
        with options.progress.stage("write the page"):
            html = render_page(result, analysis, _page_context(incident, options))
            page.write_text(html, encoding="utf-8")
            if scores:
                write_spreadsheet_csv(call_centrality(incident.calls), scores)
    return result


def _result(
    analysis: "Analysis", options: IncidentReport, incomplete_fetches: list[str]
) -> ReportResult:
    """Return the result, with private values masked in every text that it quotes."""
    incident = analysis.incident
    comparison = analysis.comparison
    redact = incident.masker.redact
    events = incident.diagnostics.events
    if events:
        events = replace(events, first_without_key=list(map(redact, events.first_without_key)))
    population = incident.population_summaries
    incomplete = len(population) - int(population[COMPLETE].sum()) if COMPLETE in population else 0
    incomplete_fetches = list(map(redact, incomplete_fetches))
    warnings = [*incomplete_fetches, *analysis.warnings]
    if incident.rule.kind == EVENTS and incident.rule.predicate:
        warnings = [*warnings, "Trees that failed with another message count as without a status."]
    return ReportResult(
        **vars(comparison),
        kind=incident.store.terms.noun,
        out=str(options.out),
        narrowed_to=incident.narrowing.describe(),
        warnings=warnings,
        incomplete_fetches=incomplete_fetches,
        trees_read=incident.store.count(),
        trees=len(population),
        without_status=len(population) - comparison.failed - comparison.healthy,
        events=events,
        traces_read=incident.store.count(),
        traces=len(analysis.traces.traces),
        incomplete=incomplete,
        damaged=[
            DamagedFile(name=redact(file["name"]), cause=redact(file["cause"]))
            for file in incident.store.diagnostics().damaged
        ],
        notices=list(map(redact, options.progress.notices)),
        seconds=options.progress.seconds,
    )


def _page_context(incident: "Incident", options: IncidentReport) -> "PageContext":
    from cormel_import.report.html.page import PageContext

    # The page shows commands that read the same input again.
    arguments = [word for column in options.columns for word in ("--column", column)]
    if options.skip_damaged:
        arguments.append("--skip-damaged")
    if options.uri:
        arguments += ["--uri", options.uri]
    if options.database:
        arguments += ["--database", options.database]
    narrowing = [word for name in options.services for word in ("--service", name)]
    for flag, bound in (("--since", options.since), ("--until", options.until)):
        if bound:
            narrowing += [flag, str(bound)]
    return PageContext(
        inputs=as_paths(options.inputs),
        events=as_paths(options.events),
        database_folder=Path(options.db) if options.db else None,
        options=arguments,
        narrowing_options=list(map(incident.masker.redact, narrowing)),
        event_files=incident.source.event_files,
        page=Path(options.out),
        event_tables=_event_tables(incident),
        footnote=incident.source.footnote,
    )


def _event_tables(incident: "Incident") -> dict[str, list[EventTableRow]]:
    """Return the masked counts of the events, by title, without the tables that say nothing."""
    events = incident.source.events
    if events is None:
        return {}
    tables = {}
    for name, table in count_tables(
        incident.masker.redact_table(events.select(COUNTED_FIELDS))
    ).items():
        # Every table counts by type and status. It is kept if it has no more, or has values there.
        further = table.drop("Type", "TransactionStatus", "Count", strict=False)
        if not further.width or any(value for row in further.rows() for value in row):
            tables[COUNT_TABLE_TITLES[name]] = table.to_dicts()
    return tables
