"""Run `append` for CorMel files: add their trees, and then label the graph with events."""

from pathlib import Path

import polars as pl
from neo4j import Session

from cormel_import.files.outputs import RejectsFile
from cormel_import.files.working_folders import working_folder
from cormel_import.graph.tables import count_rows
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.events import StatusCounts
from cormel_import.results.traces import AppendResult
from cormel_import.sources.cormel.database.batches import append_trees, write_rejects
from cormel_import.sources.cormel.database.statuses import (
    EVENTS_NOT_STORED,
    apply_events,
    count_event_outcomes,
    has_statuses,
)
from cormel_import.sources.cormel.inputs import read_tree_inputs
from cormel_import.sources.cormel.model import relationship_types, segment_labels
from cormel_import.sources.events.accounting import EventReports
from cormel_import.sources.events.stored_events import (
    load_stored_events,
    merge_events,
    save_stored_events,
)
from cormel_import.sources.trace_files import AppendTarget, InputSettings


def append_files(settings: InputSettings, target: AppendTarget) -> AppendResult:
    """Add the trees in batches, and then apply the new events and those that the store keeps.

    The earlier events are applied again because they may name the new trees.
    """
    session = target.session
    progress = settings.progress
    labels = segment_labels(settings.skip_ae)
    rejects_file = RejectsFile(target.rejects, ".avro")
    with working_folder() as scratch:
        inputs = read_tree_inputs(
            settings.inputs, settings.events, settings.skip_damaged, scratch, progress
        )
        rejects_file.check(inputs.paths)
        earlier_events = _earlier_events(session, target.store_folder, progress)
        all_events = merge_events(inputs.events, earlier_events)
        tree_count, added, rejected = append_trees(
            target.new_session, inputs, labels, target.batch_size, scratch, progress
        )
        rejects_path = None
        if rejected:
            rejects_path = write_rejects([tree for tree, _ in rejected], rejects_file, scratch)

    event_account = None
    statuses: StatusCounts = {}
    if all_events is not None:
        with progress.stage("apply events"):
            matches, statuses = apply_events(session, all_events, replace=False)
        if inputs.events is not None:
            if target.store_folder:
                save_stored_events(target.store_folder, all_events)
            event_account = count_event_outcomes(session, inputs.events, matches, EventReports())
    return AppendResult(
        kind="tree",
        trees=tree_count - len(rejected),
        nodes=count_rows(added.items(), labels),
        relationships=count_rows(added.items(), relationship_types(labels)),
        rejected=[
            {"DcxId": tree.dcx_id, "TreeId": tree.tree_id, "reason": reason}
            for tree, reason in rejected
        ],
        rejects_file=rejects_path,
        events=event_account,
        statuses=statuses,
        **diagnostics(progress, inputs.damage_report()),
    )


def _earlier_events(
    session: Session, store: Path | None, progress: Progress
) -> pl.DataFrame | None:
    """Return the events that the store keeps. Tell the user if some may be missing."""
    if store is None:
        progress.notify(EVENTS_NOT_STORED)
        return None
    events = load_stored_events(store)
    if events is None and has_statuses(session):
        progress.notify(
            "This database has no record of the events that gave its statuses. Pass them again, "
            "with --events or to apply-status, to label the new trees."
        )
    return events
