"""Mark a finding's one faulty call in a waterfall, with its value in each of the trees."""

import json
from typing import Any

import polars as pl

from cormel_import.drawing.layout.waterfall import Bar, Row, Waterfall, shortened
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

NOT_MADE = "no such call"


def faulty_call(traces: CallTable, tree: int, condition: Condition) -> int | None:
    """The ID of the call that meets the condition: the first, or the one that takes longest."""
    if not condition.call:
        return None
    calls = matching_calls(traces.subset([tree]), condition).sort(START_TIME, ID, nulls_last=True)
    if condition.timing:
        calls = calls.sort(condition.timing.measure, descending=True, maintain_order=True)
    return int(calls[ID][0]) if len(calls) else None


def mark(fall: Waterfall, traces: CallTable, condition: Condition) -> None:
    """The first tree meets the condition. The other's call may stand in a row of its own."""
    if not fall.rows:
        return
    if condition.root:
        roots = (traces.roots.filter(pl.col(TRACE_KEY) == tree) for tree in fall.trees)
        fall.rows[0].values = [_fields(own, condition.root, traces) for own in roots]
        return
    faulty = faulty_call(traces, fall.trees[0], condition)
    found = next((row for row in fall.rows if row.bars[0] and row.bars[0].call[ID] == faulty), None)
    if not found:
        return
    if condition.without_child:
        below = (row for row in fall.rows if row.parent is found)
        found = next((row for row in below if _is_at(row.bars[-1], condition.without_child)), found)
    found.values = [
        _value(traces, found, side, condition) if bar else NOT_MADE
        for side, bar in enumerate(found.bars)
    ]
    if not found.bars[-1]:
        places = (condition.call_site().call, {SERVICE: condition.call[SERVICE]})
        elsewhere = (row for place in places for row in fall.rows if _is_at(row.bars[-1], place))
        if other := next(elsewhere, None):
            other.values = ["", _value(traces, other, 1, condition)]
            found.values[1] = f"{other.values[1]}, in another row"


def _is_at(bar: Bar | None, place: Any) -> bool:
    return bar is not None and _has(bar.call, place)


def _has(call: dict[str, Any], values: Any) -> bool:
    return all(call[name] == value for name, value in values.items())


def _value(traces: CallTable, row: Row, side: int, condition: Condition) -> str:
    bar, above = row.bars[side], row.parent.bars[side] if row.parent else None
    assert bar
    call = bar.call
    if condition.is_deepest_error:
        if bar.error or not (call[HAS_ERROR] and above and above.error):
            return bar.error or "no error"
        return f"its caller got: {above.error}"
    if timing := condition.timing:
        seconds = call[timing.measure]
        place = "in itself" if timing.measure == SELF_TIME else "on the hop"
        return f"{'no time' if seconds is None else format_duration(seconds)} {place}"
    if lacking := condition.without_child:
        if _is_at(bar, lacking):
            return f"made, in {bar.time}"
        makes_it = traces.calls.filter(
            pl.col(TRACE_KEY) == call[TRACE_KEY], pl.col(PARENT) == call[ID]
        )
        verb = (
            "calls" if any(_has(own, lacking) for own in makes_it.to_dicts()) else "does not call"
        )
        return f"{verb} {shortened(lacking[SERVICE])}"
    is_this = (pl.col(TRACE_KEY) == call[TRACE_KEY]) & (pl.col(ID) == call[ID])
    if condition.with_hop:
        return _fields(traces.hops.filter(is_this), condition.with_hop, traces)
    if values := {name: value for name, value in condition.call.items() if name not in CALL_SITE}:
        return _fields(traces.calls.filter(is_this), values, traces)
    if condition.is_last:
        caller = shortened(condition.call[CALLER])
        return f"the last call of {caller}" if side == 0 else f"{caller} goes on"
    return f"made, in {bar.time}"


def _fields(rows: pl.DataFrame, wanted: Any, traces: CallTable) -> str:
    """The values that these rows have in the condition's fields."""
    said = []
    for name, value in wanted.items():
        own = rows[name].drop_nulls().to_list() if name in rows else []
        text = (
            json.dumps(value if value in own else own[0], ensure_ascii=False) if own else "not set"
        )
        said.append(f"{traces.column_titles.get(name, name_of(name))} {text}")
    return shortened(", ".join(said))
