"""One tree's calls on a time axis, and its critical path: what the answer had to wait for."""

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


@dataclass(eq=False)
class TimedCall:
    """`row` is its place in the table of calls. `hop` is time on the network outside any call."""

    row: int
    start: float
    end: float
    hop: float = 0
    waits: bool = False
    # In the order of their starts.
    children: list["TimedCall"] = field(default_factory=list)


class PathSegment(NamedTuple):
    """Of the critical path, at the call in `row`: in `owner` itself (OWN), or on the HOP to it."""

    row: int
    owner: int
    measure: str
    start: float
    end: float


def timed_traces(calls: pl.DataFrame) -> Iterator[tuple[int, TimedCall]]:
    """Each tree, as a step in row -1 that holds its topmost calls."""
    columns = ("index", ID, PARENT, START_OFFSET, RESPONSE_TIME, HOP_TIME, ONLY_WAITS)
    trees = calls.with_row_index().group_by(TRACE_KEY, maintain_order=True).agg(columns)
    for tree, *values in trees.iter_rows():
        top, steps, untimed = TimedCall(-1, 0, 0), dict[int, TimedCall](), []
        for row, node, parent, start, seconds, hop, waits in zip(*values, strict=True):
            above = steps.get(parent, top)
            hop = 0 if above.waits or above is top else max(hop or 0, 0)
            if start is None:
                # With no time of its own, a call follows the one before it.
                start = (above.children[-1].end if above.children else above.start) + hop / 2
            steps[node] = TimedCall(row, start, start + max(seconds or 0, 0), hop, waits)
            above.children.append(steps[node])
            if seconds is None:
                untimed.append(steps[node])
        for step in (*reversed(untimed), top):
            step.end = max([step.end, *(child.end for child in step.children)])
        for step in (top, *steps.values()):
            step.children.sort(key=lambda child: child.start)
        yield tree, top


def critical_path(top: TimedCall) -> Iterator[PathSegment]:
    """From a call's end backwards: its child that ended last, then the one before that began."""
    todo = [(top, top.start, top.end)]
    while todo:
        step, start, now = todo.pop()
        here = (
            (step.row, step.children[0].row, HOP_TIME)
            if step.waits
            else (step.row, step.row, SELF_TIME)
        )
        found = []
        for child in sorted(step.children, key=lambda own: -own.end):
            # A hop's time is half there and half back, unless one side has no room for that.
            there = min(max(child.hop / 2, child.hop - (now - child.end)), child.hop)
            there = min(there, max(child.start - start, 0))
            first, last = max(child.start - there, start), min(child.end + child.hop - there, now)
            if first < last:
                inner = min(max(child.start, first), last), max(min(child.end, last), first)
                found.append(PathSegment(*here, last, now))
                found.append(PathSegment(child.row, child.row, HOP_TIME, inner[1], last))
                found.append(PathSegment(child.row, child.row, HOP_TIME, first, inner[0]))
                todo.append((child, *inner))
                now = first
        found.append(PathSegment(*here, start, now))
        yield from (own for own in found if own.row >= 0 and own.end > own.start)
