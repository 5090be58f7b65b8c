"""What a tree can be asked, and the answer from a table of calls. Sources also ask it in Cypher."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import polars as pl

from cormel_import.graph.tables import ID, exact_double
from cormel_import.tracing.calls import (
    CALLER,
    COMPLETE,
    HAS_ERROR,
    OPERATION,
    PARENT,
    SERVICE,
    START_TIME,
    TRACE_KEY,
    TRACE_NAME,
    CallTable,
)

CALL_SITE = (CALLER, SERVICE, OPERATION)


class Timing(NamedTuple):
    """Of the calls that have this time, OWN or HOP: some is over `seconds`, or else none is."""

    measure: str
    seconds: float
    over: bool


@dataclass(frozen=True)
class Condition:
    """What makes a tree one of a finding's. Values go by column. Every tree meets an empty one.

    Either a `root` has these values, or some `call` does, and has all the rest as well.
    """

    root: Mapping[str, Any] = field(default_factory=dict)
    call: Mapping[str, Any] = field(default_factory=dict)
    with_hop: Mapping[str, Any] = field(default_factory=dict)
    without_child: Mapping[str, Any] = field(default_factory=dict)
    # Its caller makes no later call to another service.
    is_last: bool = False
    # It erred, and none of its own calls did.
    is_deepest_error: bool = False
    timing: Timing | None = None
    # The tree was recorded whole.
    complete: bool = False
    # The tree has one of these names.
    named: Sequence[str] = ()
    # Those of the table's `peers` that lead to the services named here.
    peers: Mapping[str, str] = field(default_factory=dict)

    def call_site(self) -> "Condition":
        """Met by the trees that come to the same call, however it went there."""
        call = {name: value for name, value in self.call.items() if name in CALL_SITE}
        return Condition(call=call, complete=self.complete, peers=self.peers)

    def services(self) -> list[str]:
        named = (self.call.get(CALLER), self.call.get(SERVICE), self.without_child.get(SERVICE))
        return [name for name in named if name is not None]

    def as_json(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value})

    @classmethod
    def from_json(cls, text: str) -> "Condition":
        values = json.loads(text)
        timing = values.pop("timing", None)
        return cls(**values, timing=timing and Timing(*timing))


@dataclass(frozen=True)
class FieldEquals:
    """Some node of the tree has this value in a `field`, or else as the name of its service."""

    field: str | None
    text: str

    def fields(self, of_service: Sequence[str]) -> Sequence[str]:
        """`of_service` are those in which a source names a service."""
        return [self.field] if self.field else of_service

    def values(self) -> list[Any]:
        """All that the text may mean."""
        found: list[Any] = [self.text]
        if self.text.lower() in ("true", "false"):
            found.append(self.text.lower() == "true")
        with suppress(ValueError):
            if abs(whole := int(self.text)) < 1 << 63:
                return [*found, whole]
        with suppress(ValueError):
            if math.isfinite(number := float(self.text)):
                found.append(number)
        return found

    def matches(self, column: pl.Series) -> pl.Series:
        """For each row. A list has the value if an item does."""
        if isinstance(column.dtype, pl.List):
            return column.list.eval(self._equals(pl.element(), column.dtype.inner)).list.any()
        return pl.select(self._equals(pl.lit(column), column.dtype)).to_series()

    def _equals(self, values: pl.Expr, dtype: Any) -> pl.Expr:
        kinds = (int, float) if dtype.is_numeric() else (dtype.to_python(),)
        values = exact_double(values) if dtype == pl.Float32 else values
        equal = (values == value for value in self.values() if type(value) in kinds)
        return next(equal, values.is_null() & False)


Predicate = Condition | FieldEquals


def matching_traces(traces: CallTable, condition: Condition) -> pl.Series:
    """For each root."""
    roots = traces.roots
    tests = [pl.col(TRACE_KEY).is_not_null(), _equals(roots, condition.root)]
    if condition.complete and COMPLETE in roots:
        tests.append(pl.col(COMPLETE))
    if condition.named:
        tests.append(pl.col(TRACE_NAME).is_in(condition.named))
    if condition.call:
        tests.append(
            pl.col(TRACE_KEY).is_in(matching_calls(traces, condition)[TRACE_KEY].implode())
        )
    return roots.select(pl.all_horizontal(tests).fill_null(False)).to_series()


def matching_calls(traces: CallTable, condition: Condition) -> pl.DataFrame:
    calls = traces.calls
    rows = calls.filter(_equals(calls, condition.call))
    if condition.with_hop:
        hops = traces.hops.filter(_equals(traces.hops, condition.with_hop))
        rows = rows.join(hops, on=(TRACE_KEY, ID), how="semi")
    if condition.without_child:
        rows = _without(traces, rows, calls.filter(_equals(calls, condition.without_child)))
    if condition.is_deepest_error:
        rows = _without(traces, rows.filter(HAS_ERROR), calls.filter(HAS_ERROR))
    if condition.is_last:
        made = calls.filter(
            pl.col(CALLER) == condition.call[CALLER], pl.col(CALLER) != pl.col(SERVICE)
        )
        lasts = made.group_by(TRACE_KEY).agg(pl.col(START_TIME).max())
        rows = rows.join(lasts, on=(TRACE_KEY, START_TIME), how="semi")
    if timing := condition.timing:
        time = pl.col(timing.measure)
        is_short = time.is_not_null() & (time.max().over(TRACE_KEY) <= timing.seconds)
        rows = rows.filter(time > timing.seconds if timing.over else is_short)
    return rows


def _without(traces: CallTable, rows: pl.DataFrame, children: pl.DataFrame) -> pl.DataFrame:
    below = traces.links.join(children, on=(TRACE_KEY, ID), how="semi")
    return rows.join(
        below.select(TRACE_KEY, pl.col(PARENT).alias(ID)), on=(TRACE_KEY, ID), how="anti"
    )


def _equals(rows: pl.DataFrame, values: Mapping[str, Any]) -> pl.Expr:
    """A part of the input may lack a column, or have it with another type."""
    tests = [pl.lit(True)]
    for name, value in values.items():
        if value is None:
            tests.append(pl.col(name).is_null() if name in rows else pl.lit(True))
        elif name in rows and rows.schema[name].to_python() is type(value):
            tests.append(pl.col(name).eq(value))
        else:
            tests.append(pl.lit(False))
    return pl.all_horizontal(tests)
