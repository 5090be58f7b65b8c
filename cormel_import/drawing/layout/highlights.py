"""Highlight the call that a finding is about in a waterfall, and annotate it for each trace.

The waterfall's first trace has the finding, and its second, if any, is a healthy one. A *side* is
the position of a trace in the waterfall.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.drawing.layout.waterfall import (
    Bar,
    CallRow,
    Waterfall,
    WaterfallRow,
    shorten_for_display,
)
from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.graph.tables import ID
from cormel_import.tracing.calls import (
    CALLER,
    EXCEPTION_TYPE,
    HAS_ERROR,
    HOP_TIME,
    MESSAGE_SOURCE,
    MESSAGE_TEXT,
    ONLY_WAITS,
    PARENT,
    QUEUE_TIME,
    RESPONSE_TIME,
    RETRIED,
    SELF_TIME,
    SERVICE,
    SPAN_EVENT,
    START_TIME,
    TEMPLATE,
    TRACE_KEY,
    WAIT_TIME,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls, matching_messages
from cormel_import.tracing.predicates import CALL_SITE, Condition

_CALL_NOT_MADE = "no such call"
# The words that follow a duration, for each measure of a `Timing`.
TIME_PLACES = {
    SELF_TIME: "in itself",
    HOP_TIME: "on the hop",
    WAIT_TIME: "before its first call",
    QUEUE_TIME: "in the queue",
}
# Of the calls that meet a condition, only the first few need to be seen.
_MAX_FAULTY_ROWS = 10
_MAX_REPEATED_ROWS = 3


def find_faulty_call(table: CallTable, trace_key: int, condition: Condition) -> int | None:
    """Return the ID of the first call that meets the condition, or for a timing, the longest."""
    if not condition.call:
        return None
    calls = matching_calls(table.subset([trace_key]), condition)
    calls = calls.sort(START_TIME, ID, nulls_last=True)
    if condition.timing:
        calls = calls.sort(condition.timing.measure, descending=True, maintain_order=True)
    return int(calls[ID][0]) if len(calls) else None


def highlight_finding(waterfall: Waterfall, table: CallTable, condition: Condition) -> None:
    """Set the annotations of the row that the condition is about."""
    rows = waterfall.rows
    if not rows:
        return
    if condition.root:
        roots = (table.roots.filter(pl.col(TRACE_KEY) == key) for key in waterfall.trace_keys)
        rows[0].annotations = [_describe_attributes(root, condition.root, table) for root in roots]
        return
    if condition.with_message and not condition.call:
        rows[0].annotations = [
            _describe_message(table, {TRACE_KEY: key, ID: None}, condition.with_message)
            for key in waterfall.trace_keys
        ]
        return
    faulty_id = find_faulty_call(table, waterfall.trace_keys[0], condition)
    target = next((row for row in rows if row.bars[0] and row.bars[0].call[ID] == faulty_id), None)
    if not target:
        return
    _mark_faulty_rows(waterfall, table, condition)
    if condition.without_child:
        # A missing call is best shown in the row where the healthy trace makes it.
        children = [row for row in rows if row.parent is target]
        target = _find_healthy_call(children, condition.without_child) or target
    target.annotations = [
        _annotation(table, target, side, condition) if bar else _CALL_NOT_MADE
        for side, bar in enumerate(target.bars)
    ]
    if condition.more_than:
        target.annotations = [
            _describe_count(table, key, condition) for key in waterfall.trace_keys
        ]
    if target.bars[-1] or condition.more_than:
        return
    # The healthy trace may make a like call from elsewhere, which has a row of its own.
    counterpart = _find_healthy_call(rows, condition.call_site().call)
    counterpart = counterpart or _find_healthy_call(rows, {SERVICE: condition.call[SERVICE]})
    if counterpart:
        healthy_annotation = _annotation(table, counterpart, 1, condition)
        counterpart.annotations = ["", healthy_annotation]
        target.annotations[1] = f"{healthy_annotation}, in another row"


def _mark_faulty_rows(waterfall: Waterfall, table: CallTable, condition: Condition) -> None:
    """Mark the first calls that meet the condition, and the repeats of one that is too frequent."""
    faulty_ids = set(matching_calls(table.subset(waterfall.trace_keys[:1]), condition)[ID])
    faulty_rows = [row for row in waterfall.rows if row.bars[0] and row.call[ID] in faulty_ids]
    shown = _MAX_REPEATED_ROWS if condition.more_than else _MAX_FAULTY_ROWS
    for row in faulty_rows[:shown]:
        row.is_faulty = True
    if not condition.more_than:
        return
    for row in faulty_rows[shown:]:
        client = row.parent if row.parent and row.parent.call[ONLY_WAITS] else row
        client.is_repeat = True
    for row in waterfall.rows:
        row.is_repeat |= bool(row.parent and row.parent.is_repeat)


def _find_healthy_call(
    rows: Iterable[WaterfallRow], values: Mapping[str, Any]
) -> WaterfallRow | None:
    """Return the first row in which the last trace's call has these values."""
    for row in rows:
        bar = row.bars[-1]
        if bar and _has_values(bar.call, values):
            return row
    return None


def _has_values(call: CallRow, values: Mapping[str, Any]) -> bool:
    return all(call.get(column) == value for column, value in values.items())


def _annotation(table: CallTable, row: WaterfallRow, side: int, condition: Condition) -> str:
    """Say what one trace's call in this row has, of whatever the condition tests."""
    bar = row.bars[side]
    assert bar
    call = bar.call
    if condition.is_deepest_error:
        error = _describe_error(bar, row.parent.bars[side] if row.parent else None)
        return f"{error} (a retry succeeded)" if _is_retried(row, side) else error
    if timing := condition.timing:
        seconds = call[timing.measure]
        duration = "no time" if seconds is None else format_duration(seconds)
        return f"{duration} {TIME_PLACES[timing.measure]}"
    if message := condition.with_message or condition.without_message:
        return _describe_message(table, {ID: call[ID]}, message)

    is_in_trace = pl.col(TRACE_KEY) == call[TRACE_KEY]
    if missing_call := condition.without_child:
        if _has_values(call, missing_call):
            return f"made, in {bar.duration_text}"
        children = table.calls.filter(is_in_trace, pl.col(PARENT) == call[ID]).to_dicts()
        makes_call = any(_has_values(child, missing_call) for child in children)
        verb = "calls" if makes_call else "does not call"
        return f"{verb} {shorten_for_display(missing_call[SERVICE])}"

    is_this_call = is_in_trace & (pl.col(ID) == call[ID])
    if condition.with_hop:
        return _describe_attributes(table.hops.filter(is_this_call), condition.with_hop, table)
    attributes = {name: value for name, value in condition.call.items() if name not in CALL_SITE}
    if attributes:
        this_call = table.with_attributes(table.calls.filter(is_this_call), attributes)
        return _describe_attributes(this_call, attributes, table)
    if condition.is_last:
        caller = shorten_for_display(condition.call[CALLER])
        return f"the last call of {caller}" if side == 0 else f"{caller} goes on"
    return f"made, in {bar.duration_text}"


def _is_retried(row: WaterfallRow, side: int) -> bool:
    """Return True if a failed call, or the client span that waits for it, was then repeated."""
    bar = row.bars[side]
    client = row.parent.bars[side] if row.parent else None
    if client and client.call[ONLY_WAITS] and client.call.get(RETRIED):
        return True
    return bool(bar and bar.call.get(RETRIED))


def _describe_count(table: CallTable, trace_key: int, condition: Condition) -> str:
    """Say how often a trace makes the condition's call, and how long those calls take together."""
    calls = matching_calls(table.subset([trace_key]), replace(condition, more_than=0))
    if calls.is_empty():
        return _CALL_NOT_MADE
    duration = format_duration(float(calls[RESPONSE_TIME].sum()))
    if len(calls) == 1:
        return f"made once, in {duration}"
    return f"made {len(calls):,} times, in {duration} together"


def _describe_message(
    table: CallTable, owner: Mapping[str, Any], message: Mapping[str, Any]
) -> str:
    """Quote a span event or a log line of a call or a trace, or say that it has none."""
    source = message.get(MESSAGE_SOURCE, "message")
    found = matching_messages(table, {**message, **owner})
    if len(found):
        return shorten_for_display(f"{source}: {_first_line(found)}")
    # A template may be only a place in the code, so another call's message says more.
    elsewhere = matching_messages(table, message)
    if len(elsewhere):
        return f'no {source} like "{shorten_for_display(_first_line(elsewhere))}"'
    return f"no such {source}"


def _first_line(messages: pl.DataFrame) -> str:
    """Return the first message's text, with its exception's type and without its stack trace."""
    message = messages.row(0, named=True)
    text: str = (message[MESSAGE_TEXT] or message[TEMPLATE] or "").strip().partition("\n")[0]
    exception = message[EXCEPTION_TYPE]
    is_unnamed_event = message[MESSAGE_SOURCE] == SPAN_EVENT and exception and exception not in text
    return f"{exception}: {text}" if is_unnamed_event else text


def _describe_error(bar: Bar, parent_bar: Bar | None) -> str:
    """Return a call's error text. If it failed without recording one, return its caller's."""
    if bar.error:
        return bar.error
    if bar.call[HAS_ERROR] and parent_bar and parent_bar.error:
        return f"its caller got: {parent_bar.error}"
    return "no error"


def _describe_attributes(rows: pl.DataFrame, tested: Mapping[str, Any], table: CallTable) -> str:
    """List the rows' value of each tested attribute. Of several, prefer the one that is tested."""
    descriptions = []
    for column, tested_value in tested.items():
        values = rows[column].drop_nulls().to_list() if column in rows else []
        text = "not set"
        if values:
            value = tested_value if tested_value in values else values[0]
            text = json.dumps(value, ensure_ascii=False)
        descriptions.append(f"{table.column_titles.get(column, name_of(column))} {text}")
    return shorten_for_display(", ".join(descriptions))
