"""Evaluate a condition on a call table, with polars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.tracing.calls import (
    CALLER,
    COMPLETE,
    HAS_ERROR,
    PARENT,
    SERVICE,
    START_TIME,
    TRACE_KEY,
    TRACE_NAME,
    CallTable,
)
from cormel_import.tracing.predicates import ColumnValues, Condition, Timing
from cormel_import.tracing.visitors import ConditionVisitor

# Takes some rows of `CallTable.calls`, and returns those that pass a test.
_CallFilter = Callable[[pl.DataFrame], pl.DataFrame]


def matching_traces(table: CallTable, condition: Condition) -> pl.Series:
    """Return, for each row of the table's roots, whether its trace meets the condition."""
    is_any_trace = pl.col(TRACE_KEY).is_not_null()
    tests = _TableVisitor(table).trace_tests(condition)
    return table.roots.select(pl.all_horizontal(is_any_trace, *tests).fill_null(False)).to_series()


def matching_calls(table: CallTable, condition: Condition) -> pl.DataFrame:
    """Return the calls that the condition is about."""
    visitor = _TableVisitor(table)
    calls = visitor.calls_passing(visitor.call_tests(condition))
    return _more_than(calls, condition.more_than)


def matching_messages(table: CallTable, values: ColumnValues) -> pl.DataFrame:
    """Return the span events and log lines that have these values."""
    return table.messages.filter(_equals(table.messages, values))


@dataclass(frozen=True)
class _TableVisitor(ConditionVisitor[pl.Expr, _CallFilter]):
    table: CallTable

    def calls_passing(self, tests: list[_CallFilter]) -> pl.DataFrame:
        calls = self.table.calls
        for test in tests:
            calls = test(calls)
        return calls

    def is_complete(self) -> list[pl.Expr]:
        return [pl.col(COMPLETE)] if COMPLETE in self.table.roots else []

    def root_equals(self, values: ColumnValues) -> list[pl.Expr]:
        return [_equals(self.table.roots, values)]

    def is_named(self, names: Sequence[str]) -> list[pl.Expr]:
        return [pl.col(TRACE_NAME).is_in(names)]

    def has_calls(self, tests: list[_CallFilter], more_than: int) -> pl.Expr:
        calls = _more_than(self.calls_passing(tests), more_than)
        return pl.col(TRACE_KEY).is_in(calls[TRACE_KEY].implode())

    def has_message_without_call(self, values: ColumnValues) -> pl.Expr:
        messages = matching_messages(self.table, {**values, ID: None})
        return pl.col(TRACE_KEY).is_in(messages[TRACE_KEY].implode())

    def call_equals(self, values: ColumnValues) -> list[_CallFilter]:
        return [partial(self._calls_with, values)]

    def has_hop(self, values: ColumnValues) -> list[_CallFilter]:
        hops = self.table.hops.filter(_equals(self.table.hops, values))
        return [lambda calls: calls.join(hops, on=(TRACE_KEY, ID), how="semi")]

    def lacks_child(self, values: ColumnValues) -> list[_CallFilter]:
        return [self._is_no_parent_of(self._calls_with(values, self.table.calls))]

    def is_deepest_error(self) -> list[_CallFilter]:
        with_error = self.table.calls.filter(HAS_ERROR)
        return [lambda calls: calls.filter(HAS_ERROR), self._is_no_parent_of(with_error)]

    def is_last_call_of(self, caller: str) -> list[_CallFilter]:
        outgoing = self.table.calls.filter(
            pl.col(CALLER) == caller, pl.col(CALLER) != pl.col(SERVICE)
        )
        last_starts = outgoing.group_by(TRACE_KEY).agg(pl.col(START_TIME).max())
        return [lambda calls: calls.join(last_starts, on=(TRACE_KEY, START_TIME), how="semi")]

    def has_message(self, values: ColumnValues) -> _CallFilter:
        messages = matching_messages(self.table, values)
        return lambda calls: calls.filter(pl.col(ID).is_in(messages[ID].implode()))

    def lacks_message(self, values: ColumnValues) -> _CallFilter:
        messages = matching_messages(self.table, values)
        return lambda calls: calls.filter(~pl.col(ID).is_in(messages[ID].implode()))

    def takes_longer(self, timing: Timing) -> _CallFilter:
        return lambda calls: calls.filter(pl.col(timing.measure) > timing.seconds)

    def _calls_with(self, values: ColumnValues, calls: pl.DataFrame) -> pl.DataFrame:
        calls = self.table.with_attributes(calls, values)
        return calls.filter(_equals(calls, values))

    def _is_no_parent_of(self, children: pl.DataFrame) -> _CallFilter:
        links = self.table.links.join(children, on=(TRACE_KEY, ID), how="semi")
        parents = links.select(TRACE_KEY, pl.col(PARENT).alias(ID))
        return lambda calls: calls.join(parents, on=(TRACE_KEY, ID), how="anti")


def _more_than(calls: pl.DataFrame, count: int) -> pl.DataFrame:
    """Keep the calls of the traces that have more than `count` of them."""
    return calls.filter(pl.len().over(TRACE_KEY) > count) if count else calls


def _equals(rows: pl.DataFrame, values: ColumnValues) -> pl.Expr:
    """Test rows for these values. A part of the input may lack a column, or have another type."""
    tests = [pl.lit(True)]
    for name, value in values.items():
        if value is None:
            tests.append(pl.col(name).is_null() if name in rows else pl.lit(True))
        elif name in rows and rows.schema[name].to_python() is type(value):
            tests.append(pl.col(name).eq(value))
        else:
            tests.append(pl.lit(False))
    return pl.all_horizontal(tests)
