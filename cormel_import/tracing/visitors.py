"""Walk a predicate once, on behalf of every back end that evaluates predicates.

A back end is a `ConditionVisitor`: polars for a call table (`matching`), and Cypher for each kind
of database. Its methods are abstract, so a back end that lacks a case cannot be instantiated.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from cormel_import.tracing.calls import CALLER
from cormel_import.tracing.field_predicates import FieldPredicate
from cormel_import.tracing.predicates import ColumnValues, Condition, Predicate, Timing

# A back end's test of a whole trace, and its test of one call.
TraceTest = TypeVar("TraceTest")
CallTest = TypeVar("CallTest")
Answer = TypeVar("Answer")


def map_predicates(
    predicates: Iterable[Predicate],
    on_condition: Callable[[Condition], Answer],
    on_field: Callable[[FieldPredicate], Answer],
) -> list[Answer]:
    """Apply to each predicate the function for its type."""
    return [
        on_condition(predicate) if isinstance(predicate, Condition) else on_field(predicate)
        for predicate in predicates
    ]


class ConditionVisitor(ABC, Generic[TraceTest, CallTest]):
    """Translates a condition into tests. A list of tests is met if all of them are."""

    def trace_tests(self, condition: Condition) -> list[TraceTest]:
        """Return the tests that a trace must pass to meet the condition."""
        tests = []
        if condition.complete:
            tests += self.is_complete()
        if condition.root:
            tests += self.root_equals(condition.root)
        if condition.named:
            tests += self.is_named(condition.named)
        if condition.call:
            tests.append(self.has_calls(self.call_tests(condition), condition.more_than))
        elif condition.with_message:
            tests.append(self.has_message_without_call(condition.with_message))
        return tests

    def call_tests(self, condition: Condition) -> list[CallTest]:
        """Return the tests that single out the calls which the condition is about."""
        tests = self.call_equals(condition.call)
        if condition.with_hop:
            tests += self.has_hop(condition.with_hop)
        if condition.without_child:
            tests += self.lacks_child(condition.without_child)
        if condition.is_deepest_error:
            tests += self.is_deepest_error()
        if condition.is_last:
            tests += self.is_last_call_of(condition.call[CALLER])
        if condition.timing:
            tests.append(self.takes_longer(condition.timing))
        if condition.with_message:
            tests.append(self.has_message(condition.with_message))
        if condition.without_message:
            tests.append(self.lacks_message(condition.without_message))
        return tests

    @abstractmethod
    def is_complete(self) -> list[TraceTest]:
        """Test that all of a trace's calls were recorded."""

    @abstractmethod
    def root_equals(self, values: ColumnValues) -> list[TraceTest]:
        """Test that a trace's root has these values."""

    @abstractmethod
    def is_named(self, names: Sequence[str]) -> list[TraceTest]:
        """Test that a trace has one of these names."""

    @abstractmethod
    def has_calls(self, tests: list[CallTest], more_than: int) -> TraceTest:
        """Test that more than a number of a trace's calls pass these tests."""

    @abstractmethod
    def has_message_without_call(self, values: ColumnValues) -> TraceTest:
        """Test that a trace has a message with these values that belongs to none of its calls."""

    @abstractmethod
    def call_equals(self, values: ColumnValues) -> list[CallTest]:
        """Test that a call has these values."""

    @abstractmethod
    def has_hop(self, values: ColumnValues) -> list[CallTest]:
        """Test that one of a call's network hops has these values."""

    @abstractmethod
    def lacks_child(self, values: ColumnValues) -> list[CallTest]:
        """Test that none of a call's children has these values."""

    @abstractmethod
    def is_deepest_error(self) -> list[CallTest]:
        """Test that a call has an error, and that none of its children has one."""

    @abstractmethod
    def is_last_call_of(self, caller: str) -> list[CallTest]:
        """Test that this caller makes no later call to another service in the trace."""

    @abstractmethod
    def has_message(self, values: ColumnValues) -> CallTest:
        """Test that one of a call's messages has these values."""

    @abstractmethod
    def lacks_message(self, values: ColumnValues) -> CallTest:
        """Test that none of a call's messages has these values."""

    @abstractmethod
    def takes_longer(self, timing: Timing) -> CallTest:
        """Test that a call's measure is over the timing's threshold."""
