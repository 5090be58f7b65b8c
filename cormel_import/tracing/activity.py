"""Summarise when each service recorded calls, so that gaps in a recording can be found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from cormel_import.tracing.calls import SERVICE, START_TIME

FIRST_START = ":first start"
LAST_START = ":last start"
# The service's name and the resource's digest are null where a log line does not give them.
UNTRACED_LOGS = pl.Schema({"service": pl.String(), "resource": pl.String(), "second": pl.Int64()})

_NANOSECONDS_PER_SECOND = 10**9


@dataclass(frozen=True)
class Recording:
    """Tells when each service wrote spans in the whole input, and to which files."""

    # Returns the `service_activity` of all calls. It may take a pass over the input.
    activity: Callable[[], pl.DataFrame]
    # The numbers of the files that hold each service's spans.
    files: Mapping[str, frozenset[int]]
    # The distinct seconds since 1970 with log lines that belong to no trace of the input.
    untraced_logs: pl.DataFrame = field(default_factory=UNTRACED_LOGS.to_frame)


def service_activity(calls: pl.DataFrame) -> pl.DataFrame:
    """Return the FIRST_START and LAST_START of each SERVICE's calls in each second that has any.

    START_TIME must be in nanoseconds.
    """
    start = pl.col(START_TIME)
    by_second = calls.drop_nulls(START_TIME).group_by(SERVICE, start // _NANOSECONDS_PER_SECOND)
    activity = by_second.agg(start.min().alias(FIRST_START), start.max().alias(LAST_START))
    return activity.drop(START_TIME)
