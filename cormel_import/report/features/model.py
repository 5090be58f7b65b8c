"""Define a feature, which is a yes-or-no fact about a trace, and the scope in which it is tested.

A feature's *scope* is the set of traces that could have it. For example, only a trace that reaches
a service can be slow there, so that feature is compared among those traces alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.tracing.calls import DEPTH, OPERATION, SERVICE, TRACE_KEY, CallTable
from cormel_import.tracing.predicates import Condition

# A feature of fewer traces cannot be significant, and testing it would raise the bar for the rest.
MIN_TRACES = 3
MAX_QUOTED_LENGTH = 200
# The columns that together identify an operation.
OPERATION_COLUMNS = (SERVICE, OPERATION)

# Values of TRACE_KEY, in ascending order.
TraceKeys = NDArray[np.int64]
# What sort of fact a feature is. Users see it as a finding's kind.
FeatureKind = Literal[
    "origin",
    "silhouette",
    "value",
    "host",
    "route",
    "call",
    "last call",
    "missing call",
    "call count",
    "error",
    "link error",
    "slow",
    "span event",
    "log line",
    "missing log line",
]
# Features are corrected for multiple testing group by group, so that the few features that are
# likely causes do not pay for the many others.
TestGroup = Literal["error", "missing", "message", "delay", "other"]


@dataclass(frozen=True)
class Scope:
    """Holds the traces among which a feature is tested."""

    # It completes "the traces that ...". It is empty for the scope of all traces.
    description: str
    trace_keys: TraceKeys = field(compare=False, repr=False)
    condition: Condition = field(compare=False, default_factory=Condition)
    # The positions of the recording gaps whose traces were removed (see `statistics.coverage`).
    excluded_gaps: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Feature:
    """Represents a yes-or-no fact about a trace, with the sampled traces that have it."""

    kind: FeatureKind
    service: str | None
    # It completes "12 of 40 failed traces ...".
    description: str
    # It selects the same traces from any store.
    condition: Condition
    trace_keys: TraceKeys
    # None means all traces.
    scope: Scope | None = None
    # The mean depth of the calls that it is about.
    depth: float = 0
    group: TestGroup = "other"

    @property
    def scope_condition(self) -> Condition:
        """Return the condition that selects the traces in the feature's scope."""
        return self.scope.condition if self.scope else Condition()


@dataclass(frozen=True)
class ServiceCalls:
    """Holds the calls that name their service, and the traces that reach each service."""

    table: CallTable
    calls: pl.DataFrame
    # The scope of each `(service,)` and of each `(service, operation)`.
    scopes: dict[tuple[str, ...], Scope]
    # True if the input has incomplete traces, which were removed from this table.
    only_complete: bool

    @classmethod
    def from_table(cls, table: CallTable, only_complete: bool = False) -> "ServiceCalls":
        """Find the scope of each service and operation in a table."""
        calls = table.calls.drop_nulls(SERVICE)
        verb = "are complete and reach" if only_complete else "reach"
        scopes = {}
        for columns in ((SERVICE,), OPERATION_COLUMNS):
            for site, trace_keys, _ in group_traces(calls.drop_nulls(columns), *columns):
                call = dict(zip(columns, site, strict=True))
                condition = Condition(call=call, complete=only_complete)
                scopes[site] = Scope(f"{verb} {format_operation(*site)}", trace_keys, condition)
        return cls(table, calls, scopes, only_complete)

    def caller_scope(self, caller: str, trace_keys: TraceKeys) -> Scope | None:
        """Return the scope of a feature that these traces have, and that is about a caller.

        A scope must contain the feature's traces, but a caller need not have been called itself.
        """
        scope = self.scopes.get((caller,))
        return scope if scope and np.isin(trace_keys, scope.trace_keys).all() else None


class TraceGroup(NamedTuple):
    """Holds the traces that have a row with one combination of values."""

    values: tuple[Any, ...]
    trace_keys: TraceKeys
    mean_depth: float


def group_traces(rows: pl.DataFrame, *columns: str) -> Iterator[TraceGroup]:
    """Yield each combination of values in these columns that at least MIN_TRACES traces have."""
    depth = pl.col(DEPTH).mean() if DEPTH in rows.columns else pl.lit(0.0).alias(DEPTH)
    groups = rows.group_by(columns).agg(pl.col(TRACE_KEY).unique().sort(), depth)
    groups = groups.filter(pl.col(TRACE_KEY).list.len() >= MIN_TRACES).sort(columns)
    values = groups.select(columns).rows()
    return map(TraceGroup, values, to_arrays(groups[TRACE_KEY]), groups[DEPTH])


def to_arrays(lists: pl.Series) -> list[NDArray[Any]]:
    """Convert a column of lists to one NumPy array for each row."""
    values = lists.explode(empty_as_null=False).to_numpy()
    ends = lists.list.len().cum_sum().to_numpy()
    return np.split(values, ends)[:-1]


def format_operation(service: str, operation: str | None = None) -> str:
    """Return `service (operation)`, or only the service if there is no operation."""
    return f"{service} ({operation})" if operation else service


def format_percent(share: float) -> str:
    """Format a share, without ever rounding it to 0% or to 100%."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    needs_decimal = 0 < share < 0.1 or 0.99 < share < 1
    return f"{share:.1%}" if needs_decimal else f"{share:.0%}"


def format_share_or_none(share: float) -> str:
    """Format a share to follow "up from"."""
    return format_percent(share) if share else "none"


def format_times(count: float) -> str:
    """Return `once`, `twice` or `40 times`."""
    return {1: "once", 2: "twice"}.get(round(count), f"{round(count):,} times")


def quote_text(text: str) -> str:
    """Return the first line of a message in quotes, and shorten it if it is long."""
    first_line = text.strip().partition("\n")[0].strip()
    if len(first_line) > MAX_QUOTED_LENGTH:
        # The cause of a chain of exceptions stands at its end.
        half = MAX_QUOTED_LENGTH // 2
        first_line = f"{first_line[:half]}…{first_line[1 - half :]}"
    return f'"{first_line}"'
