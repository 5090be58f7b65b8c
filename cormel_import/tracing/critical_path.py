"""Place a trace's calls on a time axis, and find its critical path.

The critical path is the chain of calls and network hops that the response had to wait for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.tracing.calls import (
    HOP_TIME,
    ONLY_WAITS,
    PARENT,
    RESPONSE_TIME,
    SELF_TIME,
    START_OFFSET,
    TRACE_KEY,
)

# The row of the placeholder that holds a trace's topmost calls.
_ROOT_ROW = -1


@dataclass(eq=False)
class TimedCall:
    """Represents a call with its start and end, in seconds from the start of its trace."""

    # Its row in the frame of calls.
    row: int
    start: float
    end: float
    # The network time to and from it that lies outside any call.
    hop: float = 0
    # True if it only waits for its one child, so that its own time is network time.
    waits: bool = False
    # The calls that it makes, in the order of their starts.
    children: list["TimedCall"] = field(default_factory=list)


class PathSegment(NamedTuple):
    """Represents a period on the critical path."""

    # The row of the call in whose bar a waterfall draws it.
    row: int
    # The row of the call that it is charged to, as that call's SELF_TIME or HOP_TIME.
    owner: int
    measure: str
    start: float
    end: float


def timed_traces(calls: pl.DataFrame) -> Iterator[tuple[int, TimedCall]]:
    """Yield each trace's key, and a placeholder whose children are the trace's topmost calls."""
    columns = ("index", ID, PARENT, START_OFFSET, RESPONSE_TIME, HOP_TIME, ONLY_WAITS)
    traces = calls.with_row_index().group_by(TRACE_KEY, maintain_order=True).agg(columns)
    for trace_key, *values in traces.iter_rows():
        root = TimedCall(_ROOT_ROW, 0, 0)
        calls_by_id: dict[int, TimedCall] = {}
        without_duration = []
        for row, call_id, parent_id, start, seconds, hop, waits in zip(*values, strict=True):
            parent = calls_by_id.get(parent_id, root)
            hop = 0 if parent.waits or parent is root else max(hop or 0, 0)
            if start is None:
                # A call with no start time follows the one before it.
                start = (parent.children[-1].end if parent.children else parent.start) + hop / 2
            call = TimedCall(row, start, start + max(seconds or 0, 0), hop, waits)
            calls_by_id[call_id] = call
            parent.children.append(call)
            if seconds is None:
                without_duration.append(call)
        # A call with no duration lasts until its children end. Children come first here.
        for call in (*reversed(without_duration), root):
            call.end = max([call.end, *(child.end for child in call.children)])
        for call in (root, *calls_by_id.values()):
            call.children.sort(key=lambda child: child.start)
        yield trace_key, root


def critical_path(root: TimedCall) -> Iterator[PathSegment]:
    """Yield the segments of a trace's critical path, in no particular order.

    Walk backwards from each call's end. The path enters the child that ended last, then the child
    that ended last before that one began, and so on. The time between them is the call's own.
    """
    pending = [(root, root.start, root.end)]
    while pending:
        call, start, cursor = pending.pop()
        if call.waits:
            between_children = (call.row, call.children[0].row, HOP_TIME)
        else:
            between_children = (call.row, call.row, SELF_TIME)
        segments = []
        for child in sorted(call.children, key=lambda child: -child.end):
            # A hop's time is half outbound and half return, unless one side has no room for that.
            outbound = min(max(child.hop / 2, child.hop - (cursor - child.end)), child.hop)
            outbound = min(outbound, max(child.start - start, 0))
            sent = max(child.start - outbound, start)
            received = min(child.end + child.hop - outbound, cursor)
            if sent < received:
                child_start = min(max(child.start, sent), received)
                child_end = max(min(child.end, received), sent)
                segments.append(PathSegment(*between_children, received, cursor))
                segments.append(PathSegment(child.row, child.row, HOP_TIME, child_end, received))
                segments.append(PathSegment(child.row, child.row, HOP_TIME, sent, child_start))
                pending.append((child, child_start, child_end))
                cursor = sent
        segments.append(PathSegment(*between_children, start, cursor))
        for segment in segments:
            if segment.row != _ROOT_ROW and segment.end > segment.start:
                yield segment
