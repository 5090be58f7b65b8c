"""Declare the results of the commands that take CorMel trees or distributed traces.

Each command has one result type for both kinds of input, and its `kind` says which was read.
A count that does not apply to that kind is 0 or empty, and `--json` leaves it out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from cormel_import.choices import TraceNoun
from cormel_import.results.database import ServerStatus
from cormel_import.results.diagnostics import Diagnostics
from cormel_import.results.events import EventAccount, EventCounts, StatusCounts
from cormel_import.results.manifest import ManifestFile, SourceOptions

# The metadata of a field that `--json` prints for one kind of input only.
FOR_TREES = {"kind": "tree"}
FOR_TRACES = {"kind": "trace"}


@dataclass(frozen=True, kw_only=True)
class SpanCounts:
    """Holds what an input of distributed traces holds."""

    traces: int = field(default=0, metadata=FOR_TRACES)
    # The traces that have a failed span, and those that lack some of their spans.
    failed: int = field(default=0, metadata=FOR_TRACES)
    incomplete: int = field(default=0, metadata=FOR_TRACES)
    spans: int = field(default=0, metadata=FOR_TRACES)
    # Exact copies of a span, which count once.
    repeats: int = field(default=0, metadata=FOR_TRACES)
    # Different spans with the same id, which got a suffix.
    id_clashes: int = field(default=0, metadata=FOR_TRACES)
    # The distinct log lines that belong to one of the traces, and the others, which are skipped.
    logs: int = field(default=0, metadata=FOR_TRACES)
    logs_without_trace: int = field(default=0, metadata=FOR_TRACES)
    # OTLP's messages that are skipped whole: those of metrics, and of logs without trace ids.
    other_signals: int = field(default=0, metadata=FOR_TRACES)


def span_count_fields(counts: Mapping[str, int]) -> Mapping[str, Any]:
    """Return a source's counts as the keyword arguments that fill a result's `SpanCounts`."""
    return {count.name: counts.get(count.name, 0) for count in fields(SpanCounts)}


@dataclass(frozen=True, kw_only=True)
class TraceGraph(Diagnostics, SpanCounts):
    """Holds the graph that `build_csv` or `load` made. Most fields are those of its `Manifest`."""

    kind: TraceNoun
    format_version: int
    made_by: str
    fingerprint: str | None
    options: SourceOptions
    inputs: list[ManifestFile]
    nodes: dict[str, int]
    relationships: dict[str, int]
    duplicates_merged: dict[str, int]
    # Span links that lead to spans which are not loaded, and so are no relationships.
    loose_links: int = field(metadata=FOR_TRACES)
    event_files: list[ManifestFile] = field(metadata=FOR_TREES)
    trees: int = field(metadata=FOR_TREES)
    # Trees with the same DcxId and TreeId count once here.
    distinct_trees: int = field(metadata=FOR_TREES)
    # By label, the different segments with the same key, which got a suffix.
    key_clashes: dict[str, int] = field(metadata=FOR_TREES)
    statuses: StatusCounts = field(metadata=FOR_TREES)
    events: EventCounts | None = field(metadata=FOR_TREES)


@dataclass(frozen=True, kw_only=True)
class BuildCsvResult(TraceGraph):
    """Holds the result of `build_csv`."""

    out: str
    # The name of a file of Cypher in `out` that must be run after the import, if there is one.
    mending: str | None


@dataclass(frozen=True, kw_only=True)
class LoadResult(TraceGraph):
    """Holds the result of `load`."""

    server: ServerStatus
    # True if the CSVs of an earlier run on the same input were imported.
    reused_csv: bool


class RejectedTree(TypedDict):
    """Represents a tree that the database refused."""

    DcxId: str
    TreeId: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class AppendResult(Diagnostics, SpanCounts):
    """Holds the result of `append`.

    The counts of trees, traces and spans are those of the input.
    """

    kind: TraceNoun
    # What the database gained, by label and by relationship type.
    nodes: dict[str, int]
    relationships: dict[str, int]
    # The spans that the database had before.
    already_there: int = field(default=0, metadata=FOR_TRACES)
    # The span links in the whole database that lead to spans which are not loaded.
    loose_links: int = field(default=0, metadata=FOR_TRACES)
    trees: int = field(default=0, metadata=FOR_TREES)
    rejected: list[RejectedTree] = field(default_factory=list, metadata=FOR_TREES)
    rejects_file: str | None = field(default=None, metadata=FOR_TREES)
    events: EventAccount | None = field(default=None, metadata=FOR_TREES)
    statuses: StatusCounts = field(default_factory=dict, metadata=FOR_TREES)


@dataclass(frozen=True, kw_only=True)
class SelectResult(Diagnostics):
    """Holds the result of `select`. `trees` and `traces` are two names for the number written."""

    kind: TraceNoun
    out: str
    files: list[str]
    trees_read: int = field(metadata=FOR_TREES)
    trees: int = field(metadata=FOR_TREES)
    traces_read: int = field(metadata=FOR_TRACES)
    traces: int = field(metadata=FOR_TRACES)
    events: EventAccount | None = field(metadata=FOR_TREES)


@dataclass(frozen=True, kw_only=True)
class DrawResult(Diagnostics):
    """Holds the result of `draw`. `trees` counts trees or traces, as `kind` says."""

    kind: TraceNoun
    out: str
    trees: int
    nodes: int
    pages: int


@dataclass(frozen=True, kw_only=True)
class ExportResult(Diagnostics):
    """Holds the result of `export`. `trees` counts trees or traces, as `kind` says."""

    kind: TraceNoun
    out: str
    trees: int
    nodes: int
    edges: int


@dataclass(frozen=True)
class AvroStatistics:
    """Holds what some Avro files hold. Every field but `records` counts CorMel trees alone."""

    records: int
    trees: int
    dcx_ids: int
    # The distinct pairs of DcxId and TreeId, and whether every tree has its own.
    distinct_keys: int
    keys_unique: bool
    segments: dict[str, int]
    # The depth of the deepest tree, in transactions.
    max_depth: int
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True)
class AvroFileStatistics(AvroStatistics):
    """Holds what one Avro file holds."""

    name: str
    size: int
    codec: str
    record_type: str
    holds_trees: bool


@dataclass(frozen=True)
class SpanFileStatistics:
    """Holds what one file of spans or logs holds."""

    name: str
    size: int
    form: str
    # Repeated spans are counted here, and a trace counts in every file that has some of it.
    spans: int
    traces: int
    # The file's log lines, with repeats and with those that have no trace.
    logs: int
    other_signals: int
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True, kw_only=True)
class InspectResult(SpanCounts):
    """Holds the result of `inspect`. Its `kind` is `tree` for Avro files of any schema."""

    kind: TraceNoun
    files: Sequence[AvroFileStatistics | SpanFileStatistics]
    total: AvroStatistics | None = field(default=None, metadata=FOR_TREES)
    services: list[str] = field(default_factory=list, metadata=FOR_TRACES)


class PlantedCause(TypedDict):
    """Represents a fault that `generate` put into synthetic data."""

    kind: str
    service: str | None
    # The caller, service, host or office that a report should name.
    subject: str
    description: str


@dataclass(frozen=True, kw_only=True)
class GenerateResult:
    """Holds the result of `generate`. `trees` counts trees or traces, as `kind` says."""

    kind: TraceNoun
    folder: str
    files: int
    trees: int
    bytes: int
    events: int
    causes: list[PlantedCause]
