"""Declare the result of `tables sync`."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from cormel_import.results.diagnostics import RecordDiagnostics
from cormel_import.results.tables import EntryCounts, SourceCounts

ChangeKind = Literal["created", "updated", "deleted"]


class ChangeCounts(TypedDict):
    """Says what a sync did with the nodes of one label, or the relationships of one type."""

    created: int
    updated: int
    deleted: int
    unchanged: int
    # Those that differ from today's graph, and stay because a rejected row may stand for them.
    kept: int


class ChangeExample(TypedDict):
    """Describes one planned change, such as `(:Customer {id: 7}) city: 'Cork' -> 'Galway'`."""

    change: ChangeKind
    # Its label or type.
    name: str
    text: str


@dataclass(frozen=True, kw_only=True)
class TablesSyncResult(RecordDiagnostics):
    """Holds the result of `tables_sync`. In a dry run, it says what a real run would do."""

    dry_run: bool
    nodes: dict[str, ChangeCounts]
    relationships: dict[str, ChangeCounts]
    # By type, the relationships of others that `detach` deleted with their nodes.
    detached: dict[str, int]
    # Only a dry run has these two. A real run raises `SyncRefusedError` if it has any refusal.
    examples: list[ChangeExample]
    refusals: list[str]
    # These two account for every row.
    sources: dict[str, SourceCounts]
    entries: list[EntryCounts]
