"""Highlight the call that a finding is about in a waterfall, and annotate it for each trace.

The waterfall's first trace has the finding, and its second, if any, is a healthy one. A *side* is
the position of a trace in the waterfall.
"""

import json
from collections.abc import Iterable, Mapping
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
    HAS_ERROR,
    PARENT,
    SELF_TIME,
    SERVICE,
    START_TIME,
    TRACE_KEY,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import CALL_SITE, Condition

_CALL_NOT_MADE = "no such call"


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
    faulty_id = find_faulty_call(table, waterfall.trace_keys[0], condition)
    target = next((row for row in rows if row.bars[0] and row.bars[0].call[ID] == faulty_id), None)
    if not target:
        return
    if condition.without_child:
        # A missing call is best shown in the row where the healthy trace makes it.
        children = [row for row in rows if row.parent is target]
        target = _find_healthy_call(children, condition.without_child) or target
    target.annotations = [
        _annotation(table, target, side, condition) if bar else _CALL_NOT_MADE
        for side, bar in enumerate(target.bars)
    ]
    if target.bars[-1]:
        return
    # The healthy trace may make a like call from elsewhere, which has a row of its own.
    counterpart = _find_healthy_call(rows, condition.call_site().call)
    counterpart = counterpart or _find_healthy_call(rows, {SERVICE: condition.call[SERVICE]})
    if counterpart:
        healthy_annotation = _annotation(table, counterpart, 1, condition)
        counterpart.annotations = ["", healthy_annotation]
        target.annotations[1] = f"{healthy_annotation}, in another row"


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
    return all(call[column] == value for column, value in values.items())


def _annotation(table: CallTable, row: WaterfallRow, side: int, condition: Condition) -> str:
    """Say what one trace's call in this row has, of whatever the condition tests."""
    bar = row.bars[side]
    assert bar
    call = bar.call
    if condition.is_deepest_error:
        return _describe_error(bar, row.parent.bars[side] if row.parent else None)
    if timing := condition.timing:
        seconds = call[timing.measure]
        duration = "no time" if seconds is None else format_duration(seconds)
        return f"{duration} {'in itself' if timing.measure == SELF_TIME else 'on the hop'}"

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
