"""Consume graph messages from RabbitMQ. A message is acknowledged only after its commit."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from neo4j import Session

from cormel_import.errors import UnavailableError
from cormel_import.feeds.messages.applying import Applier
from cormel_import.feeds.messages.broker import Broker, publish
from cormel_import.progress import Progress

BATCH_SECONDS, RETRY_SECONDS = 2.0, 2.0


@dataclass
class Tally:
    """What the consumer has done so far, and whether it reaches both servers."""

    applied: int = 0
    dead_lettered: int = 0
    batches: int = 0
    outages: int = 0
    connected: bool = False


@dataclass(frozen=True)
class Consumer:
    broker: Broker
    connect: Callable[[], AbstractContextManager[Session]]
    batch_size: int
    until_empty: bool
    stop: threading.Event
    tally: Tally
    progress: Progress

    def run(self) -> None:
        """A server that is down at the start is an error; one that goes down later is awaited."""
        while not self.stop.is_set():
            try:
                with self.connect() as session, self.broker.channel() as channel:
                    self.tally.connected = True
                    self.progress.notice(f"Consuming {self.broker.queue}.")
                    self._drain(channel, session)
                    return
            except UnavailableError as error:
                if self.tally.connected:
                    self.tally.outages += 1
                    self.progress.notice(f"{error} Trying again every {RETRY_SECONDS:g} s.")
                elif not self.tally.outages:
                    raise
                # Closing the channel has put every unacknowledged message back, in order.
                self.tally.connected = False
                self.stop.wait(RETRY_SECONDS)

    def _drain(self, channel: Any, session: Session) -> None:
        applier, opened = Applier(session), time.monotonic()
        batch: list[tuple[int, bytes]] = []
        channel.basic_qos(prefetch_count=self.batch_size)
        # In a transaction, a batch's dead letters and its acknowledgement take effect together.
        channel.tx_select()
        for delivery, _, body in channel.consume(self.broker.queue, inactivity_timeout=0.2):
            if delivery:
                opened = opened if batch else time.monotonic()
                batch.append((delivery.delivery_tag, body))
            due = time.monotonic() - opened >= BATCH_SECONDS
            if len(batch) >= self.batch_size or due or self.stop.is_set():
                if batch:
                    self._settle(channel, applier, batch)
                elif self.until_empty:
                    return
                elif not self.stop.is_set():
                    session.run("RETURN 1").consume()
                if self.stop.is_set():
                    return
                batch, opened = [], time.monotonic()
        raise UnavailableError(f"RabbitMQ has ended our subscription to {self.broker.queue}.")

    def _settle(self, channel: Any, applier: Applier, batch: list[tuple[int, bytes]]) -> None:
        bad = applier.apply([body for _, body in batch])
        for position, reason in bad.items():
            headers = {"x-reason": reason[:1000].encode(errors="replace").decode()}
            publish(channel, "", self.broker.dead_letters, batch[position][1], headers)
        channel.basic_ack(batch[-1][0], multiple=True)
        channel.tx_commit()
        self.tally.applied += len(batch) - len(bad)
        self.tally.dead_lettered += len(bad)
        self.tally.batches += 1
