"""What counts as a failure: the events' word, an error, slowness, or a start after some time."""

from dataclasses import dataclass
from datetime import datetime, time

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import (
    placed,
    read_duration,
    read_time,
    shown_duration,
    shown_span,
    shown_time,
)
from cormel_import.tracing.calls import (
    EVENT_STATUS,
    FAILED,
    HAS_ERROR,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
)
from cormel_import.tracing.summaries import REQUEST_KIND, required_span

EVENTS, ERRORS, SLOW, AFTER = "events", "errors", "slow", "after"
# A slow tree takes this many times its kind's median, and lies this many deviations above it.
SLOW_TIMES, SLOW_DEVIATIONS = 2, 3
# A kind with fewer trees is judged with its service's, or else with all.
FEWEST_OF_A_KIND = 10
# A normal distribution's deviation is this many times its median absolute one.
_NORMAL = 1.4826


@dataclass(frozen=True)
class FailureRule:
    kind: str
    # For SLOW, unless each kind of tree is its own measure.
    seconds: float | None = None
    after: datetime | time | None = None
    # For EVENTS: they call some trees healthy, though perhaps none of those to be judged.
    some_ok: bool = False

    @classmethod
    def parse(cls, text: str) -> "FailureRule":
        """As `--failed` gives it."""
        kind, _, value = map(str.strip, text.partition(":"))
        kind = kind.lower()
        if kind == AFTER:
            return cls(AFTER, after=read_time(value, "--failed after:"))
        if kind == SLOW and value:
            return cls(SLOW, read_duration(value, "--failed slow:"))
        if value or kind not in (EVENTS, ERRORS, SLOW):
            raise CormelError(
                f"--failed is errors, slow, slow:2s, after:TIME or events, not {text!r}."
            )
        return cls(kind)

    def label(self, outline: pl.DataFrame) -> pl.DataFrame:
        """With FAILED, which is null for a tree that cannot be judged."""
        if self.kind == EVENTS:
            failed = pl.col(EVENT_STATUS) != "OK"
            failed = failed if self.some_ok or has_ok_status(outline) else failed.fill_null(False)
        elif self.kind == ERRORS:
            failed = pl.col(HAS_ERROR)
        elif self.kind == AFTER:
            failed = pl.col(START_TIME) >= self._turn(outline)
        elif outline[RESPONSE_TIME].is_null().all():
            raise CormelError("Slowness cannot be told: nothing in the input has a response time.")
        elif self.seconds is not None:
            failed = pl.col(RESPONSE_TIME) > self.seconds
        else:
            failed = _slower_than_usual(outline)
        return outline.with_columns(failed.alias(FAILED))

    def describe(self, outline: pl.DataFrame) -> str:
        """These complete "A tree has failed if"."""
        if self.kind == EVENTS:
            rest = "" if has_ok_status(outline) else ". No event says OK, so all others are healthy"
            return f"its events say so{rest}"
        if self.kind == ERRORS:
            return "a call in it has an error"
        if self.kind == AFTER:
            return f"it starts at {shown_time(self._turn(outline))} or later"
        if self.seconds is not None:
            return f"it takes over {shown_duration(self.seconds)}"
        return "it takes far longer than is usual for its kind of request"

    def _turn(self, outline: pl.DataFrame) -> int:
        assert self.after
        first, last = required_span(outline, "--failed after:")
        if not first < (turn := placed(self.after, first, last)) <= last:
            raise CormelError(
                f"--failed after:{self.after.isoformat()} is outside the input, which runs "
                f"{shown_span(first, last)}."
            )
        return turn


def has_ok_status(outline: pl.DataFrame) -> bool:
    """By the events' word."""
    return bool((outline[EVENT_STATUS] == "OK").any())


def _slower_than_usual(outline: pl.DataFrame) -> pl.Expr:
    """Medians of logarithms stay put until half of a kind is slow."""
    logs = pl.col(RESPONSE_TIME).clip(1e-6).log()
    rows = outline.select(*REQUEST_KIND, logs)
    limits = []
    for kind, fewest in ((REQUEST_KIND, FEWEST_OF_A_KIND), ((SERVICE,), FEWEST_OF_A_KIND), ((), 0)):
        by = [*kind, pl.lit(0)]
        own = pl.col(RESPONSE_TIME)
        deviations = SLOW_DEVIATIONS * _NORMAL * (own - own.median()).abs().median()
        limit = own.median() + pl.max_horizontal(deviations, pl.lit(SLOW_TIMES).log())
        found = rows.select(pl.when(own.count() >= fewest).then(limit).over(by)).to_series()
        limits.append(found)
        if not found.has_nulls():
            break
    return logs > pl.coalesce(limits)
