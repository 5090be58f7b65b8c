"""Yes-or-no features of trees. None looks at the labels, or at the events that gave them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report import cypher as c
from cormel_import.sources.cormel.calls import DEPTH, HOP, OWN, PARENT, TREE, Traces
from cormel_import.sources.cormel.model import SEGMENTS, T, U

# Fewer trees than this cannot stand out, and would only raise the bar for the rest.
FEWEST_TREES = 3
# A call is usual if at least this share of an operation's runs make it.
USUAL = 0.5
# A cut must part times that differ by this share of the response time of their trees.
NOTICEABLE = 0.1
# Times stand apart if they are this many times as long as all the others.
APART = 4
_QUANTILES = (0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
# Identifiers and labels are no features; services have features of their own.
_NOT_FEATURES = {
    *("key", "nodeType", "TreeId", "TrxNb", "CausingId", "TimeStamp"),
    *(name for label in (U, T) for name in SEGMENTS[label].derived if name != "Silhouette"),
}
_OPERATION = ("Destination", "QueryType")


@dataclass(frozen=True)
class Scope:
    """The trees among which a feature is tested; `words` completes "the trees that"."""

    words: str
    trees: tuple[int, ...] = field(compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Feature:
    """`words` completes "12 of 40 failed trees"."""

    kind: str
    service: str | None
    words: str
    condition: str
    trees: list[int]
    scope: Scope | None = None
    depth: float = 0
    # Features are tested in groups, so that the few telling ones do not pay for the many others.
    group: str = "other"


def features_of(traces: Traces) -> list[Feature]:
    calls = traces.calls.drop_nulls("Destination")
    scopes = {
        (service,): Scope(f"reach {service}", tuple(trees))
        for (service,), trees, _ in _groups(calls, "Destination")
    } | {
        operation: Scope(f"reach {_operation(*operation)}", tuple(trees))
        for operation, trees, _ in _groups(calls.drop_nulls("QueryType"), *_OPERATION)
    }
    return [
        *_root_values(traces),
        *_routes(calls, scopes),
        *_call_values(traces, calls, scopes),
        *_errors(traces, calls, scopes),
        *_missing_calls(traces, calls, scopes),
        *_timings(calls, scopes, traces.responses()),
    ]


def _groups(rows: pl.DataFrame, *by: str) -> Iterator[tuple[tuple[Any, ...], list[int], float]]:
    """Each combination of values that enough trees have, with those trees and its mean depth."""
    depth = pl.col(DEPTH).mean() if DEPTH in rows.columns else pl.lit(0.0).alias(DEPTH)
    groups = rows.group_by(by).agg(pl.col(TREE).unique().sort(), depth)
    for *values, trees, mean_depth in (
        groups.filter(pl.col(TREE).list.len() >= FEWEST_TREES).sort(by).rows()
    ):
        yield tuple(values), trees, mean_depth


def _fields(frame: pl.DataFrame, *also_not: str) -> list[str]:
    left_out = _NOT_FEATURES | set(also_not)
    kinds = (pl.String, pl.Int64, pl.Boolean)
    return [
        n for n, kind in frame.schema.items() if kind in kinds and n[0] != ":" and n not in left_out
    ]


def _operation(service: str, query: str | None = None) -> str:
    return f"{service} ({query})" if query else service


def _root_values(traces: Traces) -> Iterator[Feature]:
    for name in _fields(traces.roots):
        for (value,), trees, _ in _groups(traces.roots.drop_nulls(name), name):
            condition = c.some_root(*c.equals("u", **{name: value}))
            service = value if name == "Destination" else None
            kind = "silhouette" if name == "Silhouette" else "origin"
            yield Feature(kind, service, f"have the {name} {c.literal(value)}", condition, trees)


def _routes(calls: pl.DataFrame, scopes: dict[Any, Scope]) -> Iterator[Feature]:
    for (service,), trees, depth in _groups(calls, "Destination"):
        condition = c.some_call(*c.equals("t", Destination=service))
        yield Feature("route", service, f"reach {service}", condition, trees, None, depth)
    outgoing = calls.filter(pl.col("Initiator") != pl.col("Destination"))
    last = outgoing.filter(pl.col("TimeStamp") == pl.col("TimeStamp").max().over(TREE, "Initiator"))
    for kind, rows in (("call", outgoing), ("last call", last)):
        for (caller, service), trees, depth in _groups(rows, "Initiator", "Destination"):
            tests, words = (
                c.equals("t", Initiator=caller, Destination=service),
                f"have a call from {caller} to {service}",
            )
            if kind == "last call":
                later = (
                    "o.Initiator = t.Initiator",
                    "o.Destination <> o.Initiator",
                    "o.TimeStamp > t.TimeStamp",
                )
                tests += ["t.TimeStamp IS NOT NULL", f"NOT {c.some_call(*later, node='o')}"]
                words = f"have a call to {service} as the last one that {caller} makes"
            scope = scopes.get((caller,))
            scope = scope if scope and set(trees) <= set(scope.trees) else None
            yield Feature(kind, service, words, c.some_call(*tests), trees, scope, depth)


def _call_values(
    traces: Traces, calls: pl.DataFrame, scopes: dict[Any, Scope]
) -> Iterator[Feature]:
    hops = traces.hops.join(calls.select(TREE, ID, "Destination", DEPTH), on=(TREE, ID), suffix=":")
    for rows, node in ((calls, "t"), (hops, "h")):
        for name in _fields(rows, "Initiator", "Destination"):
            if node == "h" and rows.schema[name] == pl.Int64 and name.endswith("SizeB"):
                continue
            for (service, value), trees, depth in _groups(
                rows.drop_nulls(name), "Destination", name
            ):
                (test,) = c.equals(node, **{name: value})
                condition = c.some_call(
                    *c.equals("t", Destination=service), test if node == "t" else c.some_hop(test)
                )
                words = f"have the {name} {c.literal(value)} at {service}"
                kind = "host" if name == "DuName" else "value"
                yield Feature(kind, service, words, condition, trees, scopes[service,], depth)


def _errors(traces: Traces, calls: pl.DataFrame, scopes: dict[Any, Scope]) -> Iterator[Feature]:
    """Calls that end in an error while none of their own calls does."""
    erring = traces.calls.filter(pl.col("ReplyErrorCode") != 0)
    parents = traces.links.join(erring, on=(TREE, ID), how="semi").select(
        TREE, pl.col(PARENT).alias(ID)
    )
    deepest = calls.filter(pl.col("ReplyErrorCode") != 0).join(parents, on=(TREE, ID), how="anti")
    tests = ("t.ReplyErrorCode <> 0", f"NOT {c.some_child('c.ReplyErrorCode <> 0')}")
    for (caller, service), trees, depth in _groups(
        deepest.filter(pl.col("Initiator") != pl.col("Destination")), "Initiator", "Destination"
    ):
        condition = c.some_call(*c.equals("t", Initiator=caller, Destination=service), *tests)
        words = f"have their deepest error on the call from {caller} to {service}"
        yield Feature(
            "link error", service, words, condition, trees, scopes[service,], depth, "error"
        )
    for (service,), trees, depth in _groups(deepest, "Destination"):
        condition = c.some_call(*c.equals("t", Destination=service), *tests)
        words = f"have their deepest error at {service}"
        yield Feature("error", service, words, condition, trees, scopes[service,], depth, "error")


def _missing_calls(
    traces: Traces, calls: pl.DataFrame, scopes: dict[Any, Scope]
) -> Iterator[Feature]:
    runs = calls.drop_nulls("QueryType").select(TREE, ID, DEPTH, *_OPERATION)
    callee = calls.select(TREE, ID, callee="Destination", query="QueryType")
    made = (
        traces.links.join(callee, on=(TREE, ID))
        .select(TREE, pl.col(PARENT).alias(ID), "callee", "query")
        .unique()
    )
    counts = runs.join(made, on=(TREE, ID)).group_by(*_OPERATION, "callee", "query").len("made")
    usual = counts.join(runs.group_by(_OPERATION).len(), on=_OPERATION).filter(
        pl.col("made") >= USUAL * pl.col("len")
    )
    lacking = runs.join(usual, on=_OPERATION).join(
        made, on=(TREE, ID, "callee", "query"), how="anti", nulls_equal=True
    )
    for (service, query, *absent), trees, depth in _groups(lacking, *_OPERATION, "callee", "query"):
        child = c.some_child(*c.equals("c", Destination=absent[0], QueryType=absent[1]))
        condition = c.some_call(
            *c.equals("t", Destination=service, QueryType=query), f"NOT {child}"
        )
        words = f"lack the usual call from {_operation(service, query)} to {_operation(*absent)}"
        yield Feature(
            "missing call",
            service,
            words,
            condition,
            trees,
            scopes[service, query],
            depth,
            "missing",
        )


def _timings(
    calls: pl.DataFrame, scopes: dict[Any, Scope], responses: dict[int, float]
) -> Iterator[Feature]:
    """By service and by operation: whether a tree's longest such time is over a cut, or under."""
    for measure, by in ((m, by) for m in (OWN, HOP) for by in (_OPERATION[:1], _OPERATION)):
        timed = calls.drop_nulls([measure, *by]).group_by(TREE, *by)
        longest = timed.agg(pl.col(measure).max(), pl.col(DEPTH).mean()).sort(TREE)
        groups = longest.group_by(by).agg(TREE, measure, pl.col(DEPTH).mean()).sort(by)
        for *values, trees, times, depth in groups.rows():
            if len(trees) <= FEWEST_TREES:
                continue
            where, time = _operation(*values), c.seconds(measure)
            what = f"in {where} itself" if measure == OWN else f"on the hop to {where}"
            tests = c.equals("t", **dict(zip(by, values, strict=True)))
            least = NOTICEABLE * median(responses.get(tree, 0) for tree in trees)
            for cut, apart in _cuts(np.array(times), least).items():
                over, slow = c.some_call(*tests, f"{time} > {cut:.9f}"), np.array(times) > cut
                under = f"{c.some_call(*tests, f'{time} IS NOT NULL')}\nAND NOT {over}"
                for kind, words, condition, chosen, group in (
                    ("slow", "more than", over, slow, "delay" if apart else "other"),
                    ("fast", "at most", under, ~slow, "other"),
                ):
                    words, own = (
                        f"spend {words} {_duration(cut)} {what}",
                        np.array(trees)[chosen].tolist(),
                    )
                    if len(own) >= FEWEST_TREES:
                        yield Feature(
                            kind,
                            values[0],
                            words,
                            condition,
                            own,
                            scopes[tuple(values)],
                            depth,
                            group,
                        )


def _cuts(times: np.ndarray, least: float) -> dict[float, bool]:
    """Quantiles and the widest gap, to two digits; and whether the times above each stand apart."""
    ordered = np.sort(times)
    cuts = list(np.quantile(ordered, _QUANTILES))
    upper = ordered[len(ordered) // 4 : 1 - FEWEST_TREES]
    if len(upper := upper[upper > 0]) > 1:
        at = np.diff(np.log(upper)).argmax()
        cuts.append((upper[at] * upper[at + 1]) ** 0.5)
    found: dict[int, tuple[float, bool]] = {}
    for cut in (float(f"{cut:.2g}") for cut in reversed(cuts)):
        below, above = ordered[ordered <= cut], ordered[ordered > cut]
        if cut > 1e-6 and len(below) and len(above) and _middle(above) - _middle(below) >= least:
            found.setdefault(len(below), (cut, bool(above[0] >= APART * below[-1])))
    return dict(found.values())


def _middle(ordered: np.ndarray) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _duration(seconds: float) -> str:
    return f"{seconds:g} s" if seconds >= 1 else f"{seconds * 1000:g} ms"
