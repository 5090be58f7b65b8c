"""The `messages` commands: apply graph messages from files or from RabbitMQ."""

import os
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice

from neo4j import Session

from cormel_import.api import signatures
from cormel_import.api.options import Messaging, takes
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.input_paths import JSON_ENDINGS, files_ending
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.runtime import DEFAULT_DB
from cormel_import.sources.feeds.messages.applying import BATCH_SIZE, Applier
from cormel_import.sources.feeds.messages.files import check_messages, read_messages
from cormel_import.sources.feeds.messages.synthetic import SOURCE, synthetic_message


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


@takes(signatures.MessagesLoad)
def messages_load(options: signatures.MessagesLoad) -> MessagesLoaded:
    """Apply files of messages to a running database, in the order given. Bad ones are set aside."""
    progress, applied = options.progress, 0
    paths = files_ending(options.files, JSON_ENDINGS, progress, by_name=False)
    for path in paths:
        check_messages(path)
    with (
        setting_aside(options.rejects, ".jsonl", paths) as aside,
        _connect(options) as session,
        progress.stage("apply"),
    ):
        applier = Applier(session)
        for path in paths:
            messages = read_messages(path)
            while batch := list(islice(messages, options.batch_size)):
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


@takes(signatures.MessagesConsume)
def messages_consume(options: signatures.MessagesConsume) -> Consumed:
    """Apply messages from RabbitMQ until `stop` is set. Its settings are in the environment."""
    require("rabbitmq", "messages consume", "pika", "prometheus_client")
    from cormel_import.sources.feeds.messages.broker import Broker, setting
    from cormel_import.sources.feeds.messages.consumer import Consumer, Database, Tally
    from cormel_import.sources.feeds.messages.monitoring import monitoring

    broker, tally = Broker.from_environment(), Tally()
    size = setting("RABBITMQ_BATCH_SIZE", BATCH_SIZE)
    metrics = options.metrics or _is_switched_on("ENABLE_METRICS")
    with (
        monitoring(tally, setting("HTTP_SERVER_PORT", 8081)) if metrics else nullcontext(),
        closing(Database(partial(_connect, options))) as target,
    ):
        Consumer(
            broker, target, size, options.until_empty, options.stop, tally, options.progress
        ).run()
    return Consumed(tally.applied, tally.dead_lettered, broker.dead_letters)


@takes(signatures.MessagesPublish)
def messages_publish(options: signatures.MessagesPublish) -> Published:
    """Publish so many synthetic test messages."""
    require("rabbitmq", "messages publish", "pika")
    from cormel_import.sources.feeds.messages.broker import Broker
    from cormel_import.sources.feeds.messages.channel import open_channel

    broker, count = Broker.from_environment(), options.count
    with open_channel(broker) as channel, options.progress.stage("publish"):
        for first in range(0, count, BATCH_SIZE):
            for number in range(first, min(first + BATCH_SIZE, count)):
                channel.publish(broker.exchange, broker.routing_key, synthetic_message(number))
            channel.await_confirms()
    return Published(count, broker.queue)


@takes(signatures.MessagesPurge)
def messages_purge(options: signatures.MessagesPurge) -> Purged:
    """Delete the nodes that test messages made."""
    cypher = "MATCH (n {SourceSystem: $source}) CALL (n) { DETACH DELETE n } IN TRANSACTIONS"
    with _connect(options) as session, options.progress.stage("purge"):
        return Purged(session.run(cypher, source=SOURCE).consume().counters.nodes_deleted)


def _is_switched_on(variable: str) -> bool:
    word = os.environ.get(variable, "").strip().lower()
    if word in ("", "0", "n", "no", "false", "off"):
        return False
    if word in ("1", "y", "yes", "true", "on"):
        return True
    raise CormelError(f"{variable} must be Y or N, not {word!r}.")


def _connect(options: Messaging) -> AbstractContextManager[Session]:
    """A database folder is not locked, so that its server can be restarted under a consumer."""
    host, port = os.environ.get("NEO4J_HOST"), os.environ.get("NEO4J_BOLT_PORT")
    uri = options.uri
    if not (options.db or uri) and (host or port):
        uri = f"bolt://{host or 'localhost'}:{port or 7687}"
    return connect(options.db or DEFAULT_DB, uri, options.database, options.progress)
