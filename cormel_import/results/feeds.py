"""Declare the results of the commands for mail logs, GDELT, Twitter and graph messages."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypedDict, TypeVar

from cormel_import.results.database import ServerStatus
from cormel_import.results.diagnostics import Diagnostics, RecordDiagnostics


@dataclass(frozen=True)
class WrittenGraph:
    """Holds what a destination was given.

    For a running database, the counts are of what it gained.
    """

    nodes: dict[str, int]
    relationships: dict[str, int]
    # The server of a database that was bulk-loaded.
    server: ServerStatus | None = None
    # The relationships that a running database had before.
    already_there: int = 0
    # The folder of CSVs that the user is to import, and its file of Cypher to run afterwards.
    csv_folder: str | None = None
    mending: str | None = None
    # By label, the stored nodes to which an append gave another value or label.
    changed_nodes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class WrittenRdf:
    """Says how many RDF statements were written, and which file or endpoint got them."""

    statements: int
    to: str


WrittenT = TypeVar("WrittenT", WrittenGraph, WrittenRdf)


@dataclass(frozen=True, kw_only=True)
class GkgResult(RecordDiagnostics, Generic[WrittenT]):
    """Holds the result of the `gkg` commands."""

    articles: int
    # The rows whose record id had come before.
    repeats: int
    written: WrittenT


ListState = Literal["whole", "protected", "unfinished", "unknown"]


class AccountList(TypedDict):
    """Holds the list of an account's `followers` or `following`, and whether all of it was read."""

    account: str
    kind: str
    state: ListState


@dataclass(frozen=True, kw_only=True)
class TwitterResult(RecordDiagnostics):
    """Holds the result of the `twitter` commands."""

    pages: int
    lists: list[AccountList]
    # The mentions that were skipped because they have no account id.
    unknown_mentions: int
    written: WrittenGraph


@dataclass(frozen=True, kw_only=True)
class MailAddResult(Diagnostics):
    """Holds the result of `mail_add`."""

    files: int
    rows: int
    # The rows that record a received message, and those of them that were skipped.
    received: int
    without_address: int
    probes: int
    # The pairs of a message and a recipient that the store did not have.
    new_deliveries: int


@dataclass(frozen=True)
class MailDirectoryResult:
    """Holds the result of `mail_directory`. `is_new` is false if the store had this snapshot."""

    date: str
    people: int
    is_new: bool


@dataclass(frozen=True, kw_only=True)
class MailGraphResult(Diagnostics):
    """Holds the result of `mail_load`, `mail_build_csv` and `mail_export`."""

    written: WrittenGraph
    # The date of the directory snapshot that gave people their managers.
    directory_date: str | None
    out: str | None


@dataclass(frozen=True, kw_only=True)
class MessagesLoadResult(RecordDiagnostics):
    """Holds the result of `messages_load`."""

    applied: int


@dataclass(frozen=True)
class MessagesConsumeResult:
    """Holds the result of `messages_consume`."""

    applied: int
    dead_lettered: int
    dead_letter_queue: str


@dataclass(frozen=True)
class MessagesPublishResult:
    """Holds the result of `messages_publish`."""

    published: int
    queue: str


@dataclass(frozen=True)
class MessagesPurgeResult:
    """Holds the result of `messages_purge`. `deleted` counts nodes."""

    deleted: int
