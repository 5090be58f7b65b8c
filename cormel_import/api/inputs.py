"""Open the traces that a command's options name, and read the selection that they describe."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import parse_duration_option, parse_time_option
from cormel_import.options.base import Options
from cormel_import.options.traces import FilesOrDatabaseOptions, NarrowingOptions, SelectionOptions
from cormel_import.report.html.embedded_findings import SavedFinding, read_finding
from cormel_import.sources.detect import detect_database, detect_files, used_fetches
from cormel_import.sources.trace_files import InputSettings, TraceFiles
from cormel_import.tracing.failure_rules import SLOW, FailureRule
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.filters import TraceFilter
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.selection import Selection
from cormel_import.tracing.store import Terms, TraceStore


def open_files(options: Options, ignore_events: bool = False) -> TraceFiles:
    """Return the command's input files, once its options are known to suit their kind."""
    files = detect_files(_input_settings(options, ignore_events))
    _refuse_unsupported_options(options, files.terms)
    return files


@contextmanager
def open_store(
    options: FilesOrDatabaseOptions, ignore_events: bool = False
) -> Iterator[TraceStore]:
    """Yield the store of all the traces in the command's files or database."""
    if not options.reads_database:
        with open_files(options, ignore_events).open_store() as file_store:
            yield file_store
        return
    # The database driver takes a while to import, so commands on files do without it.
    from cormel_import.neo4j.bolt.sessions import connect

    with connect(options.db or "", options.uri, options.database, options.progress) as session:
        wants_spans = isinstance(options, SelectionOptions) and bool(options.trace_ids)
        store = detect_database(session, _input_settings(options), wants_spans)
        _refuse_unsupported_options(options, store.terms)
        yield store


def describe_incomplete_fetches(
    options: FilesOrDatabaseOptions, terms: Terms, ignore_events: bool
) -> list[str]:
    """Return a warning for each incomplete fetch that the command reads."""
    fetches = used_fetches(_input_settings(options, ignore_events), terms.noun == "trace")
    return [warning for fetch in fetches if (warning := fetch.warning())]


def read_saved_finding(options: SelectionOptions) -> SavedFinding | None:
    """Return the finding that `--finding` names, from the report's page."""
    if options.finding is None:
        return None
    return read_finding(Path(options.report), options.finding)


def parse_narrowing(options: NarrowingOptions) -> TraceFilter:
    """Return the filter that `--service`, `--since` and `--until` describe."""
    return TraceFilter(
        since=parse_time_option(str(options.since), "--since") if options.since else None,
        until=parse_time_option(str(options.until), "--until") if options.until else None,
        predicates={f"--service {name}": FieldPredicate(None, name) for name in options.services},
    )


def parse_selection(
    options: SelectionOptions, finding: SavedFinding | None, only_examples: bool = False
) -> Selection:
    """Return the selection that the options describe.

    With `only_examples`, a finding stands for the two traces that its page shows.
    """
    narrowing = parse_narrowing(options)
    predicates = dict(narrowing.predicates)
    for assignment in options.where:
        field, equals_sign, value = assignment.partition("=")
        if not (equals_sign and field.strip()):
            raise CormelError(f"--where {assignment} is not of the form FIELD=VALUE.")
        predicates[f"--where {assignment}"] = FieldPredicate(field.strip(), value)
    if options.event_message:
        option = f"--event-message {options.event_message}"
        predicates[option] = FieldPredicate.event_message(options.event_message)
    if finding:
        condition = Condition(named=finding.examples) if only_examples else finding.condition
        predicates[f"--finding {options.finding}"] = condition
    trace_filter = replace(
        narrowing,
        status=options.status,
        slow=_slowness_rule(options.slower_than) if options.slower_than else None,
        predicates=predicates,
    )
    # Events that only lie in an input folder select traces if no option does.
    reads_database = isinstance(options, FilesOrDatabaseOptions) and options.reads_database
    by_folder_events = not (reads_database or options.narrows_further or finding)
    return Selection(
        by_events=bool(options.events) or by_folder_events,
        ids=[*options.trace_ids, *options.dcx_ids],
        filter=trace_filter,
        sample_size=options.sample,
        seed=options.seed,
    )


def check_finding_suits(
    finding: SavedFinding | None, terms: Terms, options: SelectionOptions
) -> None:
    """Refuse a finding from a report on the other kind of trace."""
    if finding and finding.noun != terms.noun:
        raise CormelError(
            f"{options.report} is a report on {finding.noun}s, and these are {terms.noun}s."
        )


def _input_settings(options: Options, ignore_events: bool = False) -> InputSettings:
    """Copy the options that concern the input. Each command has only some of them."""
    names = [field.name for field in fields(InputSettings) if hasattr(options, field.name)]
    values = {name: getattr(options, name) for name in names}
    return InputSettings(**values, ignore_events=ignore_events)


def _refuse_unsupported_options(options: Options, terms: Terms) -> None:
    for name in terms.unsupported_options:
        if getattr(options, name, None):
            raise CormelError(terms.unsupported_option_error.format(flag=options.flag(name)))


def _slowness_rule(text: str) -> FailureRule:
    if text.lower() == "usual":
        return FailureRule(SLOW)
    return FailureRule(SLOW, seconds=parse_duration_option(text, "--slower-than"))
