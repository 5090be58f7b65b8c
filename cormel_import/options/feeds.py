"""Declare the options of the commands for graph messages, mail logs, GDELT and Twitter."""

import datetime
import threading
from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Annotated

from cormel_import.choices import DateOrder
from cormel_import.errors import CormelError
from cormel_import.files import PathLike, Paths
from cormel_import.options import groups
from cormel_import.options.base import Option

Day = str | datetime.date
AccountId = str | int

FilePaths = Annotated[Paths, Option("PATH...", "Files, or folders of them.", reads="paths")]


class MessageDatabaseOptions(groups.RemoteOptions):
    """Names the database that graph messages change."""

    db: Annotated[
        PathLike | None,
        Option("--db DIR", "The database folder.  [default: NEO4J_HOST, or cormel-db]"),
    ] = None


class MessagesLoad(groups.RejectOptions, MessageDatabaseOptions):
    """Apply files of messages, as JSON Lines or a JSON list, to a running database."""

    files: FilePaths = field(kw_only=False)
    batch_size: Annotated[int, Option("--batch-size N", "Messages per transaction.", minimum=1)] = (
        5_000
    )


class MessagesConsume(MessageDatabaseOptions):
    """Apply messages from RabbitMQ to a running database, until SIGTERM or Ctrl-C."""

    metrics: Annotated[bool, Option("--metrics", "Serve /health and /metrics on loopback.")] = False
    until_empty: Annotated[bool, Option("--until-empty", "Stop when the queue is empty.")] = False
    stop: Annotated[threading.Event, Option(None, "Set this from another thread to stop.")] = field(
        default_factory=threading.Event
    )


class MessagesPublish(groups.ProgressOptions):
    """Publish synthetic test messages to RabbitMQ."""

    count: Annotated[int, Option("N", "The number of messages.", minimum=1)] = field(kw_only=False)


class MessagesPurge(MessageDatabaseOptions):
    """Delete the nodes that synthetic test messages made."""


class MailStoreOptions(groups.ProgressOptions):
    """Names the SQLite file in which mail logs are collected."""

    store: Annotated[PathLike, Option("--store FILE", "The SQLite staging store.")]


class MailGraphOptions(MailStoreOptions):
    """Says which of the store's mail becomes a graph."""

    since: Annotated[Day | None, Option("--since DATE", "The first day, as 2024-01-01.")] = None
    until: Annotated[Day | None, Option("--until DATE", "The last day, which is included.")] = None
    undirected: Annotated[bool, Option("--undirected", "Add up the emails of both directions.")] = (
        False
    )
    min_weight: Annotated[
        int, Option("--min-weight N", "Leave out pairs with fewer emails.", minimum=1)
    ] = 1
    domains: Annotated[
        Sequence[str],
        Option("--domain NAME", "Take only this domain's addresses. May be repeated."),
    ] = ()


class MailAdd(MailStoreOptions):
    """Add message tracking logs to the staging store."""

    logs: Annotated[
        Paths, Option("PATH...", "Logs, exports, or folders of them.", reads="paths")
    ] = field(kw_only=False)
    date_order: Annotated[
        DateOrder | None,
        Option("--date-order dmy|mdy", "The order of day and month, if the dates do not show it."),
    ] = None
    timezone: Annotated[
        str | None, Option("--timezone NAME", "The zone of times that have none.  [default: UTC]")
    ] = None


class MailDirectory(MailStoreOptions):
    """Add a snapshot of the organisation's directory to the staging store."""

    file: Annotated[
        PathLike,
        Option("CSV", "A table of addresses, managers and any other columns.", reads="file"),
    ] = field(kw_only=False)
    date: Annotated[Day, Option("--date DATE", "The day of this snapshot.")]


class MailLoad(groups.DatabaseOptions, MailGraphOptions):
    """Load a period's mail into a new Neo4j database, or add it to a running one."""


class MailBuildCsv(groups.CsvFolderOptions, MailGraphOptions):
    """Write a period's mail as the CSVs that neo4j-admin imports."""


class MailExport(groups.GraphFileOptions, MailGraphOptions):
    """Export a period's mail for Gephi or NodeXL."""


class GkgFileOptions(groups.RejectOptions, groups.DamageOptions, groups.ClusterOptions):
    """Names the GKG files to read."""

    files: FilePaths = field(kw_only=False)


class GkgLoad(GkgFileOptions, groups.DatabaseOptions):
    """Load GKG 2.1 files into a new Neo4j database, or add them to a running one."""


class GkgBuildCsv(GkgFileOptions, groups.CsvFolderOptions):
    """Write GKG 2.1 files as the CSVs that neo4j-admin imports."""


class GkgRdf(GkgFileOptions):
    """Write GKG 2.1 files as RDF, or load them into a triple store."""

    out: Annotated[PathLike | None, Option("--out FILE", "A .nt or .ttl file.")] = None
    endpoint: Annotated[
        str | None, Option("--endpoint URL", "A SPARQL Update endpoint to load.")
    ] = None
    graph: Annotated[
        str, Option("--graph IRI", "The named graph to load there.", needs=("endpoint",))
    ] = "urn:gkg:graph"
    graph_store: Annotated[
        bool,
        Option(
            "--graph-store", "The endpoint speaks the Graph Store Protocol.", needs=("endpoint",)
        ),
    ] = False

    def check_combination(self, used: Collection[str]) -> None:
        """Require exactly one place for the statements."""
        super().check_combination(used)
        if bool(self.out) == bool(self.endpoint):
            raise CormelError("Pass either --out or --endpoint.")


class TwitterFileOptions(groups.RejectOptions, groups.ClusterOptions):
    """Names the saved API responses to read, and the account that their lists belong to."""

    files: FilePaths = field(kw_only=False)
    followers_of: Annotated[
        AccountId | None,
        Option("--followers-of ID", "Read lists that name no account as this one's followers."),
    ] = None
    following_of: Annotated[
        AccountId | None,
        Option("--following-of ID", "Read such lists as the accounts that this one follows."),
    ] = None


class TwitterLoad(TwitterFileOptions, groups.DatabaseOptions):
    """Load saved Twitter API responses into a new Neo4j database, or add them to a running one.

    Example: cormel-import twitter load pages/ --db twitter-db
    """


class TwitterBuildCsv(TwitterFileOptions, groups.CsvFolderOptions):
    """Write saved Twitter API responses as the CSVs that neo4j-admin imports."""
