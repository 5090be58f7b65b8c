"""RabbitMQ: its settings, and a channel on which our exchange and queues exist."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self

import pika
from pika import exceptions
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from cormel_import.errors import CormelError, UnavailableError

logging.getLogger("pika").addHandler(logging.NullHandler())


def setting(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or not 0 < int(text) < 65_536:
        raise CormelError(f"{name} is {text!r}, and must be a number from 1 to 65,535.")
    return int(text)


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    exchange: str
    queue: str
    routing_key: str

    @classmethod
    def from_environment(cls) -> Self:
        def text(name: str, default: str) -> str:
            return os.environ.get(f"RABBITMQ_{name}") or default

        login = text("USER", "guest"), text("PASSWORD", "guest")
        names = (
            text("EXCHANGE", "test_exchange"),
            text("QUEUE", "test_queue"),
            text("ROUTE", "test_route"),
        )
        return cls(text("HOST", "localhost"), setting("RABBITMQ_PORT", 5672), *login, *names)

    @property
    def dead_letters(self) -> str:
        return f"{self.queue}.dead"

    @contextmanager
    def channel(self) -> Iterator[Any]:
        where = f"RabbitMQ at {self.host}:{self.port}"
        login = pika.PlainCredentials(self.user, self.password)
        try:
            # No heartbeat is sent while a batch is applied, so the interval must outlast one.
            connection = pika.BlockingConnection(
                pika.ConnectionParameters(self.host, self.port, "/", login, heartbeat=600)
            )
            try:
                yield self._declare(connection)
            finally:
                with suppress(exceptions.AMQPError):
                    connection.close()
        except (
            exceptions.ProbableAuthenticationError,
            exceptions.ProbableAccessDeniedError,
        ) as error:
            kind = (
                CormelError
                if "ACCESS_REFUSED" in repr(error) or "NOT_ALLOWED" in repr(error)
                else UnavailableError
            )
            raise kind(
                f"{where} refused the login as {self.user}. "
                "Set RABBITMQ_USER and RABBITMQ_PASSWORD."
            ) from None
        except exceptions.ChannelClosedByBroker as error:
            raise UnavailableError(f"{where} says: {error.reply_text}") from None
        except (exceptions.AMQPError, AMQPConnectorException, socket.gaierror) as error:
            raise UnavailableError(f"{where} does not answer ({type(error).__name__}).") from None

    def _declare(self, connection: Any) -> Any:
        channel = connection.channel()
        for queue in (self.queue, self.dead_letters):
            # A queue that a producer made, with whatever arguments, is used as it is.
            try:
                channel.queue_declare(queue, passive=True)
            except exceptions.ChannelClosedByBroker:
                channel = connection.channel()
                channel.queue_declare(queue, durable=True)
        channel.exchange_declare(self.exchange, "direct", durable=True)
        channel.queue_bind(self.queue, self.exchange, self.routing_key)
        return channel


def publish(
    channel: Any, exchange: str, key: str, body: bytes, headers: dict[str, Any] | None = None
) -> None:
    """The message outlives a restart of the broker, once the channel's transaction is committed."""
    durable = pika.BasicProperties(
        content_type="application/json", delivery_mode=2, headers=headers
    )
    channel.basic_publish(exchange, key, body, durable)
