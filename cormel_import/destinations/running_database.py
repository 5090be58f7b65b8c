"""Add a keyed source's graph to a running database, over Bolt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from neo4j import Session

from cormel_import.destinations.building import Delivery, open_source
from cormel_import.destinations.server import open_sessions
from cormel_import.engine.keyed.batches import read_batch, relationship_batches
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.engine.spill import SpilledPart, read_spill, spill_part
from cormel_import.errors import CormelError
from cormel_import.graph.indexes import RANGE_KINDS
from cormel_import.graph.schema import TRANSIENT_ID
from cormel_import.graph.tables import STORED_NODE, count_rows
from cormel_import.neo4j.bolt.declared_indexes import (
    IndexPlan,
    apply_plans,
    count_unindexed_vectors,
    plan_indexes,
)
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.keyed.appender import Appender
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.comparer import Comparer
from cormel_import.neo4j.bolt.keyed.node_ids import NodeIds
from cormel_import.neo4j.bolt.write_lock import SessionFactory
from cormel_import.options.groups import DatabaseOptions
from cormel_import.results.feeds import WrittenGraph


@dataclass(frozen=True)
class RunningDatabase:
    """Serves as the destination of the `load` commands with `--append` or `--uri`."""

    options: DatabaseOptions
    # Both hold the database's write lock.
    session: Session
    new_session: SessionFactory
    # If true, a relationship is added even if the database has an identical one.
    all_new: bool

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Read all input, and then write it. A run that is cut short can be repeated."""
        progress = self.options.progress
        with open_source(opener, self.options) as (source, workers, scratch):
            schema = source.schema
            runner = BatchRunner(self.new_session)
            comparer = Comparer(self.session, runner, schema)
            appender = Appender(runner, comparer, schema, NodeIds(scratch / "node-ids"))
            with progress.stage("indexes"):
                plans = plan_indexes(self.session, schema.declared_indexes, is_new_store=False)
                create_indexes(self.session, schema, progress)
                # The append seeks in range indexes. The others are quicker to fill afterwards.
                self._create_declared([plan for plan in plans if plan.wanted.kind in RANGE_KINDS])
            review = comparer.review if comparer.needs_review else None
            write = partial(spill_part, scratch)
            built = source.build(workers, scratch, write, source.finish_needs_keys, review)
            try:
                self._append(appender, built.parts, scratch)
                if later := [plan for plan in plans if plan.wanted.kind not in RANGE_KINDS]:
                    with progress.stage("indexes"):
                        self._create_declared(later)
            except BaseException as error:
                advice = "" if self.all_new else " Run again to add the rest."
                if any(TRANSIENT_ID in label.key for label in schema.labels.values()):
                    advice = " Delete it before you run again, since its nodes have no key."
                error.add_note(f"Some of the graph may be in the database.{advice}")
                raise
        written = WrittenGraph(
            count_rows(appender.nodes.items(), schema.labels),
            count_rows(appender.relationships.items(), schema.types),
            already_there=appender.relationship_rows - appender.relationships.total(),
            changed_nodes={
                label: count for label, count in appender.changed_nodes.items() if count
            },
        )
        return Delivery(written, built.details)

    def _create_declared(self, plans: list[IndexPlan]) -> None:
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

    def _append(self, appender: Appender, parts: list[SpilledPart], scratch: Path) -> None:
        progress = self.options.progress
        node_tables = []
        for part in parts:
            for label, path in part.nodes.items():
                rows = read_spill(path)
                if STORED_NODE in rows:
                    appender.add_reviewed(rows)
                else:
                    node_tables.append((label, path))
        batches = relationship_batches(parts, scratch)
        with progress.stage("append nodes", len(node_tables)):
            for label, path in node_tables:
                appender.add_nodes(label, read_spill(path))
                progress.advance()
        with progress.stage("append relationships", len(batches)):
            for batch in batches:
                appender.add_relationships(batch.table, read_batch(batch), self.all_new)
                progress.advance()


@contextmanager
def open_running_database(options: DatabaseOptions, all_new: bool) -> Iterator[RunningDatabase]:
    """Connect to the database, and hold its write lock for the length of the block."""
    with open_sessions(options, writing=True) as new_session, new_session() as session:
        yield RunningDatabase(options, session, new_session, all_new)
