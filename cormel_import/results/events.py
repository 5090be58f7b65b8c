"""Describe what became of a run's application events."""

from dataclasses import asdict, dataclass
from typing import TypedDict, cast

from cormel_import.results.diagnostics import Diagnostics

# For transactions and for trees, how many have each status.
StatusCounts = dict[str, dict[str, int]]
# One row of a table that counts events, by column name.
EventTableRow = dict[str, str | int | None]


@dataclass(frozen=True)
class EventAccount:
    """Says how many events matched what. The four outcomes add up to `total`."""

    total: int
    # The event's transaction was found.
    labelled: int
    # Its tree was found, but not its transaction.
    tree_only: int
    # It names a session, and no transaction.
    session_only: int
    unmatched: int
    # Events that were read again. They are not in `total`.
    repeats: int
    # The unmatched events that name nothing at all, and the places of the first few.
    without_key: int
    first_without_key: list[str]
    # The likely reason, if no event matched a tree.
    why_none_matched: str | None

    def as_counts(self) -> "EventCounts":
        """Return the account in the form in which a manifest stores it."""
        return cast(EventCounts, asdict(self))


class EventCounts(TypedDict):
    """Represents an `EventAccount` in the form in which a manifest stores it."""

    total: int
    labelled: int
    tree_only: int
    session_only: int
    unmatched: int
    repeats: int
    without_key: int
    first_without_key: list[str]
    why_none_matched: str | None


@dataclass(frozen=True, kw_only=True)
class ApplyStatusResult(Diagnostics):
    """Holds the result of `apply_status`."""

    events: EventAccount
    # The transactions and trees that these events name, by the status that they now have.
    statuses: StatusCounts


@dataclass(frozen=True, kw_only=True)
class EventSummary(Diagnostics):
    """Holds the result of `summarise_events`."""

    events: int
    repeats: int
    without_key: int
    first_without_key: list[str]
    # The counts of events by type, status, code and message, by the name of each table.
    tables: dict[str, list[EventTableRow]]
    # The files that were written. The SQLite file comes last.
    files: list[str]
    added_to_sqlite: int
