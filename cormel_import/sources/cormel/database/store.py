"""Implement `TraceStore` for a running database of CorMel trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl
from neo4j import Session

from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel.avro.extraction import named_trees
from cormel_import.sources.cormel.batch import TERMS, TreeBatch
from cormel_import.sources.cormel.database.statuses import has_statuses
from cormel_import.sources.cormel.database.subgraph import read_subgraph
from cormel_import.sources.cormel.database.summaries import summarise_stored_trees
from cormel_import.sources.cormel.dcx_ids import notify_missing
from cormel_import.sources.cormel.inputs import read_event_inputs
from cormel_import.sources.cormel.model import (
    MESSAGE_RELATIONSHIPS,
    U,
    relationship_types,
    segment_labels,
)
from cormel_import.sources.cormel.redaction import BOOKING_FIELD
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, FailureRule
from cormel_import.tracing.store import Detail, ReportInput, StoreDiagnostics
from cormel_import.tracing.summaries import KEY_HASH, SummaryRequest

# Reading this many trees is enough to tell how many nodes a tree has.
_PROBE_TREES = 300
_STAGE = "read the database"


@dataclass(frozen=True)
class TreeDatabaseStore:
    """Represents a view of some of a database's trees. `TraceStore` documents its methods."""

    session: Session
    settings: InputSettings
    # The sorted TreeKeys of the trees in this view, or None for all trees.
    tree_keys: list[int] | None = None

    terms = TERMS

    def count(self) -> int:
        """Return the number of trees."""
        return len(self._keys())

    def is_empty(self) -> bool:
        """Return True if the view has no tree."""
        return not self._keys()

    def diagnostics(self) -> StoreDiagnostics:
        """Return nothing, since a database has no damaged files."""
        return StoreDiagnostics()

    def default_failure_rule(self) -> FailureRule:
        """Return the rule of events if any tree in the database has a status."""
        if not has_statuses(self.session):
            return FailureRule(ERRORS)
        (some_ok,) = self.session.run(f"RETURN EXISTS {{ (:{U} {{TreeStatus: 'OK'}}) }}").value()
        return FailureRule(EVENTS, events_report_ok=some_ok)

    def named_by_events(self) -> Self:
        """Return the trees that the event files name or, without any, those that have a status."""
        if not self.settings.events:
            query = f"MATCH (u:{U}) WHERE u.TreeStatus IS NOT NULL RETURN u.TreeKey"
            return self._narrowed(self.session.run(query).value())
        _, events = read_event_inputs(self.settings.events, self.settings.progress)
        named = named_trees(events)
        stored = self._trees_of_sessions(named["DcxId"].unique().to_list())
        return self._narrowed(stored.join(named, on=named.columns, how="semi")["TreeKey"].to_list())

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Return the trees of the sessions with these DcxIds."""
        stored = self._trees_of_sessions(ids)
        notify_missing(ids, stored, self.settings.progress)
        return self._narrowed(stored["TreeKey"].to_list())

    def summaries(self, request: SummaryRequest) -> pl.DataFrame:
        """Query the requested columns. The keys alone need no query of each tree."""
        if request.needs_only_keys:
            return pl.Series(KEY_HASH, self._keys(), pl.UInt64).to_frame()
        with self.settings.progress.stage(_STAGE):
            return summarise_stored_trees(self.session, self.tree_keys, request)

    def subset(self, summaries: pl.DataFrame) -> Self:
        """Return the trees of these summaries, whose key hashes are TreeKeys."""
        return replace(self, tree_keys=summaries[KEY_HASH].sort().to_list())

    def estimate_nodes(self, detail: Detail) -> float:
        """Extrapolate from evenly spaced trees. Of a few trees, return only their number."""
        keys = self._keys()
        if len(keys) <= _PROBE_TREES:
            return len(keys)
        probe = keys[:: len(keys) // _PROBE_TREES]
        nodes = sum(map(len, self._read_graph(probe, detail).nodes.values()))
        return nodes * len(keys) / len(probe)

    def read(self, detail: Detail) -> TreeBatch:
        """Read the trees, with their properties as they are stored."""
        return TreeBatch(self._read_graph(self._keys(), detail))

    def read_for_report(self, summaries: pl.DataFrame, rule: FailureRule) -> ReportInput:
        """Read these trees, with the booking references of all the database's trees masked."""
        graph = self.subset(summaries).read(Detail()).graph
        if rule.kind != EVENTS:
            # The statuses play no part in such a report, just as event files would not.
            nodes = {
                label: rows.drop("TreeStatus", "TransactionStatus", strict=False)
                for label, rows in graph.nodes.items()
            }
            graph = replace(graph, nodes=nodes)
        hashes = summaries.select(KEY_HASH, pl.col(KEY_HASH).cast(pl.Int64).alias(TRACE_KEY))
        query = f"MATCH (u:{U}) RETURN DISTINCT toStringOrNull(u.{BOOKING_FIELD})"
        references = pl.Series(self.session.run(query).value(), dtype=pl.String)
        return TreeBatch(graph).report_input(hashes, references, rule)

    def _keys(self) -> Sequence[int]:
        if self.tree_keys is not None:
            return self.tree_keys
        # TreeKeys count from 1 without gaps. This form of query takes the largest from the index.
        query = f"MATCH (u:{U}) WHERE u.TreeKey > 0 RETURN u.TreeKey AS k ORDER BY k DESC LIMIT 1"
        return range(1, max(self.session.run(query).value(), default=0) + 1)

    def _narrowed(self, tree_keys: list[int]) -> Self:
        keys = set(tree_keys)
        if self.tree_keys is not None:
            keys.intersection_update(self.tree_keys)
        return replace(self, tree_keys=sorted(keys))

    def _trees_of_sessions(self, dcx_ids: Sequence[str]) -> pl.DataFrame:
        query = f"MATCH (u:{U}) WHERE u.DcxId IN $ids RETURN u.DcxId, u.TreeId, u.TreeKey"
        rows = self.session.run(query, ids=list(dcx_ids)).values()
        schema = {"DcxId": pl.String, "TreeId": pl.Int64, "TreeKey": pl.Int64}
        return pl.DataFrame(rows, schema, orient="row")

    def _read_graph(self, tree_keys: Sequence[int], detail: Detail) -> GraphPart:
        types = relationship_types(segment_labels(skip_ae=not detail.ae_segments))
        if detail.messages:
            types += MESSAGE_RELATIONSHIPS.values()
        with self.settings.progress.stage(_STAGE):
            return read_subgraph(self.session, tree_keys, types)
