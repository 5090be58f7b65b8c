"""`apply-status`: label a loaded graph with events."""

from dataclasses import dataclass

from cormel_import.api import signatures
from cormel_import.api.db import own_store, session_for
from cormel_import.api.options import takes
from cormel_import.sources.cormel.database.statuses import (
    NOT_KEPT,
    account_for,
    label_graph,
)
from cormel_import.sources.cormel.inputs import read_event_inputs
from cormel_import.sources.events.accounting import EventAccount, EventReports
from cormel_import.sources.events.stored_events import keep_events, kept_events, with_kept


@dataclass(frozen=True)
class Applied:
    """`statuses` counts the Ts and trees that these events name, by the status they now have."""

    events: EventAccount
    statuses: dict[str, dict[str, int]]
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.ApplyStatus)
def apply_status(options: signatures.ApplyStatus) -> Applied:
    """All or nothing, in one transaction. `replace` first clears what earlier events set."""
    progress, reports = options.progress, EventReports.from_paths(options.unmatched, options.keys)
    found, events = read_event_inputs(options.events, progress)
    reports.check(events)
    with session_for(options, writing=True) as session:
        store = own_store(options)
        kept = kept_events(store) if store and not options.replace else None
        with progress.stage("apply events"):
            matches, statuses = label_graph(session, events, options.replace)
        if store:
            keep_events(store, with_kept(events, kept))
        else:
            found.add_notice(NOT_KEPT, progress)
        outcome = account_for(session, events, matches, reports)
    return Applied(outcome, statuses, found.notices, progress.seconds)
