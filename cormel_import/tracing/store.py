"""Define the `TraceStore` protocol, through which commands read traces of any kind.

There are four implementations: CorMel files, span files, a CorMel database and a span database.
A store is a view of some traces. The methods that narrow it return a new view, which is valid for
as long as the first one is open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from cormel_import.choices import TraceNoun
from cormel_import.graph.tables import GraphPart
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.results.events import EventAccount
from cormel_import.tracing.activity import Recording
from cormel_import.tracing.calls import CallTable
from cormel_import.tracing.failure_rules import FailureRule
from cormel_import.tracing.narrowing import Narrowing
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.styles import Palette, StyledTraces
from cormel_import.tracing.summaries import SummaryRequest


@dataclass(frozen=True)
class Terms:
    """Holds the words and limits in which the kinds of trace differ."""

    noun: TraceNoun
    # The options to suggest to a user who has selected too many traces.
    selection_hint: str
    # What to tell a user who asks for a report by events, and has none.
    events_hint: str
    # The options that make no sense for this kind, and the error for one of them, with `{flag}`.
    unsupported_options: tuple[str, ...]
    unsupported_option_error: str
    # The largest export that yEd and Gephi can be expected to open.
    max_export_nodes: int


@dataclass(frozen=True)
class Detail:
    """Says what to read of some traces, besides their calls."""

    # The attributes of spans and resources. CorMel's fields are always read.
    attributes: bool = False
    # Span events, or CorMel's Error and Warning nodes.
    messages: bool = False
    # CorMel's A and E segments.
    ae_segments: bool = False
    # The log lines of distributed traces.
    logs: bool = False


@dataclass(frozen=True)
class StoreDiagnostics:
    """Holds what a store has noticed about its input so far."""

    damaged: list[DamagedFile] = field(default_factory=list)
    # Sentences on what the input admits to lack, such as the later pages of a search.
    warnings: list[str] = field(default_factory=list)
    # What became of the events, once they have been matched with the traces.
    events: EventAccount | None = None


class TraceBatch(Protocol):
    """Holds some traces in memory, and gives them in the form that each consumer needs."""

    def styled(self, palette: Palette) -> StyledTraces:
        """Return the nodes and edges to draw."""

    def export_graph(self) -> GraphPart:
        """Return the same nodes and edges with all their properties, and each edge's TRACE_KEY."""

    def call_table(self, peers: Mapping[str, str] | None = None) -> CallTable:
        """Return the calls. Without `peers`, the batch itself tells which service each peer is."""

    def attribute_tables(self) -> list[pl.DataFrame]:
        """Return the tables of attributes, also of those that the call table leaves out."""


class Masker(Protocol):
    """Hides private values from a report, and translates between masked and real values."""

    def mask_summaries(self, summaries: pl.DataFrame) -> pl.DataFrame:
        """Return the summaries with their services and operations masked as in the call table."""

    def unmask(self, condition: Condition) -> Condition:
        """Return the condition with the values that the input has."""

    def redact(self, text: str) -> str:
        """Mask a text that takes no part in the search for findings."""

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Mask a table such that texts which differ only in a private value become equal."""


class FindingQuery(Protocol):
    """Writes the Cypher that the report gives for a finding."""

    def __call__(self, condition: Condition, *, narrowing: Narrowing = ...) -> str:
        """Return a query for the traces that meet a condition, of those that are kept."""


@dataclass(frozen=True)
class ReportInput:
    """Holds all that the report needs of the traces which it compares."""

    calls: CallTable
    # TRACE_KEY and KEY_HASH, which join the call table to the summaries.
    key_hashes: pl.DataFrame
    cypher: FindingQuery
    attribute_tables: Sequence[pl.DataFrame] = ()
    # The source's own maskers, which have already been applied to `calls`.
    maskers: Sequence[Masker] = ()
    # This is given if the spans of one service can be missing for a while.
    recording: Recording | None = None
    # The application events of the input, each once and with its tree's KEY_HASH, and their files.
    events: pl.DataFrame | None = None
    event_files: Sequence[Path] = ()
    # A sentence on what the source has left out of the page.
    footnote: str = ""


class TraceStore(Protocol):
    """Gives access to some traces, in files or in a database."""

    @property
    def terms(self) -> Terms:
        """Return the words and limits of this kind of trace."""

    def count(self) -> int:
        """Return the number of traces."""

    def is_empty(self) -> bool:
        """Return True if there is no trace. This may be much quicker than `count`."""

    def diagnostics(self) -> StoreDiagnostics:
        """Return what has been noticed about the input so far."""

    def default_failure_rule(self) -> FailureRule:
        """Return the rule of events if the traces have any, and otherwise that of errors."""

    def named_by_events(self) -> Self:
        """Return the traces that application events name, or all if there are no events."""

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Return the traces with these ids, and tell the user of ids that match none."""

    def summaries(self, request: SummaryRequest) -> pl.DataFrame:
        """Return a row for each trace, as the module `summaries` describes."""

    def subset(self, summaries: pl.DataFrame) -> Self:
        """Return the traces in some rows of this very store's summaries."""

    def estimate_nodes(self, detail: Detail) -> float:
        """Return roughly how many nodes `read` would give, without reading them all."""

    def read(self, detail: Detail) -> TraceBatch:
        """Read all the traces into memory."""

    def read_for_report(self, summaries: pl.DataFrame, rule: FailureRule) -> ReportInput:
        """Read the traces in some rows of this store's summaries, for a report by this rule."""


class FileStore(TraceStore, Protocol):
    """Gives access to traces in files, which can also be copied as they are."""

    @property
    def paths(self) -> list[Path]:
        """Return the input files."""

    def copy_to_file(self, path: Path) -> None:
        """Write the traces to one file, in the format that its extension names."""

    def copy_to_folder(self, folder: Path) -> None:
        """Write the traces into an empty folder."""
