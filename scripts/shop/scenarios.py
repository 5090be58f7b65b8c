"""Name the faults that can be injected, and what a report should say about each."""

import random
import time
from dataclasses import dataclass

PAYMENTS_HOST = "api.payments.example"
DATABASE_PASSWORD = "Tr0ub4dor-and-3"


@dataclass(frozen=True)
class Answer:
    """State what the first finding should say. A control, which has no fault, names no service.

    The description must contain every entry of `words`. A `|` separates an entry's alternatives.
    """

    services: tuple[str, ...] = ()
    words: tuple[str, ...] = ()


ANSWERS = {
    "outage": Answer(("inventory",), ("inventory-2", "No space left on device")),
    "outage-secret": Answer(("inventory",), ("inventory-2", "could not connect to")),
    "slowdown": Answer(("orders",), ("GET /orders", "1.1")),
    "n-plus-one": Answer(("orders", "sqlite"), ("SELECT", "40 times")),
    "retry-storm": Answer(("inventory", "orders"), ("inventory", "times|retr")),
    "slow-third-party": Answer((PAYMENTS_HOST,), (PAYMENTS_HOST,)),
    "refusing-third-party": Answer((PAYMENTS_HOST,), (PAYMENTS_HOST, "refused")),
    "timeouts": Answer(("inventory",), ("inventory", "timed out|timeout|time out")),
    "queue-lag": Answer(("worker",), ("queue",)),
    "queue-lag-linked": Answer(("worker",), ("queue",)),
    "pool-wait": Answer(("orders", "sqlite"), ("wait|/reports",)),
    "caught-exception": Answer(("orders",), ("KeyError|discount",)),
    "caught-exception-logged": Answer(("orders",), ("KeyError|discount",)),
    "skipped-branch": Answer(("orders",), ("fraud check",)),
    "cut": Answer(),
    "healthy": Answer(),
    "speed-up": Answer(),
    "mix-shift": Answer(),
    "lost-logs": Answer(),
}


@dataclass(frozen=True)
class Scenario:
    """Describe one capture: its fault, its times in epoch seconds, and the ports of its pods."""

    kind: str
    seed: int
    start: float
    seconds: float
    ports: dict[str, int]

    @property
    def end(self) -> float:
        """Return the time of the last request."""
        return self.start + self.seconds

    @property
    def onset(self) -> float:
        """Return the time at which the fault starts."""
        if self.kind == "cut":
            return self.end - 3
        if self.kind == "slowdown":
            return self.start + self.seconds / 2
        share = random.Random(f"{self.kind} {self.seed}").uniform(0.35, 0.65)
        return self.start + self.seconds * share

    def is_active(self, *kinds: str) -> bool:
        """Return True if the fault is one of these kinds and has started."""
        return self.kind in kinds and time.time() >= self.onset

    def work(self, milliseconds: float) -> None:
        """Sleep for about that long, with jitter, a long tail, and cold caches at the start."""
        factor = random.lognormvariate(0, 0.25)
        if random.random() < 0.02:
            factor *= random.uniform(2, 6)
        if time.time() < self.start + 1:
            factor *= 3
        time.sleep(milliseconds * factor / 1000)
