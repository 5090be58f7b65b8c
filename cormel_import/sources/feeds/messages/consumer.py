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
from cormel_import.sources.feeds.messages.applying import Applier
from cormel_import.sources.feeds.messages.broker import Broker
from cormel_import.sources.feeds.messages.channel import LOST, Channel, Delivery, open_channel

BATCH_SECONDS, RETRY_SECONDS = 2.0, 2.0
# A message that has gone back this often is put among the dead letters before it can be dropped.
MOST_RETURNS = 15


@dataclass
class Tally:
    """What the consumer has done so far, and whether it reaches both servers."""

    applied: int = 0
    dead_lettered: int = 0
    batches: int = 0
    outages: int = 0
    connected: bool = False


class Database:
    """A session that is opened again after each failure, since a server may change its port."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Session]]) -> None:
        self._connect, self._opened = connect, ExitStack()
        self._applier: Applier | None = None

    def apply(self, bodies: list[bytes]) -> dict[int, str]:
        """With no messages, it only makes sure that the server answers."""
        applier, self._applier = self._applier, None
        with self._opened as opened:
            applier = applier or Applier(opened.enter_context(self._connect()))
            applier.session.run("RETURN 1").consume()
            bad = applier.apply(bodies)
            self._opened, self._applier = opened.pop_all(), applier
        return bad

    def close(self) -> None:
        self._opened.close()


@dataclass(frozen=True)
class Consumer:
    broker: Broker
    database: Database
    batch_size: int
    until_empty: bool
    stop: threading.Event
    tally: Tally
    progress: Progress

    def run(self) -> None:
        """A server that is down at the start is an error; one that goes down later is awaited."""
        self.database.apply([])
        while not self.stop.is_set():
            try:
                with open_channel(self.broker) as channel:
                    channel.subscribe(self.batch_size)
                    self._note_connected()
                    self._drain(channel)
                    return
            except UnavailableError as error:
                if not (self.tally.connected or self.tally.outages):
                    raise
                self._wait_out(error)

    def _drain(self, channel: Channel) -> None:
        while not self.stop.is_set():
            batch = self._next_batch(channel)
            if self.until_empty and not batch:
                return
            try:
                bad = self._apply(batch)
            except CormelError as error:
                self._give_back(channel, batch, str(error))
                error.add_note(f"The messages that are not applied stay in {self.broker.queue}.")
                raise
            if bad is None:
                self._give_back(channel, batch, "Neo4j did not answer")
            elif batch:
                self._dead_letter(channel, {batch[place]: why for place, why in bad.items()})
                channel.acknowledge(batch[-1].tag, and_earlier=True)
                self.tally.applied += len(batch) - len(bad)
                self.tally.batches += 1

    def _next_batch(self, channel: Channel) -> list[Delivery]:
        batch: list[Delivery] = []
        due = time.monotonic() + BATCH_SECONDS
        while len(batch) < self.batch_size and time.monotonic() < due and not self.stop.is_set():
            if delivery := channel.receive():
                if not batch:
                    due = time.monotonic() + BATCH_SECONDS
                batch.append(delivery)
        return batch

    def _apply(self, batch: list[Delivery]) -> dict[int, str] | None:
        """The bad messages, by position; or None if we were stopped while Neo4j was down."""
        while True:
            try:
                bad = self.database.apply([delivery.body for delivery in batch])
            except UnavailableError as error:
                self._wait_out(error)
                if self.stop.is_set():
                    return None
            else:
                self._note_connected()
                return bad

    def _give_back(self, channel: Channel, batch: list[Delivery], cause: str) -> None:
        """Closing the channel does that. A supervisor may start us again and again meanwhile."""
        worn = [delivery for delivery in batch if delivery.returns >= MOST_RETURNS]
        reason = f"it was not applied in {MOST_RETURNS} deliveries, through no fault of its own"
        with suppress(CormelError, *LOST):
            self._dead_letter(channel, dict.fromkeys(worn, f"{reason}: {cause}"))
            for delivery in worn:
                channel.acknowledge(delivery.tag, and_earlier=False)
            if worn:
                self.progress.notify(
                    f"{len(worn):,} messages went to {self.broker.dead_letters}, because "
                    f"{self.broker.queue} would soon have dropped them."
                )

    def _dead_letter(self, channel: Channel, reasons: dict[Delivery, str]) -> None:
        for delivery, reason in reasons.items():
            headers = {"x-reason": reason[:1000].encode(errors="replace").decode()}
            channel.publish("", self.broker.dead_letters, delivery.body, headers)
        channel.await_confirms()
        self.tally.dead_lettered += len(reasons)

    def _note_connected(self) -> None:
        if not self.tally.connected:
            self.tally.connected = True
            self.progress.notify(f"Consuming {self.broker.queue}.")

    def _wait_out(self, error: UnavailableError) -> None:
        if self.tally.connected:
            self.tally.connected = False
            self.tally.outages += 1
            self.progress.notify(f"{error} Trying again every {RETRY_SECONDS:g} s.")
        self.stop.wait(RETRY_SECONDS)
