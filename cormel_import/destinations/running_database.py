"""Write a keyed source's graph to a running database, over Bolt: as an append, or as a sync.

Both build the graph, plan all their changes, and only then write. A run that is cut short can be
repeated.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from neo4j import Session

from cormel_import.destinations.building import Delivery, open_source
from cormel_import.destinations.server import open_sessions
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.engine.spill import spill_part
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError, SyncRefusedError
from cormel_import.graph.indexes import RANGE_KINDS
from cormel_import.graph.schema import TRANSIENT_ID, GraphSchema
from cormel_import.neo4j.bolt.declared_indexes import (
    IndexPlan,
    apply_plans,
    count_unindexed_vectors,
    plan_indexes,
)
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.keyed.append_planner import AppendPlanner
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.change_writer import ChangeWriter
from cormel_import.neo4j.bolt.keyed.changes import Change
from cormel_import.neo4j.bolt.keyed.planner import Planner
from cormel_import.neo4j.bolt.keyed.sync.examples import find_examples
from cormel_import.neo4j.bolt.keyed.sync.guards import DeletionLimit
from cormel_import.neo4j.bolt.keyed.sync.outcome import SyncOutcome, review_plan
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.options.groups import DatabaseOptions
from cormel_import.options.tables_sync import TablesSync
from cormel_import.results.feeds import WrittenGraph
from cormel_import.results.manifest import SourceDetails
from cormel_import.results.tables_sync import ChangeExample


class SyncDelivery(NamedTuple):
    """Holds what a sync did or would do, and what the source reported about its input."""

    outcome: SyncOutcome
    examples: list[ChangeExample]
    details: SourceDetails


@dataclass(frozen=True)
class RunningDatabase:
    """Serves as the destination of `tables sync`, and of `load` with `--append` or `--uri`."""

    options: DatabaseOptions | TablesSync
    # Both hold the database's write lock.
    session: Session
    runner: BatchRunner
    # If true, an append adds a relationship even if the database has an identical one.
    all_new: bool

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Append the source's graph."""
        with open_source(opener, self.options) as (source, workers, scratch):
            schema = source.schema
            planner = AppendPlanner(self.session, self.runner, schema, scratch, self.all_new)
            index_plans = plan_indexes(self.session, schema.declared_indexes, is_new_store=False)
            # An append seeks in the range indexes.
            self._create_range_indexes(schema, index_plans)
            details = self._plan(planner, source, workers, scratch)
            writer = ChangeWriter(planner, adds_up=self.all_new)
            advice = "" if self.all_new else " Run again to add the rest."
            if any(TRANSIENT_ID in label.key for label in schema.labels.values()):
                advice = " Delete it before you run again, since its nodes have no key."
            note = f"Some of the graph may be in the database.{advice}"
            with _noting_failure(note), source.writing():
                writer.write(self.options.progress)
                self._create_other_indexes(index_plans)
        created = writer.created_relationships
        written = WrittenGraph(
            {label: planner.changes.count(label, Change.CREATE_NODES) for label in schema.labels},
            {name: created[name] for name in schema.types},
            already_there=sum(planner.relationship_rows.values()) - created.total(),
            changed_nodes=dict(+writer.merged_nodes),
        )
        return Delivery(written, details)

    def sync(
        self, opener: SourceOpener[KeyedSource], limit: DeletionLimit, detach: bool, dry_run: bool
    ) -> SyncDelivery:
        """Make what the source owns equal to its graph, unless a guard refuses that."""
        with open_source(opener, self.options) as (source, workers, scratch):
            schema = source.schema
            ownership = source.ownership
            assert ownership is not None, "Only a source that knows what it owns can be synced."
            planner = SyncPlanner(self.session, self.runner, schema, scratch, ownership)
            index_plans = plan_indexes(self.session, schema.declared_indexes, is_new_store=False)
            if planner.searched_labels and not dry_run:
                searched = {label: schema.labels[label] for label in planner.searched_labels}
                self._create_range_indexes(replace(schema, labels=searched), [])
            details = self._plan(planner, source, workers, scratch)
            outcome = review_plan(planner, limit, detach)
            if dry_run:
                return SyncDelivery(outcome, find_examples(planner), details)
            if outcome.refusals:
                raise SyncRefusedError(outcome.refusals)
            note = "The graph may be partly synced. Run again to finish it."
            with _noting_failure(note), source.writing():
                ChangeWriter(planner, ownership.labels).write(self.options.progress)
                # The other indexes come last, since only the deletions may make a key unique.
                self._create_range_indexes(schema, index_plans)
                self._create_other_indexes(index_plans)
        return SyncDelivery(outcome, [], details)

    def _plan(
        self, planner: Planner, source: KeyedSource, workers: Workers, scratch: Path
    ) -> SourceDetails:
        """Build the graph and compare it with the database. Return what the source reports."""
        write = partial(spill_part, scratch)
        built = source.build(workers, scratch, write, source.finish_needs_keys, planner.review)
        planner.plan(built.parts, self.options.progress)
        return built.details

    def _create_range_indexes(self, schema: GraphSchema, plans: list[IndexPlan]) -> None:
        """Create the constraints and the range indexes."""
        with self.options.progress.stage("indexes"):
            create_indexes(self.session, schema, self.options.progress)
            self._apply([plan for plan in plans if plan.wanted.kind in RANGE_KINDS])

    def _create_other_indexes(self, plans: list[IndexPlan]) -> None:
        """Create the indexes that no write needs, and that are quicker to build afterwards."""
        if others := [plan for plan in plans if plan.wanted.kind not in RANGE_KINDS]:
            with self.options.progress.stage("indexes"):
                self._apply(others)

    def _apply(self, plans: list[IndexPlan]) -> None:
        progress = self.options.progress
        if failures := apply_plans(self.session, plans, progress):
            lines = (f"The index {name} cannot be built: {why}" for name, why in failures.items())
            raise CormelError("\n".join(lines))
        for index, _ in plans:
            if count := count_unindexed_vectors(self.session, index):
                progress.notify(
                    f"The index {index.name} leaves out {count:,} of the stored nodes, whose "
                    f"{index.properties[0]} is no vector of its length."
                )


@contextmanager
def open_running_database(
    options: DatabaseOptions | TablesSync, all_new: bool = False
) -> Iterator[RunningDatabase]:
    """Connect to the database, and hold its write lock for the length of the block."""
    with open_sessions(options, writing=True) as new_session, new_session() as session:
        yield RunningDatabase(options, session, BatchRunner(new_session), all_new)


@contextmanager
def _noting_failure(note: str) -> Iterator[None]:
    """Add a note to whatever ends the block early."""
    try:
        yield
    except BaseException as error:
        error.add_note(note)
        raise
