"""Implement `events` and `apply-status`, which take application events without their trees."""

from pathlib import Path

from cormel_import.api.command import command
from cormel_import.files.outputs import output_folder
from cormel_import.options.traces import ApplyStatus, SummariseEvents
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.events import ApplyStatusResult, EventSummary
from cormel_import.sources.cormel.inputs import read_event_inputs
from cormel_import.sources.events import sqlite
from cormel_import.sources.events.accounting import EventReports, describe_events
from cormel_import.sources.events.count_tables import count_tables, fum_table, write_spreadsheet_csv
from cormel_import.sources.events.event_table import HAS_KEY, drop_repeats
from cormel_import.sources.events.stored_events import (
    load_stored_events,
    merge_events,
    save_stored_events,
)
from cormel_import.sources.events.summary import write_summary


@command
def summarise_events(options: SummariseEvents) -> EventSummary:
    """Count events by type, status, code and message. With `out`, also write them to that folder.

    The Avro and CSV files have only these events. The SQLite table keeps earlier ones too.
    """
    inputs, all_events = read_event_inputs(options.events, options.progress)
    events = drop_repeats(all_events)
    tables = count_tables(events)
    files = []
    added_to_sqlite = 0
    if options.out is not None:
        database = Path(options.out) / "fum.sqlite"
        with output_folder(Path(options.out), "events", inputs=inputs.event_files) as output:
            sqlite.FORMAT.check(database)
            write_summary(events, output.draft / "fum.avro")
            for name, rows in {"fum": fum_table(events), **tables}.items():
                write_spreadsheet_csv(rows, output.draft / f"{name}.csv")
            files = [*output.publish(), database]
            added_to_sqlite = sqlite.add_events(events, database)
    without_key = events.filter(~HAS_KEY)
    return EventSummary(
        events=len(events),
        repeats=len(all_events) - len(events),
        without_key=len(without_key),
        first_without_key=describe_events(without_key),
        tables={name: rows.to_dicts() for name, rows in tables.items()},
        files=[str(file) for file in files],
        added_to_sqlite=added_to_sqlite,
        **diagnostics(options.progress),
    )


@command
def apply_status(options: ApplyStatus) -> ApplyStatusResult:
    """Label the trees in a running database with the statuses of events, in one transaction."""
    # The database driver takes a while to import, and `summarise_events` does without it.
    from cormel_import.destinations.server import open_session, store_folder
    from cormel_import.sources.cormel.database.statuses import (
        EVENTS_NOT_STORED,
        apply_events,
        count_event_outcomes,
    )

    progress = options.progress
    reports = EventReports.from_paths(options.unmatched, options.keys)
    _, events = read_event_inputs(options.events, progress)
    reports.check(events)
    with open_session(options, writing=True) as session:
        store = store_folder(options)
        earlier_events = load_stored_events(store) if store and not options.replace else None
        with progress.stage("apply events"):
            matches, statuses = apply_events(session, events, options.replace)
        if store:
            save_stored_events(store, merge_events(events, earlier_events))
        else:
            progress.notify(EVENTS_NOT_STORED)
        event_account = count_event_outcomes(session, events, matches, reports)
    return ApplyStatusResult(events=event_account, statuses=statuses, **diagnostics(progress))
