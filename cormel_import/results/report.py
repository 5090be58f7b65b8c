"""Declare the result of `incident_report`: its findings, and its tables of latency."""

from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

from cormel_import.choices import TraceNoun
from cormel_import.results.diagnostics import Diagnostics
from cormel_import.results.events import EventAccount
from cormel_import.results.traces import FOR_TRACES, FOR_TREES


class AffectedGroup(TypedDict):
    """Holds a group of traces that a finding hits. The finding has `trees` of the group's `of`."""

    description: str
    trees: int
    of: int


@dataclass(frozen=True)
class Finding:
    """Something that changed, or that failed traces have far more often than healthy ones."""

    service: str | None
    kind: str
    # The first sentence of `description`, whose others say more of the cause and of its place.
    headline: str
    description: str
    # True if the report looked for changes, and this was there all along.
    background: bool
    # The failed traces that have it, of all failed ones; and the same for the healthy traces. For a
    # change, the first two count the traces of its period, and the others those before it.
    failed_with: int
    failed: int
    others_with: int
    others: int
    # The traces among which those four were counted, in words. None means all with a status.
    scope: str | None
    # The failed traces that have it, and that have no earlier finding.
    newly_covered: int
    # All traces that have it, with a status or without.
    trees_in_input: int
    # When it began, if an onset stands out; and when a change ended, if it did within the input.
    began: str | None
    ended: str | None
    whom: list[AffectedGroup]
    # Sentences on its share of the failures, its reach, its onset, and where its errors start.
    details: list[str]
    # Sentences on the log lines and span events that its traces have, and healthy ones lack.
    evidence: list[str]
    p_value: float
    # Sentences on other things that nearly the same traces have in common.
    related: list[str]
    # A query that returns its traces from a loaded graph.
    cypher: str


class CallStatistics(TypedDict):
    """Holds the number, response times in seconds, and share of errors of some calls."""

    calls: int
    # The traces that make those calls.
    traces: int
    # These include the hop that carries a call, and its wait in a queue.
    p50: float | None
    p95: float | None
    p99: float | None
    error_share: float | None


class LatencyRow(TypedDict):
    """Counts the calls to a service, or to one of its operations, in failed and healthy traces."""

    caller: NotRequired[str | None]
    service: str
    operation: NotRequired[str | None]
    failed: CallStatistics
    healthy: CallStatistics


class CriticalPathRow(TypedDict):
    """Holds the mean seconds per trace spent in a service itself (`own`) or on the `hop` to it."""

    service: str | None
    part: Literal["own", "hop"]
    failed: float
    healthy: float


class Latency(TypedDict):
    """Says where the time goes in failed and in healthy traces."""

    services: list[LatencyRow]
    calls: list[LatencyRow]
    critical_path: list[CriticalPathRow]


class ServiceCentrality(TypedDict):
    """Holds a service's centrality in the call graphs of the failed and of the healthy traces."""

    service: str
    pagerank_failed: float
    pagerank_healthy: float
    betweenness_failed: float
    betweenness_healthy: float
    closeness_failed: float
    closeness_healthy: float


class ComparedCounts(TypedDict):
    """Says how many failed and healthy traces were searched for findings."""

    failed: int
    healthy: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Holds what comparing the failed traces with the healthy ones has shown."""

    # If the report looked for changes and found none, the sentence that says so.
    summary: str | None
    # The number of findings that are changes, or None if the report did not look for any.
    changes: int | None
    # Changes come first. Otherwise, the finding that explains most failures does.
    findings: list[Finding]
    # Sentences on the failed traces that no finding covers.
    conclusion: str
    # The rule that told failed from healthy: `events`, `errors`, `slow`, `after` or `where`.
    failed_by: str
    # These two count the whole input, also if only a sample was `compared`.
    failed: int
    healthy: int
    compared: ComparedCounts
    # The failed traces that no finding covers.
    unexplained: int
    first_time: str | None
    last_time: str | None
    latency: Latency
    centrality: list[ServiceCentrality]

    @property
    def is_sample(self) -> bool:
        """Return True if findings were sought in a random sample of the input."""
        return self.compared["failed"] + self.compared["healthy"] < self.failed + self.healthy


@dataclass(frozen=True, kw_only=True)
class ReportResult(Diagnostics, Comparison):
    """Holds the result of `incident_report`."""

    kind: TraceNoun
    out: str
    # What --since, --until and --service ask of a trace, in words. All counts are then of those
    # traces, except for the numbers read and the account of the events.
    narrowed_to: str | None
    # What the input seems to lack. The page shows these at its top.
    warnings: list[str]
    # Those of the warnings which say that a fetch is incomplete. They come before all else.
    incomplete_fetches: list[str]
    trees_read: int = field(metadata=FOR_TREES)
    # The trees that events name, if they name healthy ones too, or else all of them.
    trees: int = field(metadata=FOR_TREES)
    without_status: int = field(metadata=FOR_TREES)
    events: EventAccount | None = field(metadata=FOR_TREES)
    traces_read: int = field(metadata=FOR_TRACES)
    # The traces that were compared.
    traces: int = field(metadata=FOR_TRACES)
    incomplete: int = field(metadata=FOR_TRACES)
