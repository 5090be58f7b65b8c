"""Implement `FileStore` for Avro and JSON files of CorMel trees.

Narrowing the store copies the wanted trees, byte for byte, into Avro files in the scratch folder.
Later passes then read only those copies.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.recursion import run_with_deep_stack
from cormel_import.results.events import EventAccount
from cormel_import.sources.cormel.avro import conversion, extraction
from cormel_import.sources.cormel.batch import TERMS, TreeBatch
from cormel_import.sources.cormel.dcx_ids import notify_missing
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import U, segment_labels
from cormel_import.sources.cormel.redaction import BOOKING_FIELD
from cormel_import.sources.cormel.resolver.in_memory import build_graph_in_memory
from cormel_import.sources.cormel.resolver.size_estimate import estimate_size
from cormel_import.sources.cormel.styles import without_messages
from cormel_import.sources.cormel.summaries import key_hashes, summarise_trees
from cormel_import.sources.events.accounting import EventReports, account_for_events
from cormel_import.sources.events.event_table import drop_repeats
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, FailureRule
from cormel_import.tracing.store import Detail, ReportInput, StoreDiagnostics
from cormel_import.tracing.summaries import KEY_HASH, SummaryRequest

WRITERS = {
    ".avro": conversion.join_avro,
    ".jsonl": conversion.write_json_lines,
    ".ndjson": conversion.write_json_lines,
    ".json": conversion.write_json_list,
}


@dataclass
class TreeFileStore:
    """Holds a view of some of the trees in the input files. `TraceStore` documents its methods."""

    inputs: TreeInputs
    workers: Workers
    scratch: Path
    event_reports: EventReports = field(default_factory=EventReports)
    # The rest describes how this view was narrowed, and what its passes have found.
    is_copy: bool = False
    is_narrowed_by_id: bool = False
    event_account: EventAccount | None = None
    # The booking references of the trees outside this view, or None if they are unknown.
    other_references: list[pl.Series] | None = field(default_factory=list)
    trees_per_file: dict[Path, int] | None = None
    # The KEY_HASH of each record of each split, as of the last call to `summaries`.
    hashes_per_split: dict[FileSplit, pl.Series] = field(default_factory=dict)

    terms = TERMS

    @property
    def paths(self) -> list[Path]:
        """Return the files of trees and of events."""
        return self.inputs.paths

    def count(self) -> int:
        """Return the number of records in the files that are not damaged."""
        if self.trees_per_file is None:
            self.trees_per_file = extraction.count_trees(self.inputs, self.workers)
        return sum(self.trees_per_file[file.path] for file in self.inputs.undamaged_trees())

    def is_empty(self) -> bool:
        """Return True if the files have no record."""
        return not self.count()

    def diagnostics(self) -> StoreDiagnostics:
        """Return the damaged files, the incomplete event files and the account of the events."""
        damaged = self.inputs.damage_report()
        return StoreDiagnostics(damaged, self.inputs.warnings, self.event_account)

    def default_failure_rule(self) -> FailureRule:
        """Return the rule of events if there are event files, and otherwise that of errors."""
        events = self.inputs.events
        if events is None:
            return FailureRule(ERRORS)
        # A few sessions may have no OK event, although the events do mark other trees OK.
        return FailureRule(
            EVENTS, events_report_ok=self.is_narrowed_by_id and "OK" in events["Status"]
        )

    def named_by_events(self) -> Self:
        """Copy the trees that events name, and account for every event."""
        events = self.inputs.events
        if events is None:
            return self
        wanted = extraction.named_trees(events)
        copy = extraction.copy_matching(
            self.inputs, wanted, self.workers, self.scratch, collect=BOOKING_FIELD
        )
        self.trees_per_file = copy.read
        matches = extraction.find_matches(copy.inputs, events, self.workers)
        all_keys = partial(extraction.tree_keys, self.inputs, self.workers)
        return replace(
            self._view_of(copy),
            event_account=account_for_events(events, matches, all_keys, self.event_reports),
            other_references=copy.collected if not self.is_copy else None,
        )

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Copy the trees of the sessions with these DcxIds."""
        sessions = pl.DataFrame({"DcxId": list(ids)})
        copy = extraction.copy_matching(self.inputs, sessions, self.workers, self.scratch)
        self.trees_per_file = copy.read
        notify_missing(ids, extraction.tree_keys(copy.inputs, self.workers), self.workers.progress)
        return replace(self._view_of(copy), is_narrowed_by_id=True)

    def summaries(self, request: SummaryRequest) -> pl.DataFrame:
        """Decode every tree, and remember where each one is for `subset`."""
        summaries, self.hashes_per_split = summarise_trees(self.inputs, request, self.workers)
        self.trees_per_file = dict.fromkeys((file.path for file in self.inputs.trees), 0)
        for split, hashes in self.hashes_per_split.items():
            self.trees_per_file[split.file.path] += len(hashes)
        return summaries

    def subset(self, summaries: pl.DataFrame) -> Self:
        """Copy every record of these trees."""
        return self._view_of(self._copy_summarised(summaries))

    def estimate_nodes(self, detail: Detail) -> float:
        """Extrapolate from the first blocks of a few files."""
        # Counting finds the damaged files, which the estimate could not skip.
        self.count()
        return estimate_size(self.inputs.trees, segment_labels(not detail.ae_segments)).nodes

    def read(self, detail: Detail) -> TreeBatch:
        """Build the trees' graph, with the statuses that the events give."""
        with self.workers.progress.stage("build the graph"):
            graph = build_graph_in_memory(
                self.inputs, segment_labels(skip_ae=not detail.ae_segments)
            )
        return TreeBatch(graph if detail.messages else without_messages(graph))

    def read_for_report(self, summaries: pl.DataFrame, rule: FailureRule) -> ReportInput:
        """Read these trees, with the booking references of all the input's trees masked."""
        assert self.other_references is not None, "This view cannot be masked completely."
        copy = self._copy_summarised(summaries, collect=BOOKING_FIELD)
        batch = self._view_of(copy).read(Detail(messages=True))
        roots = batch.graph.nodes[U]
        hashes = roots.select(pl.col("TreeKey").alias(TRACE_KEY), key_hashes(roots)).unique()
        references = [pl.Series(dtype=pl.String), *self.other_references, *copy.collected]
        events = self.inputs.events
        if events is not None:
            events = drop_repeats(events)
            events = events.with_columns(
                key_hashes(events.with_columns(pl.col("TreeId").fill_null(0)))
            )
        report_input = batch.report_input(hashes, pl.concat(references), rule, events)
        return replace(report_input, event_files=list(self.inputs.event_files))

    def copy_to_file(self, path: Path) -> None:
        """Write the trees as Avro, JSON Lines or a JSON list."""
        files = self._joinable_inputs().trees
        with self.workers.progress.stage("write"):
            run_with_deep_stack(partial(WRITERS[path.suffix.lower()], files, path))

    def copy_to_folder(self, folder: Path) -> None:
        """Write one Avro file for each input file, under that file's name."""
        files = self._joinable_inputs().trees
        names = _output_names([file.path for file in files])
        with self.workers.progress.stage("write"):
            for file, name in zip(files, names, strict=True):
                conversion.join_avro([file], folder / name)

    def _joinable_inputs(self) -> TreeInputs:
        """Return copies that share one sync marker, so that they can be joined as bytes."""
        if self.is_copy:
            return self.inputs
        copy = extraction.copy_all(self.inputs, self.workers, self.scratch)
        self.trees_per_file = copy.read
        return copy.inputs

    def _copy_summarised(
        self, summaries: pl.DataFrame, collect: str | None = None
    ) -> extraction.CopiedTrees:
        hashes = list(self.hashes_per_split.values())
        is_wanted = pl.concat(hashes).is_in(summaries[KEY_HASH].implode()).to_numpy()
        split_ends = np.cumsum([len(split_hashes) for split_hashes in hashes])
        rows = [np.flatnonzero(flags) for flags in np.split(is_wanted, split_ends[:-1])]
        rows_per_split = dict(zip(self.hashes_per_split, rows, strict=True))
        return extraction.copy_rows(
            self.inputs, rows_per_split, self.workers, self.scratch, collect
        )

    def _view_of(self, copy: extraction.CopiedTrees) -> Self:
        return replace(
            self,
            inputs=copy.inputs,
            is_copy=True,
            other_references=None,
            trees_per_file=copy.kept,
            hashes_per_split={},
        )


def _output_names(paths: list[Path]) -> list[str]:
    """Return a different Avro file name for each input."""
    names = [path.name if path.suffix.lower() == ".avro" else f"{path.stem}.avro" for path in paths]
    if len(set(names)) < len(names):
        # The parts of a partitioned folder have the same names in each partition.
        partitions = [[part for part in path.parent.parts if "=" in part] for path in paths]
        names = ["_".join([*parts, name]) for parts, name in zip(partitions, names, strict=True)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise CormelError(f"{count} inputs would be written as {name}. Name a file with --out.")
    return names
