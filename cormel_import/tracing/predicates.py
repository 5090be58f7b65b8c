"""Define the yes-or-no questions that can be asked of a trace.

A `Condition` describes the traces of a finding, and a `FieldPredicate` comes from `--where` or
`--service`. The module `visitors` turns them into tests for polars and for Cypher.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from cormel_import.tracing.calls import CALLER, OPERATION, QUEUE_TIME, SERVICE
from cormel_import.tracing.field_predicates import FieldPredicate

# The columns that say where in the system a call is made.
CALL_SITE = (CALLER, SERVICE, OPERATION)

# The value that each of some columns must have. The values come from the user's data.
ColumnValues = Mapping[str, Any]


class Timing(NamedTuple):
    """Says that a time of a call, such as its SELF_TIME or HOP_TIME, is over a threshold."""

    measure: str
    seconds: float


@dataclass(frozen=True)
class Condition:
    """Describes some traces. A trace must meet every part, so all traces meet an empty one."""

    # The root has these values.
    root: ColumnValues = field(default_factory=dict)
    # Some call has these values, and that call also meets the next seven parts.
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
    # The call has a message with these values. Without `call`, it is one that belongs to no call.
    with_message: ColumnValues = field(default_factory=dict)
    # The call has no message with these values.
    without_message: ColumnValues = field(default_factory=dict)
    # The trace has more than this number of such calls.
    more_than: int = 0
    # All of the trace's calls were recorded.
    complete: bool = False
    # The trace has one of these names.
    named: Sequence[str] = ()
    # The entries of `CallTable.peers` that lead to the services which this condition names.
    peers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_about_queue(self) -> bool:
        """Return True if the condition is about the time that messages spend in a queue."""
        return self.timing is not None and self.timing.measure == QUEUE_TIME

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


Predicate = Condition | FieldPredicate
