"""Where time goes and errors start, in the failed trees and in the healthy ones. All in seconds."""

from collections import Counter
from typing import Any, cast

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.statistics.centrality import failure_counts
from cormel_import.results.report import CriticalPathRow, Latency, LatencyRow
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    FAILED,
    HAS_ERROR,
    OPERATION,
    PARENT,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    TRACE_KEY,
    WEIGHT,
    CallTable,
)
from cormel_import.tracing.critical_path import critical_path, timed_traces
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

SIDES = {"failed": True, "healthy": False}
PERCENTILES = (50, 95, 99)
_NAMES = {CALLER: "caller", SERVICE: "service", OPERATION: "operation"}

Rows = list[dict[str, Any]]


def latency(traces: CallTable) -> Latency:
    """A call here is one that enters a service."""
    enters = pl.col(CALLER).ne_missing(pl.col(SERVICE))
    calls = traces.calls.with_columns(_with_inner_errors(traces.calls, enters).alias(HAS_ERROR))
    calls = calls.filter(enters, pl.col(SERVICE).is_not_null())
    calls = calls.join(traces.traces.select(TRACE_KEY, FAILED, WEIGHT), on=TRACE_KEY)
    return {
        "services": cast(list[LatencyRow], _compared(calls, SERVICE)),
        "calls": cast(list[LatencyRow], _compared(calls, CALLER, SERVICE, OPERATION)),
        "critical_path": cast(list[CriticalPathRow], _critical(traces)),
    }


def error_origins(traces: CallTable) -> Rows:
    """The calls in which an error is the deepest, with the numbers of their trees."""
    deepest = matching_calls(traces, Condition(is_deepest_error=True))
    counts = failure_counts(traces, deepest, CALLER, SERVICE).rename(_NAMES, strict=False)
    return counts.sort("failed", "trees", descending=True, maintain_order=True).to_dicts()


def _with_inner_errors(calls: pl.DataFrame, enters: pl.Expr) -> pl.Series:
    """Whether each call recorded an error, or one of the steps that it takes within its service."""
    own = (pl.col(HAS_ERROR) & pl.col(ERROR_TEXT).is_not_null()).fill_null(False)
    erring, found = set[tuple[int, int]](), []
    for tree, node, parent, is_entry, erred in (
        calls.select(TRACE_KEY, ID, PARENT, enters, own).reverse().iter_rows()
    ):
        found.append(erred or (tree, node) in erring)
        if found[-1] and not is_entry:
            erring.add((tree, parent))
    return pl.Series(found[::-1], dtype=pl.Boolean)


def _compared(calls: pl.DataFrame, *by: str) -> Rows:
    """First those that add most errors to the failed trees, and then most time."""

    def side(name: str) -> pl.Expr:
        own = pl.col(FAILED) == SIDES[name]
        times = pl.col(RESPONSE_TIME).filter(own)
        return pl.struct(
            pl.col(WEIGHT).filter(own).sum().round().cast(pl.Int64).alias("calls"),
            *(times.quantile(p / 100, "higher").alias(f"p{p}") for p in PERCENTILES),
            pl.col(HAS_ERROR).filter(own).mean().alias("error_share"),
        ).alias(name)

    def gain(name: str) -> pl.Expr:
        failed, healthy = (pl.col(own).struct[name] for own in SIDES)
        return failed - healthy.fill_null(0)

    rows = calls.group_by(by).agg(map(side, SIDES)).sort(by)
    weight = pl.col("failed").struct["calls"] / pl.col("failed").struct["calls"].max()
    order = ((gain("error_share") * weight).clip(0).round(1), gain("p95") * weight)
    rows = rows.sort(order, descending=True, nulls_last=True, maintain_order=True)
    return rows.rename(_NAMES, strict=False).to_dicts()


def _critical(traces: CallTable) -> Rows:
    """Each side's mean time per tree, in a service itself or on the hops to it; the gains first."""
    is_failed, services = (
        dict(traces.traces.select(TRACE_KEY, FAILED).rows()),
        traces.calls[SERVICE].to_list(),
    )
    spent: dict[bool, Counter[tuple[str, str]]] = {True: Counter(), False: Counter()}
    for tree, top in timed_traces(traces.calls):
        own: Any = spent[is_failed[tree]]
        for _, row, measure, start, end in critical_path(top):
            own[services[row] or "", measure] += end - start
    trees = Counter(is_failed.values())
    rows: Rows = [
        {"service": service or None, "part": "own" if measure == SELF_TIME else "hop"}
        | {
            name: round(spent[side][service, measure] / max(trees[side], 1), 9)
            for name, side in SIDES.items()
        }
        for service, measure in sorted({*spent[True], *spent[False]})
    ]
    return sorted(rows, key=lambda row: row["healthy"] - row["failed"])
