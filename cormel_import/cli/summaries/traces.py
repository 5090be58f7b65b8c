"""Describe the results of the commands that take CorMel trees, traces or events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cormel_import.cli.output import table
from cormel_import.cli.summaries.database import server
from cormel_import.cli.summaries.phrases import (
    Lines,
    counts_table,
    damaged_files,
    import_instructions,
    plural,
    repeats_clause,
    timings,
)
from cormel_import.formats.text.listing import join_first

if TYPE_CHECKING:
    from cormel_import.results import events as event_results
    from cormel_import.results import traces as results
    from cormel_import.results.report import Finding, ReportResult

# The counts that are shown only if they are not 0, by the name of their field.
_RARE_SPAN_COUNTS = {
    "repeats": "Spans that came again, and count once",
    "id_clashes": "Spans that share an id with another, and got a suffix",
    "logs": "Log lines",
    "logs_without_trace": "Log lines without a loaded trace, skipped",
    "other_signals": "Messages of metrics, or of logs without trace ids, skipped",
    "loose_links": "Links to spans that are not loaded, kept in otel.links",
    "already_there": "Spans that the database already had",
}
_MAX_REJECTED_TREES = 20
_MAX_SERVICES = 30
_UP_TO_SECONDS = len("2024-01-31T09:30:00")


def generate(result: results.GenerateResult) -> Lines:
    """Say what was written, and which causes were planted."""
    traces = plural(result.trees, f"synthetic {result.kind}")
    files = f"{plural(result.files, 'file')} ({result.bytes / 1e6:,.1f} MB)"
    events = f" and {plural(result.events, 'event')}" if result.events else ""
    yield f"Wrote {traces} in {files}{events} to {result.folder}."
    for cause in result.causes:
        yield f"Planted cause: {cause['description']}."


def build_csv(result: results.BuildCsvResult) -> Lines:
    """Describe the graph, and say how to import it."""
    yield from _graph(result)
    yield from import_instructions(result.out, result.mending)


def load(result: results.LoadResult) -> Lines:
    """Describe the graph, and say how to reach its server."""
    yield from _graph(result)
    if result.reused_csv:
        yield "The CSVs of an earlier run were reused: its inputs and options were the same."
    yield "The database's counts match the manifest."
    yield ""
    yield from server(result.server)


def append(result: results.AppendResult) -> Lines:
    """Say what the input had, and what the database gained."""
    if result.kind == "tree":
        yield f"Appended {plural(result.trees, 'tree')}."
    else:
        yield from _span_counts(result)
        yield ""
    yield from counts_table("New", result.nodes, result.relationships)
    yield from damaged_files(result)
    yield from _event_account(result.events)
    yield from _statuses(result.statuses)
    if result.rejected:
        yield f"Refused: {plural(len(result.rejected), 'tree')}, now in {result.rejects_file}."
        for tree in result.rejected[:_MAX_REJECTED_TREES]:
            yield f"  {tree['DcxId']}_{tree['TreeId']}: {tree['reason']}"
    yield from timings(result)


def apply_status(result: event_results.ApplyStatusResult) -> Lines:
    """Say what the events matched, and which statuses those now have."""
    yield from _event_account(result.events)
    yield from _statuses(result.statuses)


def events(result: event_results.EventSummary) -> Lines:
    """Show the tables of counts, and say which files were written."""
    from cormel_import.sources.events.count_tables import COUNT_TABLE_TITLES

    for name, rows in result.tables.items():
        if rows:
            yield COUNT_TABLE_TITLES[name]
            yield from table(list(rows[0]), (list(row.values()) for row in rows))
            yield ""
    yield plural(result.events, "event") + repeats_clause(result.repeats)
    yield from _events_without_key(result.without_key, result.first_without_key)
    if result.files:
        *tables, database = result.files
        yield f"Wrote {', '.join(tables)}."
        yield f"Added {plural(result.added_to_sqlite, 'event')} to {database}."


def select(result: results.SelectResult) -> Lines:
    """Say how many traces were written, and where."""
    yield f"Wrote {result.traces:,} of {plural(result.traces_read, result.kind)} to {result.out}."
    yield from damaged_files(result)
    yield from _event_account(result.events)


def draw(result: results.DrawResult) -> Lines:
    """Say how many traces were drawn, and where."""
    traces = f"{plural(result.trees, result.kind)} ({plural(result.nodes, 'node')})"
    yield f"Drew {traces} on {plural(result.pages, 'page')} of {result.out}."
    yield from damaged_files(result)


def export(result: results.ExportResult) -> Lines:
    """Say how many traces were exported, and where."""
    size = f"{plural(result.nodes, 'node')} and {plural(result.edges, 'edge')}"
    yield f"Wrote {plural(result.trees, result.kind)}, with {size}, to {result.out}."
    yield from damaged_files(result)


def report(result: ReportResult) -> Lines:
    """Give the counts, the findings and the conclusion. What changed, if anything, comes first."""
    numbered = list(enumerate(result.findings, 1))
    changes = numbered[: result.changes or 0]
    for warning in result.incomplete_fetches:
        yield f"Warning: {warning}"
        yield ""
    if result.summary:
        yield result.summary
    for number, finding in changes:
        yield from _finding(number, finding)
    if result.summary or changes:
        yield ""
    yield from _event_account(result.events)
    counts = f"{result.kind.title()}s: {result.failed:,} failed, {result.healthy:,} healthy"
    yield counts + (
        f", {result.without_status:,} without a status" if result.without_status else ""
    )
    if result.narrowed_to:
        yield f"Only the {result.kind}s that {result.narrowed_to} are counted."
    for warning in result.warnings:
        if warning not in result.incomplete_fetches:
            yield f"Note: {warning}"
    yield from damaged_files(result)
    if result.is_sample:
        yield (
            f"Findings were sought in a random sample of {result.compared['failed']:,} failed and "
            f"{result.compared['healthy']:,} healthy, and then counted in all."
        )
    yield ""
    if any(finding.background for finding in result.findings):
        yield "Background, with no onset that stands out:"
    for number, finding in numbered[len(changes) :]:
        yield from _finding(number, finding)
    yield result.conclusion
    yield ""
    yield f"The report is {result.out}."


def _finding(number: int, finding: Finding) -> Lines:
    yield f"{number}. {finding.headline}"
    if causes := finding.description.removeprefix(finding.headline):
        yield f"  {causes}"
    yield from (f"   {sentence}" for sentence in (*finding.evidence, *finding.details))
    yield from (f"   It hits {group['description']}." for group in finding.whom)


def inspect(result: results.InspectResult) -> Lines:
    """Show a table of the files, and their totals."""
    from cormel_import.results.traces import AvroFileStatistics, SpanFileStatistics

    span_files = [file for file in result.files if isinstance(file, SpanFileStatistics)]
    if span_files:
        yield from _span_file_table(span_files)
        yield ""
        yield from _span_counts(result)
        yield f"Services: {join_first(result.services, _MAX_SERVICES)}"
    avro_files = [file for file in result.files if isinstance(file, AvroFileStatistics)]
    other_rows = [
        (file.name, file.record_type, file.codec, file.size, file.records)
        for file in avro_files
        if not file.holds_trees
    ]
    tree_rows = [_tree_row(file.name, file) for file in avro_files if file.holds_trees]
    if result.total and len(tree_rows) > 1:
        tree_rows.append(_tree_row("In all", result.total))
    if other_rows:
        yield from table(("File", "Record", "Codec", "Bytes", "Records"), other_rows)
    if other_rows and tree_rows:
        yield ""
    if tree_rows:
        header = (
            "File",
            "Trees",
            "DcxIds",
            "T",
            "H",
            "A",
            "E",
            "Depth",
            "Keys unique",
            "From",
            "To",
        )
        yield from table(header, tree_rows)


def _span_file_table(files: list[results.SpanFileStatistics]) -> Lines:
    has_logs = any(file.logs for file in files)
    rows = []
    for file in files:
        times = [time and time[:_UP_TO_SECONDS] for time in (file.first_time, file.last_time)]
        logs = [file.logs] if has_logs else []
        rows.append([file.name, file.form, file.spans, file.traces, *logs, *times])
    log_title = ["Log lines"] if has_logs else []
    yield from table(("File", "Form", "Spans", "Traces", *log_title, "From", "To"), rows)


def _tree_row(name: str, counts: results.AvroStatistics) -> list[Any]:
    # The first count of segments is that of the roots, which equals the number of trees.
    _, *segments = counts.segments.values()
    unique = "yes" if counts.keys_unique else f"no: {counts.trees - counts.distinct_keys:,} repeat"
    times = [counts.first_time, counts.last_time]
    return [name, counts.trees, counts.dcx_ids, *segments, counts.max_depth, unique, *times]


def _graph(result: results.TraceGraph) -> Lines:
    if result.kind == "tree":
        yield from _tree_graph(result)
    else:
        yield from _span_counts(result, f", from {plural(len(result.inputs), 'file')}")
        yield ""
        yield from counts_table("Count", result.nodes, result.relationships)
    yield ""
    yield from damaged_files(result)
    if result.events:
        yield from _event_counts(result.events)
    yield from _statuses(result.statuses)
    yield from timings(result)


def _tree_graph(result: results.TraceGraph) -> Lines:
    trees_read = sum(file["trees"] for file in result.inputs)
    of_all = f" of {trees_read:,}" if trees_read != result.trees else ""
    repeats = result.trees - result.distinct_trees
    repeated = f"; {repeats:,} repeat an earlier DcxId and TreeId" if repeats else ""
    files = plural(len(result.inputs), "file")
    yield f"{plural(result.trees, 'tree')}{of_all} from {files}{repeated}."
    yield ""
    rows = [
        (label, count, result.duplicates_merged.get(label), result.key_clashes.get(label))
        for label, count in result.nodes.items()
    ]
    yield from table(("Label", "Nodes", "Duplicates merged", "Key clashes"), rows)
    yield ""
    yield from table(("Type", "Relationships"), result.relationships.items())


def _span_counts(result: results.SpanCounts, origin: str = "") -> Lines:
    yield (
        f"{plural(result.traces, 'trace')} with {plural(result.spans, 'span')}{origin}: "
        f"{result.failed:,} failed, {result.incomplete:,} incomplete."
    )
    for field, words in _RARE_SPAN_COUNTS.items():
        count = getattr(result, field, 0)
        if count:
            yield f"{words}: {count:,}"


def _event_account(account: event_results.EventAccount | None) -> Lines:
    if account:
        yield from _event_counts(account.as_counts())


def _event_counts(counts: event_results.EventCounts) -> Lines:
    yield (
        "Events: {total:,} ({labelled:,} labelled, {tree_only:,} tree only, "
        "{session_only:,} session only, {unmatched:,} unmatched)"
    ).format(**counts) + repeats_clause(counts["repeats"])
    yield from _events_without_key(counts["without_key"], counts["first_without_key"])
    if counts["why_none_matched"]:
        yield f"No event matched: {counts['why_none_matched']}."


def _events_without_key(count: int, first_places: list[str]) -> Lines:
    if count:
        places = join_first(first_places, len(first_places), total=count)
        yield f"Without a usable key: {plural(count, 'event')}: {places}."


def _statuses(statuses: event_results.StatusCounts) -> Lines:
    for subject, counts in statuses.items():
        if counts:
            listed = ", ".join(f"{count:,} {status}" for status, count in counts.items())
            yield f"Status of {subject}: {listed}"
