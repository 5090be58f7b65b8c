"""Decide which traces count as failed: by events, errors, slowness, start time or a field."""

from dataclasses import dataclass
from datetime import datetime, time

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import (
    format_duration,
    format_time_range,
    format_timestamp,
    parse_duration_option,
    parse_time_option,
    resolve_timestamp,
)
from cormel_import.tracing.calls import (
    EVENT_STATUS,
    FAILED,
    HAS_ERROR,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
)
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.summaries import REQUEST_KIND, require_time_range

# The kinds of rule, as `--failed` spells them.
EVENTS = "events"
ERRORS = "errors"
SLOW = "slow"
AFTER = "after"
WHERE = "where"
# `event:TEXT` is a rule of the kind EVENTS that has a predicate.
_EVENT_PREFIX = "event"

# The summary column that answers a rule's predicate.
MEETS_RULE = ":meets the rule"

# A trace is slower than usual if it takes this many times the median of its kind of request,
# and also lies this many standard deviations above that median.
SLOW_FACTOR = 2
SLOW_DEVIATIONS = 3
# A kind of request with fewer traces is compared with its service's traces, or else with all.
MIN_TRACES_OF_A_KIND = 10
# A normal distribution's standard deviation is this many times its median absolute deviation.
_DEVIATIONS_PER_MAD = 1.4826

_COLUMNS_NEEDED: dict[str, set[str]] = {
    EVENTS: {EVENT_STATUS},
    ERRORS: {HAS_ERROR},
    SLOW: {RESPONSE_TIME, *REQUEST_KIND},
    AFTER: {START_TIME},
    WHERE: set(),
}


@dataclass(frozen=True)
class FailureRule:
    """Labels trace summaries as failed or healthy."""

    kind: str
    # For SLOW, the threshold. Without one, a trace is compared with its kind of request.
    seconds: float | None = None
    # For AFTER, the time from which traces count as failed.
    after: datetime | time | None = None
    # For EVENTS, true if events mark some traces OK, though perhaps none of those to be labelled.
    events_report_ok: bool = False
    # For WHERE, and perhaps for EVENTS, what the failed traces have. The summaries to be labelled
    # must then have its answers as MEETS_RULE.
    predicate: FieldPredicate | None = None

    @classmethod
    def parse(cls, text: str) -> "FailureRule":
        """Return the rule that the value of `--failed` describes."""
        kind, _, value = map(str.strip, text.partition(":"))
        kind = kind.lower()
        if kind == AFTER:
            return cls(AFTER, after=parse_time_option(value, "--failed after:"))
        if kind == SLOW and value:
            return cls(SLOW, parse_duration_option(value, "--failed slow:"))
        if kind == WHERE:
            return cls(WHERE, predicate=FieldPredicate.parse(value, "--failed where:"))
        if kind == _EVENT_PREFIX and value:
            is_quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "\"'"
            message = value[1:-1] if is_quoted else value
            return cls(EVENTS, predicate=FieldPredicate.event_message(message))
        if value or kind not in (EVENTS, ERRORS, SLOW):
            raise CormelError(
                "--failed is errors, slow, slow:2s, after:TIME, where:COMPARISON, events or "
                f"event:TEXT, not {text!r}."
            )
        return cls(kind)

    @property
    def columns(self) -> set[str]:
        """Return the summary columns that the rule looks at."""
        return _COLUMNS_NEEDED[self.kind]

    @property
    def why_unlabelled(self) -> str:
        """Return the words that complete "The traces which are neither failed nor healthy"."""
        if self.kind != EVENTS:
            return "have no time"
        return (
            "have no status or failed with another message" if self.predicate else "have no status"
        )

    def label(self, summaries: pl.DataFrame) -> pl.DataFrame:
        """Add the column FAILED, which is null for a trace that the rule cannot judge."""
        if self.kind == EVENTS:
            failed = pl.col(EVENT_STATUS) != "OK"
            if not (self.events_report_ok or has_ok_status(summaries)):
                # These events report only failures, so a trace without an event is healthy.
                failed = failed.fill_null(False)
            if self.predicate:
                # The trees that failed with another message are neither failed nor healthy.
                failed = pl.when(MEETS_RULE).then(True).when(~failed).then(False)
        elif self.kind == WHERE:
            failed = pl.col(MEETS_RULE).fill_null(False)
        elif self.kind == ERRORS:
            failed = pl.col(HAS_ERROR)
        elif self.kind == AFTER:
            failed = pl.col(START_TIME) >= self._cutoff_time(summaries)
        elif summaries[RESPONSE_TIME].is_null().all():
            raise CormelError("Slowness cannot be told: nothing in the input has a response time.")
        elif self.seconds is not None:
            failed = pl.col(RESPONSE_TIME) > self.seconds
        else:
            failed = _is_slower_than_usual(summaries)
        return summaries.with_columns(failed.alias(FAILED))

    def describe(self, summaries: pl.DataFrame) -> str:
        """Return the words that complete the sentence "A trace has failed if"."""
        if self.predicate and self.kind == EVENTS:
            return f'one of its events has a message that contains "{self.predicate.text}"'
        if self.predicate:
            return f"it has a value for which {self.predicate.describe()}"
        if self.kind == EVENTS and (self.events_report_ok or has_ok_status(summaries)):
            return "its events say so"
        if self.kind == EVENTS:
            return "its events say so. No event says OK, so all others are healthy"
        if self.kind == ERRORS:
            return "a call in it has an error"
        if self.kind == AFTER:
            return f"it starts at {format_timestamp(self._cutoff_time(summaries))} or later"
        if self.seconds is not None:
            return f"it takes over {format_duration(self.seconds)}"
        return "it takes far longer than is usual for its kind of request"

    def _cutoff_time(self, summaries: pl.DataFrame) -> int:
        """Return `after` in microseconds. A time of day is taken on the day of the input."""
        assert self.after
        first, last = require_time_range(summaries, "--failed after:")
        cutoff = resolve_timestamp(self.after, first, last)
        if not first < cutoff <= last:
            raise CormelError(
                f"--failed after:{self.after.isoformat()} is outside the input, which runs "
                f"{format_time_range(first, last)}."
            )
        return cutoff


def has_ok_status(summaries: pl.DataFrame) -> bool:
    """Return True if events mark any of these traces OK."""
    return bool((summaries[EVENT_STATUS] == "OK").any())


def _is_slower_than_usual(summaries: pl.DataFrame) -> pl.Expr:
    """Compare each trace's response time with a threshold for its kind of request.

    The threshold comes from the median of the logarithms, which does not move until half of the
    traces are slow.
    """
    log_time = pl.col(RESPONSE_TIME).clip(1e-6).log()
    log_times = summaries.select(*REQUEST_KIND, log_time)
    value = pl.col(RESPONSE_TIME)
    spread = SLOW_DEVIATIONS * _DEVIATIONS_PER_MAD * (value - value.median()).abs().median()
    threshold = value.median() + pl.max_horizontal(spread, pl.lit(SLOW_FACTOR).log())
    groupings = ((REQUEST_KIND, MIN_TRACES_OF_A_KIND), ((SERVICE,), MIN_TRACES_OF_A_KIND), ((), 0))
    thresholds = []
    for columns, min_traces in groupings:
        # The constant lets the last grouping, which has no column, cover all traces.
        by_group = pl.when(value.count() >= min_traces).then(threshold).over([*columns, pl.lit(0)])
        thresholds.append(log_times.select(by_group).to_series())
        if not thresholds[-1].has_nulls():
            break
    return log_time > pl.coalesce(thresholds)
