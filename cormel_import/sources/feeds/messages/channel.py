"""Open a RabbitMQ channel on which our exchange and queues exist, and translate pika's errors.

An error that may pass, such as a lost connection, becomes an `UnavailableError`.
"""

import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import pika
from pika import exceptions
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.sources.feeds.messages.broker import Broker

# The methods of a Channel raise these when its connection is lost.
CONNECTION_ERRORS = (exceptions.AMQPError, TimeoutError)
_POLL_SECONDS = 0.2
_RESPONSE_TIMEOUT_SECONDS = 120
# These two are defined by AMQP.
_NOT_FOUND = 404
_PERSISTENT_DELIVERY = 2

# Without a handler, pika would print the errors that we report ourselves.
logging.getLogger("pika").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Delivery:
    """Represents a message that the broker has delivered, and that awaits our acknowledgement."""

    tag: int
    body: bytes
    # How often it has gone back to a quorum queue unacknowledged. Other queues do not count.
    redeliveries: int


class Channel:
    """Offers blocking calls over pika's callbacks.

    pika calls back on threads of its own, which also keep the connection alive while we wait.
    """

    def __init__(self, broker: Broker, channel: Any) -> None:
        self._broker = broker
        self._channel = channel
        # None means that the broker has cancelled our subscription.
        self._deliveries: queue.SimpleQueue[Delivery | None] = queue.SimpleQueue()
        # The broker's responses to what we publish. None means that no queue took a message.
        self._confirms: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Published messages are numbered from 1, as the broker's confirms number them.
        self._published_count = 0
        self._unconfirmed: set[int] = set()
        channel.confirm_delivery(lambda frame: self._confirms.put(frame.method))
        channel.add_on_return_callback(lambda *_: self._confirms.put(None))
        channel.add_on_cancel_callback(lambda *_: self._deliveries.put(None))

    def subscribe(self, max_unacknowledged: int) -> None:
        """Start to receive the queue's messages."""

        def on_message(_channel: Any, method: Any, properties: Any, body: bytes) -> None:
            count = (properties.headers or {}).get("x-delivery-count")
            redeliveries = count if method.redelivered and isinstance(count, int) else 0
            self._deliveries.put(Delivery(method.delivery_tag, body, redeliveries))

        self._channel.basic_qos(prefetch_count=max_unacknowledged)
        self._channel.basic_consume(self._broker.queue, on_message)

    def receive(self) -> Delivery | None:
        """Return the next message, or None if none comes within a short wait."""
        try:
            if delivery := self._deliveries.get(timeout=_POLL_SECONDS):
                return delivery
        except queue.Empty:
            if self._channel.is_open:
                return None
        raise UnavailableError(f"RabbitMQ has ended our subscription to {self._broker.queue}.")

    def publish(
        self, exchange: str, routing_key: str, body: bytes, headers: dict[str, str] | None = None
    ) -> None:
        """Send a message. It survives a restart of the broker once `await_confirms` returns."""
        properties = pika.BasicProperties(
            content_type="application/json", delivery_mode=_PERSISTENT_DELIVERY, headers=headers
        )
        self._channel.basic_publish(exchange, routing_key, body, properties, mandatory=True)
        self._published_count += 1
        self._unconfirmed.add(self._published_count)

    def await_confirms(self) -> None:
        """Wait until the broker has taken every published message, or raise if it refuses one."""
        while self._unconfirmed:
            try:
                confirm = self._confirms.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._ping()
                continue
            if not isinstance(confirm, pika.spec.Basic.Ack):
                raise CormelError("RabbitMQ did not take a message: no queue has room for it.")
            tag = confirm.delivery_tag
            if confirm.multiple:
                self._unconfirmed = {number for number in self._unconfirmed if number > tag}
            self._unconfirmed.discard(tag)

    def acknowledge(self, tag: int, and_earlier: bool) -> None:
        """Acknowledge a delivery, and wait until the broker has seen that."""
        self._channel.basic_ack(tag, multiple=and_earlier)
        self._ping()

    def _ping(self) -> None:
        """Raise if the channel is lost. The broker responds only after all that came before."""
        self._channel.queue_declare(
            self._broker.queue, passive=True, timeout=_RESPONSE_TIMEOUT_SECONDS
        )


@contextmanager
def open_channel(broker: Broker) -> Iterator[Channel]:
    """Connect for the length of the block. Unacknowledged messages then go back to their queue."""
    parameters = pika.ConnectionParameters(
        broker.host,
        broker.port,
        broker.virtual_host,
        pika.PlainCredentials(broker.user, broker.password),
        ssl_options=pika.SSLOptions(broker.tls, broker.host) if broker.tls else None,
    )
    try:
        connection = pika.Connection(parameters)
    except (exceptions.AMQPError, AMQPConnectorException, OSError) as error:
        raise _translate_error(broker, error) from None
    try:
        yield Channel(broker, _declare_topology(broker, connection))
    except CONNECTION_ERRORS as error:
        raise _translate_error(broker, error) from None
    finally:
        connection.abort()


def _declare_topology(broker: Broker, connection: Any) -> Any:
    """Create the queues and the exchange, and return a channel of pika's.

    One that a producer has already made is used as it is, whatever its type.
    """
    channel = connection.channel()
    for name in (broker.queue, broker.dead_letter_queue):
        if not _exists(connection, methodcaller("queue_declare", name, passive=True)):
            channel.queue_declare(name, durable=True)
    if not _exists(connection, methodcaller("exchange_declare", broker.exchange, passive=True)):
        channel.exchange_declare(broker.exchange, "direct", durable=True)
    channel.queue_bind(broker.queue, broker.exchange, broker.routing_key)
    return channel


def _exists(connection: Any, declare_passively: Callable[[Any], object]) -> bool:
    # The broker says no by closing the channel, so the question gets a channel of its own.
    try:
        channel = connection.channel()
        declare_passively(channel)
    except exceptions.ChannelClosedByBroker as error:
        if error.reply_code != _NOT_FOUND:
            raise
        return False
    channel.close()
    return True


def _translate_error(broker: Broker, error: Exception) -> CormelError:
    server = f"RabbitMQ at {broker.host}:{broker.port}"
    # pika wraps its errors in several layers, so only the text shows the cause.
    details = repr(error)
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return CormelError(
            f"{server} has a certificate that is not trusted, or not for that name. If its "
            "authority is your own, add ?cacertfile=FILE to RABBITMQ_URL."
        )
    if isinstance(error, exceptions.ChannelClosedByBroker):
        error_class = CormelError if "ACCESS_REFUSED" in details else UnavailableError
        return error_class(f"{server} says: {error.reply_text}")
    if "ACCESS_REFUSED" in details:
        return CormelError(
            f"{server} refused the login as {broker.user}. Set RABBITMQ_USER and RABBITMQ_PASSWORD."
        )
    if "NOT_ALLOWED" in details:
        return CormelError(
            f"{server} has no virtual host {broker.virtual_host} that {broker.user} may use."
        )
    return UnavailableError(f"{server} does not answer ({type(error).__name__}).")
