"""The `messages` commands: apply graph messages from files or from RabbitMQ."""

import os
import threading
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice

from neo4j import Session

from cormel_import.extras import require
from cormel_import.files.listing import JSON_ENDINGS, PathLike, Paths, files_ending
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.server.folder import DEFAULT_DB
from cormel_import.progress import Progress
from cormel_import.sources.messages.applying import BATCH_SIZE, Applier
from cormel_import.sources.messages.files import check_messages, read_messages
from cormel_import.sources.messages.synthetic import SOURCE, synthetic_message


@dataclass(frozen=True)
class MessagesLoaded:
    applied: int
    rejected: Rejects
    seconds: dict[str, float]


@dataclass(frozen=True)
class Consumed:
    applied: int
    dead_lettered: int
    dead_letter_queue: str


@dataclass(frozen=True)
class Published:
    published: int
    queue: str


@dataclass(frozen=True)
class Purged:
    deleted: int


def messages_load(
    files: Paths,
    *,
    db: PathLike | None = None,
    uri: str | None = None,
    database: str | None = None,
    batch_size: int = BATCH_SIZE,
    rejects: PathLike | None = None,
    progress: Progress | None = None,
) -> MessagesLoaded:
    """Apply files of messages to a running database, in the order given. Bad ones are set aside."""
    progress, applied = progress or Progress(), 0
    paths = files_ending(files, JSON_ENDINGS, progress, by_name=False)
    for path in paths:
        check_messages(path)
    with (
        setting_aside(rejects, ".jsonl", paths) as aside,
        _connect(db, uri, database, progress) as session,
        progress.stage("apply"),
    ):
        applier = Applier(session)
        for path in paths:
            messages = read_messages(path)
            while batch := list(islice(messages, batch_size)):
                try:
                    bad = applier.apply([body for _, body in batch])
                except Exception as error:
                    error.add_note(
                        f"The run stopped in the batch that starts at {batch[0][0]} of {path}, "
                        f"with {applied:,} messages applied before it. It is safe to run again."
                    )
                    raise
                applied += len(batch) - len(bad)
                for position, reason in bad.items():
                    aside.add(path, *batch[position], reason)
    return MessagesLoaded(applied, aside.summary, progress.seconds)


def messages_consume(
    *,
    db: PathLike | None = None,
    uri: str | None = None,
    database: str | None = None,
    metrics: bool = False,
    until_empty: bool = False,
    stop: threading.Event | None = None,
    progress: Progress | None = None,
) -> Consumed:
    """Apply messages from RabbitMQ until `stop` is set. Its settings are in the environment."""
    require("rabbitmq", "messages consume", "pika", "prometheus_client")
    from cormel_import.sources.messages.broker import Broker, setting
    from cormel_import.sources.messages.consumer import Consumer, Database, Tally
    from cormel_import.sources.messages.monitoring import monitoring

    progress, stop = progress or Progress(), stop or threading.Event()
    broker, tally = Broker.from_environment(), Tally()
    size = setting("RABBITMQ_BATCH_SIZE", BATCH_SIZE)
    metrics = metrics or os.environ.get("ENABLE_METRICS", "").lower() in ("y", "yes", "true", "1")
    with (
        monitoring(tally, setting("HTTP_SERVER_PORT", 8081)) if metrics else nullcontext(),
        closing(Database(partial(_connect, db, uri, database, progress))) as target,
    ):
        Consumer(broker, target, size, until_empty, stop, tally, progress).run()
    return Consumed(tally.applied, tally.dead_lettered, broker.dead_letters)


def messages_publish(count: int, *, progress: Progress | None = None) -> Published:
    """Publish so many synthetic test messages."""
    require("rabbitmq", "messages publish", "pika")
    from cormel_import.sources.messages.broker import Broker
    from cormel_import.sources.messages.channel import open_channel

    broker = Broker.from_environment()
    with open_channel(broker) as channel, (progress or Progress()).stage("publish"):
        for first in range(0, count, BATCH_SIZE):
            for number in range(first, min(first + BATCH_SIZE, count)):
                channel.publish(broker.exchange, broker.routing_key, synthetic_message(number))
            channel.await_confirms()
    return Published(count, broker.queue)


def messages_purge(
    *,
    db: PathLike | None = None,
    uri: str | None = None,
    database: str | None = None,
    progress: Progress | None = None,
) -> Purged:
    """Delete the nodes that test messages made."""
    cypher = "MATCH (n {SourceSystem: $source}) CALL (n) { DETACH DELETE n } IN TRANSACTIONS"
    with _connect(db, uri, database, progress) as session, (progress or Progress()).stage("purge"):
        return Purged(session.run(cypher, source=SOURCE).consume().counters.nodes_deleted)


def _connect(
    db: PathLike | None, uri: str | None, database: str | None, progress: Progress | None
) -> AbstractContextManager[Session]:
    """A database folder is not locked, so that its server can be restarted under a consumer."""
    host, port = os.environ.get("NEO4J_HOST"), os.environ.get("NEO4J_BOLT_PORT")
    if not (db or uri) and (host or port):
        uri = f"bolt://{host or 'localhost'}:{port or 7687}"
    return connect(db or DEFAULT_DB, uri, database, progress)
