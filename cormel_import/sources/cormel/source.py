"""CorMel trees and their events as a source, on their own resolver."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cormel_import.engine.source import Built
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSize
from cormel_import.graph.tables import Write
from cormel_import.sources.cormel.avro.extraction import keep_matching, named_trees, tree_keys
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SCHEMA, segment_labels
from cormel_import.sources.cormel.resolver.pipeline import build_graph
from cormel_import.sources.cormel.resolver.size_estimate import estimate_size
from cormel_import.sources.events.accounting import EventReports, account
from cormel_import.sources.events.stored_events import keep_events

R = TypeVar("R")


@dataclass(frozen=True)
class TreeSource:
    inputs: TreeInputs
    filter_first: bool
    skip_ae: bool
    reports: EventReports
    schema = SCHEMA

    def __post_init__(self) -> None:
        if self.filter_first and not self.inputs.event_files:
            raise CormelError(
                "--filter-first needs events: put them in the folder, or pass --events."
            )
        self.reports.check(self.inputs.events)

    @property
    def paths(self) -> list[Path]:
        return self.inputs.paths

    @property
    def options(self) -> dict[str, Any]:
        return {"filter_first": self.filter_first, "skip_ae": self.skip_ae}

    @property
    def can_reuse(self) -> bool:
        return self.reports == EventReports() and not self.inputs.damaged

    def estimate(self) -> GraphSize | None:
        labels = segment_labels(self.skip_ae)
        return None if self.filter_first else estimate_size(self.inputs.trees, labels)

    def build(self, workers: Workers, scratch: Path, write: Write[R]) -> Built[R]:
        inputs, events = self.inputs, self.inputs.events
        unfiltered, read = list(inputs.trees), None
        if self.filter_first and events is not None:
            read = keep_matching(inputs, named_trees(events), workers, scratch).read
        built = build_graph(inputs, segment_labels(self.skip_ae), workers, scratch, write)
        taken, outcome = built.trees_by_file, None
        if events is not None:
            undamaged = TreeInputs(trees=[file for file in unfiltered if file.path in taken])
            outcome = account(
                events, built.matches, partial(tree_keys, undamaged, workers), self.reports
            )
        if not built.distinct_trees:
            if outcome and self.filter_first:
                raise CormelError(
                    f"No event names a tree of the input: {outcome.why_none_matched}."
                )
            raise CormelError(f"There are no trees in {', '.join(map(str, taken))}.")
        files = {
            "inputs": {p: {"trees": (read or taken)[p], "trees_taken": taken[p]} for p in taken},
            "event_files": {p: {"events": len(table)} for p, table in inputs.event_files.items()},
        }
        details = {
            "trees": sum(taken.values()),
            "distinct_trees": built.distinct_trees,
            "key_clashes": built.key_clashes,
            "statuses": built.statuses,
            "events": asdict(outcome) if outcome else None,
        }
        damaged = inputs.damage_report()
        return Built(built.parts, built.duplicates_merged, files, damaged, details, not damaged)

    def keep(self, store: Path) -> None:
        keep_events(store, self.inputs.events)
