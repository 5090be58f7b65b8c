"""A channel to RabbitMQ on which our exchange and queues exist, with its errors made ours."""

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

_NOT_FOUND, _POLL_SECONDS, _ANSWER_SECONDS = 404, 0.2, 120
# What the methods of a Channel raise when it is lost.
LOST = (exceptions.AMQPError, TimeoutError)

logging.getLogger("pika").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Delivery:
    """`returns` counts how often a quorum queue has had this message back unacknowledged."""

    tag: int
    body: bytes
    returns: int


class Channel:
    """pika calls back on threads of its own, which also keep the connection alive while we wait."""

    def __init__(self, broker: Broker, channel: Any) -> None:
        self._broker, self._channel = broker, channel
        # None stands for the end of our subscription, and for a message that was not taken.
        self._deliveries: queue.SimpleQueue[Delivery | None] = queue.SimpleQueue()
        self._confirms: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._published, self._unconfirmed = 0, set[int]()
        channel.confirm_delivery(lambda frame: self._confirms.put(frame.method))
        channel.add_on_return_callback(lambda *_: self._confirms.put(None))
        channel.add_on_cancel_callback(lambda *_: self._deliveries.put(None))

    def subscribe(self, most_unacknowledged: int) -> None:
        def deliver(_: Any, method: Any, properties: Any, body: bytes) -> None:
            returns = (properties.headers or {}).get("x-delivery-count")
            count = returns if method.redelivered and isinstance(returns, int) else 0
            self._deliveries.put(Delivery(method.delivery_tag, body, count))

        self._channel.basic_qos(prefetch_count=most_unacknowledged)
        self._channel.basic_consume(self._broker.queue, deliver)

    def receive(self) -> Delivery | None:
        """The next message, or None if none comes at once."""
        try:
            if delivery := self._deliveries.get(timeout=_POLL_SECONDS):
                return delivery
        except queue.Empty:
            if self._channel.is_open:
                return None
        raise UnavailableError(f"RabbitMQ has ended our subscription to {self._broker.queue}.")

    def publish(
        self, exchange: str, key: str, body: bytes, headers: dict[str, str] | None = None
    ) -> None:
        """The message outlives a restart of the broker, once `await_confirms` has returned."""
        durable = pika.BasicProperties(
            content_type="application/json", delivery_mode=2, headers=headers
        )
        self._channel.basic_publish(exchange, key, body, durable, mandatory=True)
        self._published += 1
        self._unconfirmed.add(self._published)

    def await_confirms(self) -> None:
        while self._unconfirmed:
            try:
                answer = self._confirms.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._round_trip()
                continue
            if not isinstance(answer, pika.spec.Basic.Ack):
                raise CormelError("RabbitMQ did not take a message: no queue has room for it.")
            last = answer.delivery_tag
            if answer.multiple:
                self._unconfirmed = {number for number in self._unconfirmed if number > last}
            self._unconfirmed.discard(last)

    def acknowledge(self, tag: int, and_earlier: bool) -> None:
        self._channel.basic_ack(tag, multiple=and_earlier)
        self._round_trip()

    def _round_trip(self) -> None:
        """Raises if the channel is lost. The broker answers after all that was sent before."""
        self._channel.queue_declare(self._broker.queue, passive=True, timeout=_ANSWER_SECONDS)


@contextmanager
def open_channel(broker: Broker) -> Iterator[Channel]:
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
        raise _translated(broker, error) from None
    try:
        yield Channel(broker, _declare(broker, connection))
    except LOST as error:
        raise _translated(broker, error) from None
    finally:
        connection.abort()


def _declare(broker: Broker, connection: Any) -> Any:
    """An exchange or a queue that a producer made, of whatever type, is used as it is."""

    def is_missing(look_up: Callable[[Any], object]) -> bool:
        # The broker answers no by closing the channel, so the question gets one of its own.
        try:
            look_up(asking := connection.channel())
        except exceptions.ChannelClosedByBroker as error:
            if error.reply_code != _NOT_FOUND:
                raise
            return True
        asking.close()
        return False

    channel = connection.channel()
    for name in (broker.queue, broker.dead_letters):
        if is_missing(methodcaller("queue_declare", name, passive=True)):
            channel.queue_declare(name, durable=True)
    if is_missing(methodcaller("exchange_declare", broker.exchange, passive=True)):
        channel.exchange_declare(broker.exchange, "direct", durable=True)
    channel.queue_bind(broker.queue, broker.exchange, broker.routing_key)
    return channel


def _translated(broker: Broker, error: Exception) -> CormelError:
    where, said = f"RabbitMQ at {broker.host}:{broker.port}", repr(error)
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return CormelError(
            f"{where} has a certificate that is not trusted, or not for that name. If its "
            "authority is your own, add ?cacertfile=FILE to RABBITMQ_URL."
        )
    if isinstance(error, exceptions.ChannelClosedByBroker):
        is_final = "ACCESS_REFUSED" in said
        return (CormelError if is_final else UnavailableError)(f"{where} says: {error.reply_text}")
    if "ACCESS_REFUSED" in said:
        return CormelError(
            f"{where} refused the login as {broker.user}. Set RABBITMQ_USER and RABBITMQ_PASSWORD."
        )
    if "NOT_ALLOWED" in said:
        return CormelError(
            f"{where} has no virtual host {broker.virtual_host} that {broker.user} may use."
        )
    return UnavailableError(f"{where} does not answer ({type(error).__name__}).")
