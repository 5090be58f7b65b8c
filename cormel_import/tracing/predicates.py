"""Define the yes-or-no questions that can be asked of a trace.

A `Condition` describes the traces of a finding, and a `FieldEquals` comes from `--where` or
`--service`. The module `visitors` turns them into tests for polars and for Cypher.
"""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import polars as pl

from cormel_import.graph.tables import exact_double
from cormel_import.tracing.calls import CALLER, OPERATION, SERVICE

# The columns that say where in the system a call is made.
CALL_SITE = (CALLER, SERVICE, OPERATION)

# The value that each of some columns must have. The values come from the user's data.
ColumnValues = Mapping[str, Any]


class Timing(NamedTuple):
    """Compares the SELF_TIME or HOP_TIME of some calls with a threshold.

    With `over`, one of the calls must take longer. Otherwise one must have a time, and none may
    take longer.
    """

    measure: str
    seconds: float
    over: bool


@dataclass(frozen=True)
class Condition:
    """Describes some traces. A trace must meet every part, so all traces meet an empty one."""

    # The root has these values.
    root: ColumnValues = field(default_factory=dict)
    # Some call has these values, and that call also meets the next five parts.
    call: ColumnValues = field(default_factory=dict)
    # One of the call's network hops has these values.
    with_hop: ColumnValues = field(default_factory=dict)
    # None of the call's children has these values.
    without_child: ColumnValues = field(default_factory=dict)
    # The call's caller makes no later call to another service.
    is_last: bool = False
    # The call has an error, and none of its children has one.
    is_deepest_error: bool = False
    timing: Timing | None = None
    # All of the trace's calls were recorded.
    complete: bool = False
    # The trace has one of these names.
    named: Sequence[str] = ()
    # The entries of `CallTable.peers` that lead to the services which this condition names.
    peers: Mapping[str, str] = field(default_factory=dict)

    def call_site(self) -> "Condition":
        """Return the condition that a trace makes this call at all, whatever came of it."""
        call = {name: value for name, value in self.call.items() if name in CALL_SITE}
        return Condition(call=call, complete=self.complete, peers=self.peers)

    def services(self) -> list[str]:
        """Return the names of the services that the condition mentions."""
        names = (self.call.get(CALLER), self.call.get(SERVICE), self.without_child.get(SERVICE))
        return [name for name in names if name is not None]

    def as_json(self) -> str:
        """Return the parts that are set, as JSON."""
        return json.dumps({name: value for name, value in asdict(self).items() if value})

    @classmethod
    def from_json(cls, text: str) -> "Condition":
        """Return the condition that `as_json` wrote."""
        parts = json.loads(text)
        timing = parts.pop("timing", None)
        return cls(**parts, timing=timing and Timing(*timing))


@dataclass(frozen=True)
class FieldEquals:
    """Asks whether some node of a trace has a value in a field.

    Without a `field`, the value is the name of a service. The value is `text` as the user typed it.
    """

    field: str | None
    text: str

    def fields(self, service_fields: Sequence[str]) -> Sequence[str]:
        """Return the fields to look in, given those in which the source names services."""
        return [self.field] if self.field else service_fields

    def values(self) -> list[Any]:
        """Return every value that the text may stand for: itself, a boolean or a number."""
        values: list[Any] = [self.text]
        if self.text.lower() in ("true", "false"):
            values.append(self.text.lower() == "true")
        with suppress(ValueError):
            integer = int(self.text)
            if abs(integer) < 1 << 63:
                return [*values, integer]
        with suppress(ValueError):
            number = float(self.text)
            if math.isfinite(number):
                values.append(number)
        return values

    def matches(self, column: pl.Series) -> pl.Series:
        """Return whether each row has the value. A list has it if one of its items does."""
        if isinstance(column.dtype, pl.List):
            return column.list.eval(self._equals(pl.element(), column.dtype.inner)).list.any()
        return pl.select(self._equals(pl.lit(column), column.dtype)).to_series()

    def _equals(self, column: pl.Expr, dtype: Any) -> pl.Expr:
        comparable_types = (int, float) if dtype.is_numeric() else (dtype.to_python(),)
        if dtype == pl.Float32:
            column = exact_double(column)
        for value in self.values():
            if type(value) in comparable_types:
                return column.eq(value)
        # This is false in every row. A literal would have only one row.
        return column.is_null() & False


Predicate = Condition | FieldEquals
