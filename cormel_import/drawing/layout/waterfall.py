"""Lay out one trace, or two side by side, as a waterfall: a row for each call, with a time bar.

With two traces, calls to the same operation under the same parent row share a row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import polars as pl

from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.formats.text.xml_characters import to_single_line
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)
from cormel_import.tracing.critical_path import TimedCall, critical_path, timed_traces

MAX_TEXT_LENGTH = 160
# Secrets are masked before a text is cut, because a part of one would not be recognised.
_MAX_SCANNED_LENGTH = 10_000
# The service that recorded a call. By this, an unanswered call pairs up with an answered one.
RECORDING_SERVICE = pl.when(UNANSWERED).then(CALLER).otherwise(SERVICE)
_RECORDED_BY = ":recorded by"
# If both traces have more children than this under one row, no best alignment is sought.
_MAX_ALIGNED_CHILDREN = 500
# The length of the time axis if no call has a time.
_DEFAULT_AXIS_SECONDS = 1e-3

# One row of `CallTable.calls`, by column. Which attributes it has depends on the input.
CallRow = Mapping[str, Any]
# Each trace's call in one row, or None for a trace that does not make it.
_PairedCalls = Sequence[TimedCall | None]
# The recording service and the operation of a call.
_Signature = tuple[str | None, str | None]


@dataclass(frozen=True)
class Bar:
    """Represents one trace's call, with its times in seconds from the start of the trace."""

    call: CallRow
    start: float
    end: float
    # The start and the end of each period in which the critical path runs through it.
    critical_periods: list[tuple[float, float]]

    @property
    def duration_text(self) -> str:
        """Return the call's response time, for display."""
        seconds = self.call[RESPONSE_TIME]
        return "no time" if seconds is None else format_duration(seconds)

    @property
    def error(self) -> str | None:
        """Return the error that the call recorded, for display."""
        text: str | None = self.call[ERROR_TEXT]
        return text and shorten_for_display(text)


@dataclass
class WaterfallRow:
    """Represents a call, with a bar for each trace, or None for a trace that does not make it."""

    depth: int
    bars: list[Bar | None]
    parent: "WaterfallRow | None"
    # A highlighted row has a text for each trace (see `highlights`). Other rows have none.
    annotations: list[str] = field(default_factory=list)
    # Whether the row is one of the first that a finding is about, or only repeats those.
    is_faulty: bool = False
    is_repeat: bool = False

    @property
    def call(self) -> CallRow:
        """Return the call of the first trace that makes it."""
        return next(bar.call for bar in self.bars if bar)

    @property
    def service(self) -> str:
        """Return the service for display, after its caller if only the caller recorded the call."""
        call = self.call
        name = shorten_for_display(call[SERVICE] or "(no service)")
        return f"{shorten_for_display(call[CALLER])} → {name}" if call[UNANSWERED] else name

    @property
    def operation(self) -> str:
        """Return the operation, for display."""
        return shorten_for_display(self.call[OPERATION] or "")


@dataclass(frozen=True)
class Waterfall:
    """Holds the rows of one or two traces, depth first.

    All bars share an axis from 0 to `seconds`.
    """

    trace_keys: Sequence[int]
    rows: list[WaterfallRow]
    seconds: float


def build_waterfall(table: CallTable, trace_keys: Sequence[int]) -> Waterfall:
    """Lay out one trace, or two."""
    frame = table.calls.filter(pl.col(TRACE_KEY).is_in(trace_keys))
    calls = frame.with_columns(RECORDING_SERVICE.alias(_RECORDED_BY)).to_dicts()
    roots = dict(timed_traces(frame))
    critical_periods: dict[int, list[tuple[float, float]]] = {}
    for root in roots.values():
        for segment in critical_path(root):
            critical_periods.setdefault(segment.row, []).append((segment.start, segment.end))

    def to_bar(call: TimedCall) -> Bar:
        return Bar(calls[call.row], call.start, call.end, critical_periods.get(call.row, []))

    rows: list[WaterfallRow] = []
    # A trace can be deeper than Python's recursion limit, so the walk has its own stack.
    top_level = _pair_children([roots.get(key) for key in trace_keys], calls)
    stack: list[tuple[WaterfallRow | None, _PairedCalls]]
    stack = [(None, paired) for paired in reversed(top_level)]
    while stack:
        parent, paired = stack.pop()
        depth = parent.depth + 1 if parent else 0
        row = WaterfallRow(depth, [to_bar(call) if call else None for call in paired], parent)
        rows.append(row)
        stack += [(row, children) for children in reversed(_pair_children(paired, calls))]
    last_end = max((bar.end for row in rows for bar in row.bars if bar), default=0)
    return Waterfall(trace_keys, rows, last_end or _DEFAULT_AXIS_SECONDS)


def shorten_for_display(text: str, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Return one line of at most this length, without credentials or e-mail addresses."""
    text = redact(text[:_MAX_SCANNED_LENGTH])
    text = to_single_line(" ".join(text[: 2 * max_length].split()))
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _pair_children(parents: _PairedCalls, calls: Sequence[CallRow]) -> list[_PairedCalls]:
    """Return the rows below one row. They follow the order of the first trace's calls."""
    children = [parent.children if parent else [] for parent in parents]
    if len(children) == 1:
        return [[child] for child in children[0]]

    def signature(child: TimedCall) -> _Signature:
        return calls[child.row][_RECORDED_BY], calls[child.row][OPERATION]

    left, right = children
    partners = _align(list(map(signature, left)), list(map(signature, right)))
    unpaired = sorted(set(range(len(right))) - set(partners.values()), reverse=True)
    rows: list[_PairedCalls] = []
    for position, child in enumerate(left):
        partner = partners.get(position)
        if partner is None:
            rows.append((child, None))
            continue
        while unpaired and unpaired[-1] < partner:
            rows.append((None, right[unpaired.pop()]))
        rows.append((child, right[partner]))
    return rows + [(None, right[position]) for position in reversed(unpaired)]


def _align(left: list[_Signature], right: list[_Signature]) -> dict[int, int]:
    """Map positions in `left` to those of equal calls in `right`: in order, or else out of it."""
    partners: dict[int, int] = {}
    if min(len(left), len(right)) <= _MAX_ALIGNED_CHILDREN:
        blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
        for left_start, right_start, length in blocks:
            partners |= {left_start + i: right_start + i for i in range(length)}
    # Each list is in descending order, so that `pop` gives the earliest call.
    available: dict[_Signature, list[int]] = {}
    for position in sorted(set(range(len(right))) - set(partners.values()), reverse=True):
        available.setdefault(right[position], []).append(position)
    for position, signature in enumerate(left):
        if position not in partners and available.get(signature):
            partners[position] = available[signature].pop()
    return partners
