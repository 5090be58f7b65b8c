"""Consume graph messages from RabbitMQ. A message is acknowledged only after its commit.

A quorum queue drops a message that has gone back to it twenty times. So a batch is kept through an
outage of Neo4j, and goes back only when the consumer ends or loses RabbitMQ.
"""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass

from neo4j import Session

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.progress import Progress
from cormel_import.sources.feeds.messages.applier import MessageApplier
from cormel_import.sources.feeds.messages.broker import Broker
from cormel_import.sources.feeds.messages.channel import (
    CONNECTION_ERRORS,
    Channel,
    Delivery,
    open_channel,
)

# A batch that is not full is applied this long after its first message came.
BATCH_SECONDS = 2.0
RETRY_SECONDS = 2.0
# A message that has gone back this often becomes a dead letter, before the queue can drop it.
MAX_REDELIVERIES = 15
_MAX_REASON_LENGTH = 1000


@dataclass
class ConsumerStatistics:
    """Holds what the consumer has done so far, and whether it reaches both servers."""

    applied: int = 0
    dead_lettered: int = 0
    batches: int = 0
    outages: int = 0
    connected: bool = False


class ReconnectingApplier:
    """Applies messages, and connects anew after each failure, since a server may change port."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Session]]) -> None:
        self._connect = connect
        self._connection = ExitStack()
        self._applier: MessageApplier | None = None

    def apply(self, bodies: list[bytes]) -> dict[int, str]:
        """Act as `MessageApplier.apply`. With no messages, only check that the server responds."""
        try:
            if self._applier is None:
                self._applier = MessageApplier(self._connection.enter_context(self._connect()))
            applier = self._applier
            applier.session.run("RETURN 1").consume()
            return applier.apply(bodies)
        except BaseException:
            self._applier = None
            # The error must pass through the connection's context manager, which translates it.
            with self._connection:
                raise

    def close(self) -> None:
        """Close the connection, if there is one."""
        self._connection.close()


@dataclass(frozen=True)
class Consumer:
    """Moves messages from a queue to the database, until `stop` is set."""

    broker: Broker
    applier: ReconnectingApplier
    batch_size: int
    # If true, it also ends when the queue is empty.
    until_empty: bool
    stop: threading.Event
    statistics: ConsumerStatistics
    progress: Progress

    def run(self) -> None:
        """Consume. A server that is down at the start is an error; a later outage is waited out."""
        self.applier.apply([])
        while not self.stop.is_set():
            try:
                with open_channel(self.broker) as channel:
                    channel.subscribe(self.batch_size)
                    self._mark_connected()
                    self._consume(channel)
                    return
            except UnavailableError as error:
                has_ever_connected = self.statistics.connected or self.statistics.outages
                if not has_ever_connected:
                    raise
                self._wait_to_retry(error)

    def _consume(self, channel: Channel) -> None:
        while not self.stop.is_set():
            batch = self._receive_batch(channel)
            if self.until_empty and not batch:
                return
            try:
                reasons = self._apply_with_retries(batch)
            except CormelError as error:
                self._abandon_batch(channel, batch, str(error))
                error.add_note(f"The messages that are not applied stay in {self.broker.queue}.")
                raise
            if reasons is None:
                self._abandon_batch(channel, batch, "Neo4j did not answer")
            elif batch:
                rejected = {batch[position]: reason for position, reason in reasons.items()}
                self._send_dead_letters(channel, rejected)
                channel.acknowledge(batch[-1].tag, and_earlier=True)
                self.statistics.applied += len(batch) - len(rejected)
                self.statistics.batches += 1

    def _receive_batch(self, channel: Channel) -> list[Delivery]:
        batch: list[Delivery] = []
        deadline = time.monotonic() + BATCH_SECONDS
        while len(batch) < self.batch_size and time.monotonic() < deadline:
            if self.stop.is_set():
                break
            if delivery := channel.receive():
                if not batch:
                    deadline = time.monotonic() + BATCH_SECONDS
                batch.append(delivery)
        return batch

    def _apply_with_retries(self, batch: list[Delivery]) -> dict[int, str] | None:
        """Return the reason for each bad message, or None if we were stopped during an outage."""
        while True:
            try:
                reasons = self.applier.apply([delivery.body for delivery in batch])
            except UnavailableError as error:
                self._wait_to_retry(error)
                if self.stop.is_set():
                    return None
            else:
                self._mark_connected()
                return reasons

    def _abandon_batch(self, channel: Channel, batch: list[Delivery], cause: str) -> None:
        """Save the messages that the queue would soon drop. The rest go back when we disconnect.

        A supervisor may restart us again and again, and each time the batch goes back once more.
        """
        at_risk = [delivery for delivery in batch if delivery.redeliveries >= MAX_REDELIVERIES]
        reason = (
            f"it was not applied in {MAX_REDELIVERIES} deliveries, through no fault of its own: "
            f"{cause}"
        )
        with suppress(CormelError, *CONNECTION_ERRORS):
            self._send_dead_letters(channel, dict.fromkeys(at_risk, reason))
            for delivery in at_risk:
                channel.acknowledge(delivery.tag, and_earlier=False)
            if at_risk:
                self.progress.notify(
                    f"{len(at_risk):,} messages went to {self.broker.dead_letter_queue}, because "
                    f"{self.broker.queue} would soon have dropped them."
                )

    def _send_dead_letters(self, channel: Channel, reasons: dict[Delivery, str]) -> None:
        for delivery, reason in reasons.items():
            # A reason may quote a lone surrogate, which a header cannot hold.
            headers = {"x-reason": reason[:_MAX_REASON_LENGTH].encode(errors="replace").decode()}
            # The default exchange, "", routes to the queue that the routing key names.
            channel.publish("", self.broker.dead_letter_queue, delivery.body, headers)
        channel.await_confirms()
        self.statistics.dead_lettered += len(reasons)

    def _mark_connected(self) -> None:
        if not self.statistics.connected:
            self.statistics.connected = True
            self.progress.notify(f"Consuming {self.broker.queue}.")

    def _wait_to_retry(self, error: UnavailableError) -> None:
        """Report an outage if it is new, and pause."""
        if self.statistics.connected:
            self.statistics.connected = False
            self.statistics.outages += 1
            self.progress.notify(f"{error} Trying again every {RETRY_SECONDS:g} s.")
        self.stop.wait(RETRY_SECONDS)
