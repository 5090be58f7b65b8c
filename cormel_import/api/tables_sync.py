"""Implement `tables sync`, which keeps a running database equal to a mapping's tables."""

from functools import partial

from cormel_import.api.command import command
from cormel_import.api.tables import open_mapping
from cormel_import.destinations.running_database import open_running_database
from cormel_import.errors import LockedError, SyncUnavailableError, UnavailableError
from cormel_import.neo4j.bolt.keyed.sync.guards import DeletionLimit
from cormel_import.neo4j.bolt.stored_schema import StoredGraph
from cormel_import.options.tables_sync import TablesSync
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.tables_sync import TablesSyncResult
from cormel_import.sources.tables.sync.history import SyncHistory


@command
def tables_sync(options: TablesSync) -> TablesSyncResult:
    """Make what the mapping owns in a running database equal to a fresh load of its tables.

    Raise `SyncRefusedError`, before any write, if that would delete too much or others' data. Raise
    `SyncUnavailableError` if the server is down or another run is writing.
    """
    limit = DeletionLimit.parse(options.max_deleted)
    try:
        return _sync(options, limit)
    except (UnavailableError, LockedError) as error:
        unavailable = SyncUnavailableError(str(error))
        for note in getattr(error, "__notes__", ()):
            unavailable.add_note(note)
        raise unavailable from None


def _sync(options: TablesSync, limit: DeletionLimit) -> TablesSyncResult:
    keep_rejects = bool(options.rejects) or not options.dry_run
    with open_running_database(options) as database:
        read_history = partial(SyncHistory.read, stored=StoredGraph(database.session))
        with open_mapping(options, read_history, keep_rejects) as (opener, rejects):
            outcome, examples, details = database.sync(
                opener, limit, options.detach, options.dry_run
            )
    return TablesSyncResult(
        dry_run=options.dry_run,
        nodes=outcome.nodes,
        relationships=outcome.relationships,
        detached=outcome.detached,
        examples=examples,
        refusals=outcome.refusals,
        sources=details["sources"],
        entries=details["entries"],
        rejected=rejects.summary,
        **diagnostics(options.progress),
    )
