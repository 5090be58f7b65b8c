"""What a feature is, and among which trees it is tested."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.tracing.calls import DEPTH, OPERATION, SERVICE, TRACE_KEY, CallTable
from cormel_import.tracing.predicates import Condition

# Fewer trees than this cannot stand out, and would only raise the bar for the rest.
FEWEST_TREES = 3
AN_OPERATION = (SERVICE, OPERATION)

# Ascending.
TreeNumbers = NDArray[np.int64]


@dataclass(frozen=True)
class Scope:
    """The trees among which a feature is tested; `words` completes "the trees that".

    Without `words`, they are all the trees. `without_gaps` numbers the gaps that are left out.
    """

    words: str
    trees: TreeNumbers = field(compare=False, repr=False)
    condition: Condition = field(compare=False, default_factory=Condition)
    without_gaps: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Feature:
    """`words` completes "12 of 40 failed trees"."""

    kind: str
    service: str | None
    words: str
    condition: Condition
    trees: TreeNumbers
    scope: Scope | None = None
    depth: float = 0
    # Features are tested in groups, so that the few telling ones do not pay for the many others.
    group: str = "other"


@dataclass(frozen=True)
class Places:
    """The calls that have a service, and a scope for each service and each of its operations."""

    traces: CallTable
    calls: pl.DataFrame
    scopes: dict[tuple[str, ...], Scope]
    # Only complete trees are here, and the input may have others.
    complete: bool

    @classmethod
    def of(cls, traces: CallTable, complete: bool = False) -> "Places":
        calls, verb = (
            traces.calls.drop_nulls(SERVICE),
            "are complete and reach" if complete else "reach",
        )
        scopes = {
            place: Scope(
                f"{verb} {named(*place)}",
                trees,
                Condition(call=dict(zip(by, place, strict=True)), complete=complete),
            )
            for by in ((SERVICE,), AN_OPERATION)
            for place, trees, _ in groups(calls.drop_nulls(by), *by)
        }
        return cls(traces, calls, scopes, complete)


def groups(rows: pl.DataFrame, *by: str) -> Iterator[tuple[tuple[Any, ...], TreeNumbers, float]]:
    """Each combination of values that enough trees have, with those trees and its mean depth."""
    depth = pl.col(DEPTH).mean() if DEPTH in rows.columns else pl.lit(0.0).alias(DEPTH)
    found = rows.group_by(by).agg(pl.col(TRACE_KEY).unique().sort(), depth)
    found = found.filter(pl.col(TRACE_KEY).list.len() >= FEWEST_TREES).sort(by)
    return zip(found.select(by).rows(), arrays(found[TRACE_KEY]), found[DEPTH], strict=True)


def arrays(lists: pl.Series) -> list[Any]:
    values = lists.explode(empty_as_null=False).to_numpy()
    return np.split(values, lists.list.len().cum_sum().to_numpy())[:-1]


def named(service: str, operation: str | None = None) -> str:
    return f"{service} ({operation})" if operation else service
