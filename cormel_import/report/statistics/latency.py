"""Tabulate where time goes and where errors start, in failed and in healthy traces.

All times are in seconds.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.statistics.centrality import count_failures
from cormel_import.results.report import CriticalPathRow, Latency, LatencyRow
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    FAILED,
    HAS_ERROR,
    HOP_TIME,
    ONLY_WAITS,
    OPERATION,
    PARENT,
    QUEUE_TIME,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    TRACE_KEY,
    WEIGHT,
    CallTable,
)
from cormel_import.tracing.critical_path import critical_path, timed_traces
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import CALL_SITE, Condition

PERCENTILES = (50, 95, 99)
_RESULT_KEYS = {CALLER: "caller", SERVICE: "service", OPERATION: "operation"}
_ENTERS_SERVICE = pl.col(CALLER).ne_missing(pl.col(SERVICE))
_NANOSECOND_DIGITS = 9


@dataclass(frozen=True)
class ErrorOrigin:
    """Holds a call between two services, and the traces that have their deepest error on it."""

    caller: str | None
    service: str | None
    traces: int
    failed: int


def latency_tables(table: CallTable) -> Latency:
    """Compare the calls that enter each service, and the critical paths."""
    calls = _as_callers_see_them(table).filter(_ENTERS_SERVICE, pl.col(SERVICE).is_not_null())
    return {
        "services": _compare_calls(calls, SERVICE),
        "calls": _compare_calls(calls, *CALL_SITE),
        "critical_path": _compare_critical_paths(table),
    }


def inner_call_rows(table: CallTable, sites: Sequence[tuple[str | None, ...]]) -> list[LatencyRow]:
    """Compare some steps within services, each given by its caller, service and operation."""
    if not sites:
        return []
    wanted = pl.DataFrame(sites, dict.fromkeys(CALL_SITE, pl.String), orient="row")
    calls = _as_callers_see_them(table).join(wanted, on=CALL_SITE, how="semi")
    return _compare_calls(calls, *CALL_SITE)


def error_origins(table: CallTable) -> list[ErrorOrigin]:
    """Return the calls that have deepest errors, starting with the one of most failed traces."""
    deepest = matching_calls(table, Condition(is_deepest_error=True))
    counts = count_failures(table, deepest, CALLER, SERVICE)
    counts = counts.sort("failed", "traces", descending=True, maintain_order=True)
    return [ErrorOrigin(*row) for row in counts.select(CALLER, SERVICE, "traces", "failed").rows()]


def _as_callers_see_them(table: CallTable) -> pl.DataFrame:
    """Return the labelled calls, with the times and the errors that their callers met.

    A response time gains the hop and the wait in a queue. A call also has an error if its client
    span has one, as after a timeout that the service never noticed.
    """
    calls = table.calls
    failed_clients = calls.filter(pl.col(ONLY_WAITS), pl.col(ERROR_TEXT).is_not_null())
    has_failed_client = pl.col(PARENT).is_in(failed_clients[ID].implode()).fill_null(False)
    delays = [pl.col(name).clip(0).fill_null(0) for name in (HOP_TIME, QUEUE_TIME) if name in calls]
    calls = calls.with_columns(
        (has_failed_client | _has_error_within_service(calls)).alias(HAS_ERROR),
        (pl.col(RESPONSE_TIME) + pl.sum_horizontal(delays)).round(_NANOSECOND_DIGITS),
    )
    return calls.join(table.traces.select(TRACE_KEY, FAILED, WEIGHT), on=TRACE_KEY)


def _has_error_within_service(calls: pl.DataFrame) -> pl.Series:
    """Test whether each call, or any call below it in the same service, recorded an error."""
    recorded_error = (pl.col(HAS_ERROR) & pl.col(ERROR_TEXT).is_not_null()).fill_null(False)
    children_first = calls.select(TRACE_KEY, ID, PARENT, _ENTERS_SERVICE, recorded_error).reverse()
    parents_of_errors: set[tuple[int, int]] = set()
    results = []
    for trace_key, call_id, parent_id, enters_service, has_own_error in children_first.iter_rows():
        has_error = has_own_error or (trace_key, call_id) in parents_of_errors
        results.append(has_error)
        if has_error and not enters_service:
            parents_of_errors.add((trace_key, parent_id))
    return pl.Series(results[::-1], dtype=pl.Boolean)


def _compare_calls(calls: pl.DataFrame, *columns: str) -> list[LatencyRow]:
    """Return a row for each group of calls.

    The groups that add most errors to the failed traces come first, then those that add most time.
    """
    rows = calls.group_by(columns).agg(
        failed=_call_statistics(pl.col(FAILED)), healthy=_call_statistics(~pl.col(FAILED))
    )
    failed = pl.col("failed").struct
    healthy = pl.col("healthy").struct
    frequency = failed["calls"] / failed["calls"].max()
    added_errors = (failed["error_share"] - healthy["error_share"].fill_null(0)) * frequency
    added_time = (failed["p95"] - healthy["p95"].fill_null(0)) * frequency
    # Rounding makes small differences in errors a tie, which the time then decides.
    order = (added_errors.clip(0).round(1), added_time)
    rows = rows.sort(columns).sort(order, descending=True, nulls_last=True, maintain_order=True)
    return cast(list[LatencyRow], rows.rename(_RESULT_KEYS, strict=False).to_dicts())


def _call_statistics(is_included: pl.Expr) -> pl.Expr:
    """Aggregate some of a group's calls to the fields of `CallStatistics`."""
    times = pl.col(RESPONSE_TIME).filter(is_included)
    percentiles = [times.quantile(rank / 100, "higher").alias(f"p{rank}") for rank in PERCENTILES]
    is_first_of_trace = is_included & pl.col(TRACE_KEY).is_first_distinct()
    return pl.struct(
        pl.col(WEIGHT).filter(is_included).sum().round().cast(pl.Int64).alias("calls"),
        pl.col(WEIGHT).filter(is_first_of_trace).sum().round().cast(pl.Int64).alias("traces"),
        *percentiles,
        pl.col(HAS_ERROR).filter(is_included).mean().alias("error_share"),
    )


def _compare_critical_paths(table: CallTable) -> list[CriticalPathRow]:
    """Return the mean critical time in each service and on the hops to it, largest rise first."""
    is_failed = dict(table.traces.select(TRACE_KEY, FAILED).rows())
    services = table.calls[SERVICE].to_list()
    # For each service and measure, the seconds in the failed (True) and healthy (False) traces.
    totals: dict[tuple[str, str], dict[bool, float]] = defaultdict(lambda: {True: 0, False: 0})
    for trace_key, root in timed_traces(table.calls):
        for segment in critical_path(root):
            service = services[segment.owner] or ""
            totals[service, segment.measure][is_failed[trace_key]] += segment.end - segment.start
    trace_counts = Counter(is_failed.values())

    def mean(seconds: dict[bool, float], failed: bool) -> float:
        return round(seconds[failed] / max(trace_counts[failed], 1), _NANOSECOND_DIGITS)

    rows = [
        CriticalPathRow(
            service=service or None,
            part="own" if measure == SELF_TIME else "hop",
            failed=mean(seconds, failed=True),
            healthy=mean(seconds, failed=False),
        )
        for (service, measure), seconds in sorted(totals.items())
    ]
    return sorted(rows, key=lambda row: row["healthy"] - row["failed"])
