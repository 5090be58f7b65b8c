"""Implement the `messages` commands, which apply graph messages from files or from RabbitMQ."""

import os
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import islice

from neo4j import Session

from cormel_import.api.command import command
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.input_paths import JSON_EXTENSIONS, require_files
from cormel_import.files.rejects import collect_rejects
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.runtime import DEFAULT_DB
from cormel_import.options.feeds import (
    MessageDatabaseOptions,
    MessagesConsume,
    MessagesLoad,
    MessagesPublish,
    MessagesPurge,
)
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.feeds import (
    MessagesConsumeResult,
    MessagesLoadResult,
    MessagesPublishResult,
    MessagesPurgeResult,
)
from cormel_import.sources.feeds.messages.applier import BATCH_SIZE, MessageApplier
from cormel_import.sources.feeds.messages.files import check_messages, read_messages
from cormel_import.sources.feeds.messages.synthetic import TEST_SOURCE_SYSTEM, synthetic_message

_DEFAULT_METRICS_PORT = 8081
_DEFAULT_BOLT_PORT = 7687


@command
def messages_load(options: MessagesLoad) -> MessagesLoadResult:
    """Apply files of messages to a running database, in the order given, and reject bad ones."""
    progress = options.progress
    paths = require_files(options.files, JSON_EXTENSIONS, progress, by_name=False)
    for path in paths:
        check_messages(path)
    applied = 0
    with (
        collect_rejects(options.rejects, ".jsonl", paths) as rejects,
        _connect(options) as session,
        progress.stage("apply"),
    ):
        applier = MessageApplier(session)
        for path in paths:
            messages = read_messages(path)
            while batch := list(islice(messages, options.batch_size)):
                try:
                    reasons = applier.apply([body for _, body in batch])
                except Exception as error:
                    first_place, _ = batch[0]
                    error.add_note(
                        f"The run stopped in the batch that starts at {first_place} of {path}, "
                        f"with {applied:,} messages applied before it. It is safe to run again."
                    )
                    raise
                applied += len(batch) - len(reasons)
                for position, reason in reasons.items():
                    place, body = batch[position]
                    rejects.add(path, place, body, reason)
    return MessagesLoadResult(applied=applied, rejected=rejects.summary, **diagnostics(progress))


@command
def messages_consume(options: MessagesConsume) -> MessagesConsumeResult:
    """Apply messages from RabbitMQ until `stop` is set. The environment describes the broker."""
    require_extra("rabbitmq", "messages consume", "pika", "prometheus_client")
    from cormel_import.sources.feeds.messages.broker import Broker, read_integer_setting
    from cormel_import.sources.feeds.messages.consumer import (
        Consumer,
        ConsumerStatistics,
        ReconnectingApplier,
    )
    from cormel_import.sources.feeds.messages.monitoring import serve_metrics

    broker = Broker.from_environment()
    batch_size = read_integer_setting("RABBITMQ_BATCH_SIZE", BATCH_SIZE)
    statistics = ConsumerStatistics()
    metrics_server: AbstractContextManager[object] = nullcontext()
    if options.metrics or _is_switched_on("ENABLE_METRICS"):
        port = read_integer_setting("HTTP_SERVER_PORT", _DEFAULT_METRICS_PORT)
        metrics_server = serve_metrics(statistics, port)
    with metrics_server, closing(ReconnectingApplier(partial(_connect, options))) as applier:
        consumer = Consumer(
            broker,
            applier,
            batch_size,
            options.until_empty,
            options.stop,
            statistics,
            options.progress,
        )
        consumer.run()
    return MessagesConsumeResult(
        statistics.applied, statistics.dead_lettered, broker.dead_letter_queue
    )


@command
def messages_publish(options: MessagesPublish) -> MessagesPublishResult:
    """Publish synthetic test messages to RabbitMQ. The environment describes the broker."""
    require_extra("rabbitmq", "messages publish", "pika")
    from cormel_import.sources.feeds.messages.broker import Broker
    from cormel_import.sources.feeds.messages.channel import open_channel

    broker = Broker.from_environment()
    with open_channel(broker) as channel, options.progress.stage("publish"):
        for first in range(0, options.count, BATCH_SIZE):
            for number in range(first, min(first + BATCH_SIZE, options.count)):
                channel.publish(broker.exchange, broker.routing_key, synthetic_message(number))
            channel.await_confirms()
    return MessagesPublishResult(options.count, broker.queue)


@command
def messages_purge(options: MessagesPurge) -> MessagesPurgeResult:
    """Delete the nodes that synthetic test messages made."""
    cypher = "MATCH (n {SourceSystem: $source}) CALL (n) { DETACH DELETE n } IN TRANSACTIONS"
    with _connect(options) as session, options.progress.stage("purge"):
        counters = session.run(cypher, source=TEST_SOURCE_SYSTEM).consume().counters
    return MessagesPurgeResult(counters.nodes_deleted)


def _is_switched_on(variable: str) -> bool:
    word = os.environ.get(variable, "").strip().lower()
    if word in ("", "0", "n", "no", "false", "off"):
        return False
    if word in ("1", "y", "yes", "true", "on"):
        return True
    raise CormelError(f"{variable} must be Y or N, not {word!r}.")


def _connect(options: MessageDatabaseOptions) -> AbstractContextManager[Session]:
    """Connect without locking the folder, so that its server can restart under a consumer."""
    host = os.environ.get("NEO4J_HOST")
    port = os.environ.get("NEO4J_BOLT_PORT")
    uri = options.uri
    if not (options.db or uri) and (host or port):
        uri = f"bolt://{host or 'localhost'}:{port or _DEFAULT_BOLT_PORT}"
    return connect(options.db or DEFAULT_DB, uri, options.database, options.progress)
