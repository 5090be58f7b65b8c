"""`append`: add trees or traces to a running database, over Bolt."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from neo4j import Session

from cormel_import.api import signatures
from cormel_import.api.db import own_store, session_for
from cormel_import.api.options import takes
from cormel_import.files.outputs import RejectsFile
from cormel_import.files.working_folders import working_folder
from cormel_import.graph.tables import count_rows
from cormel_import.progress import Progress
from cormel_import.sources.cormel.database.batches import append_trees, write_rejects
from cormel_import.sources.cormel.database.statuses import (
    NOT_KEPT,
    account_for,
    has_statuses,
    label_graph,
)
from cormel_import.sources.cormel.inputs import TreeInputs, read_tree_inputs
from cormel_import.sources.cormel.model import relationship_types, segment_labels
from cormel_import.sources.events.accounting import EventAccount, EventReports
from cormel_import.sources.events.stored_events import keep_events, kept_events, with_kept
from cormel_import.sources.spans.readers.detection import find_traces

if TYPE_CHECKING:
    from cormel_import.api.traces.appending import AppendedTraces


@dataclass(frozen=True)
class Appended:
    """`nodes` and `relationships` count those of segments that were not there before."""

    trees: int
    nodes: dict[str, int]
    relationships: dict[str, int]
    rejected: list[dict[str, str | int]]
    rejects_file: str | None
    damaged: list[dict[str, str]]
    events: EventAccount | None
    statuses: dict[str, dict[str, int]]
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.Append)
def append(options: signatures.Append) -> "Appended | AppendedTraces":
    """A transaction per `batch_size` trees, then the events: these, and those that `db` keeps.

    A run cut short can be repeated.
    Trees that the database refuses go to `rejects`, by default the first free `rejected-N.avro`.
    """
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import appending

        return appending.append(traces, options)
    progress, labels = options.progress, segment_labels(options.skip_ae)
    rejects = RejectsFile(options.rejects, ".avro")
    with session_for(options, writing=True) as session, working_folder() as scratch:
        store = own_store(options)
        found = read_tree_inputs(
            options.inputs, options.events, options.skip_damaged, scratch, progress
        )
        rejects.check(found.paths)
        events = with_kept(found.events, _earlier_events(session, store, found, progress))
        trees, added, refused = append_trees(
            session, found, labels, options.batch_size, scratch, progress
        )
        rejected_to = write_rejects([t for t, _ in refused], rejects, scratch) if refused else None
        outcome = None
        statuses: dict[str, dict[str, int]] = {}
        if events is not None:
            with progress.stage("apply events"):
                matches, statuses = label_graph(session, events, replace=False)
        if found.events is not None:
            if store:
                keep_events(store, events)
            outcome = account_for(session, found.events, matches, EventReports())
    return Appended(
        trees=trees - len(refused),
        nodes=count_rows(added.items(), labels),
        relationships=count_rows(added.items(), relationship_types(labels)),
        rejected=[{"DcxId": t.session, "TreeId": t.tree_id, "reason": why} for t, why in refused],
        rejects_file=rejected_to,
        damaged=found.damage_report(),
        events=outcome,
        statuses=statuses,
        notices=found.notices,
        seconds=progress.seconds,
    )


def _earlier_events(
    session: Session, store: Path | None, inputs: TreeInputs, progress: Progress
) -> pl.DataFrame | None:
    """Those that the store keeps. Where some may be missing, the user is told."""
    kept = kept_events(store) if store else None
    if store is None:
        inputs.add_notice(NOT_KEPT, progress)
    elif kept is None and has_statuses(session):
        inputs.add_notice(
            "This database has no record of the events that gave its statuses. Pass them again, "
            "with --events or to apply-status, to label the new trees.",
            progress,
        )
    return kept
