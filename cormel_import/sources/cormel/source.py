"""Implement `Source` for CorMel trees and their events, on CorMel's own resolver."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from cormel_import.engine.source import BuildOutput
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSize
from cormel_import.graph.tables import PartWriter
from cormel_import.results.manifest import SourceDetails, SourceOptions
from cormel_import.sources.cormel.avro.extraction import copy_matching, named_trees, tree_keys
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SCHEMA, segment_labels
from cormel_import.sources.cormel.resolver.pipeline import build_graph
from cormel_import.sources.cormel.resolver.size_estimate import estimate_size
from cormel_import.sources.events.accounting import EventReports, account_for_events
from cormel_import.sources.events.stored_events import save_stored_events

PartT = TypeVar("PartT")


@dataclass(frozen=True)
class TreeSource:
    """Builds the graph of all the trees or, with `filter_first`, of those that events name."""

    inputs: TreeInputs
    filter_first: bool
    skip_ae: bool
    event_reports: EventReports

    schema = SCHEMA

    def __post_init__(self) -> None:
        if self.filter_first and not self.inputs.event_files:
            raise CormelError(
                "--filter-first needs events: put them in the folder, or pass --events."
            )
        self.event_reports.check(self.inputs.events)

    @property
    def paths(self) -> list[Path]:
        """Return the files of trees, and then those of events."""
        return self.inputs.paths

    @property
    def options(self) -> SourceOptions:
        """Return the options that change the graph."""
        return {"filter_first": self.filter_first, "skip_ae": self.skip_ae}

    @property
    def can_reuse(self) -> bool:
        """Return False if the build must also write event reports, or name damaged files."""
        return self.event_reports == EventReports() and not self.inputs.damaged

    def estimate(self) -> GraphSize | None:
        """Estimate the graph's size. The trees that events name are always few."""
        if self.filter_first:
            return None
        return estimate_size(self.inputs.trees, segment_labels(self.skip_ae))

    def build(
        self, workers: Workers, scratch: Path, write: PartWriter[PartT]
    ) -> BuildOutput[PartT]:
        """Build the graph with the events' statuses, and account for every event."""
        inputs = self.inputs
        events = inputs.events
        trees_read = None
        if self.filter_first and events is not None:
            copy = copy_matching(inputs, named_trees(events), workers, scratch)
            inputs = copy.inputs
            trees_read = copy.read
        built = build_graph(inputs, segment_labels(self.skip_ae), workers, scratch, write)
        trees_taken = built.trees_by_file
        trees_read = trees_read or trees_taken
        event_account = None
        if events is not None:
            all_keys = partial(tree_keys, self.inputs, workers)
            event_account = account_for_events(events, built.matches, all_keys, self.event_reports)
        if not built.distinct_trees:
            if event_account and self.filter_first:
                raise CormelError(
                    f"No event names a tree of the input: {event_account.why_none_matched}."
                )
            raise CormelError(f"There are no trees in {', '.join(map(str, trees_taken))}.")
        details: SourceDetails = {
            "trees": sum(trees_taken.values()),
            "distinct_trees": built.distinct_trees,
            "key_clashes": built.key_clashes,
            "statuses": built.statuses,
            "events": event_account.as_counts() if event_account else None,
        }
        return BuildOutput(
            built.parts,
            built.duplicates_merged,
            inputs={
                path: {"trees": trees_read[path], "trees_taken": taken}
                for path, taken in trees_taken.items()
            },
            event_files={path: {"events": len(rows)} for path, rows in inputs.event_files.items()},
            damaged=inputs.damage_report(),
            details=details,
            is_whole=not inputs.damaged,
        )

    def save_in_store(self, store: Path) -> None:
        """Keep the events in the store, so that trees which are appended later get statuses."""
        save_stored_events(store, self.inputs.events)
