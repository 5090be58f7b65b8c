"""The spans of a range of traces as frames: each once, with its parent and all its properties."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.attributes import read_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.formats.otlp.wire import Messages, read_messages, view_slices
from cormel_import.sources.spans.assembly.records import Records
from cormel_import.sources.spans.assembly.structure import DURATION, RAN_ON, START, linked
from cormel_import.sources.spans.model import (
    EVENT,
    KEYS,
    LINK_COUNT,
    LINKS,
    LINKS_TO,
    PROPERTIES,
    SPAN,
    TIME,
    column_of,
)
from cormel_import.sources.spans.readers.otlp_json import LONGEST_WITHOUT_START

# A span's row among the records; and for an event or a link, the row of its span.
RECORD, SPAN_ROW = ":record", ":span row"
# How many of each a span has.
EVENTS_HELD, LINKS_HELD = ":events", ":links"
# These follow from a span's place in its trace, and not from the span alone.
PLACED = ("spanId", "parentSpanId", "selfMs")

_CONTENT = ":content"
_ID = ("traceId", "spanId")
_KINDS = pl.Series([None, *SPAN_KINDS[1:], None], dtype=pl.String)


@dataclass(frozen=True)
class Assembled:
    """`spans` has an OUTLINE and a RECORD for each. `repeats` counts the records left out."""

    records: Records
    spans: pl.DataFrame
    repeats: int = 0

    def messages(self) -> Messages:
        return self.records.take(self.spans[RECORD].to_numpy()).spans()

    def only(self, spans: pl.DataFrame) -> "Assembled":
        return replace(self, spans=spans)


@dataclass(frozen=True)
class Described:
    """The properties of some spans, and of their events and links, which have a SPAN_ROW."""

    spans: pl.DataFrame
    events: pl.DataFrame
    links: pl.DataFrame


def assemble(records: Records) -> Assembled:
    """The spans are `linked`."""
    found = distinct(records)
    return found.only(linked(found.spans))


def distinct(records: Records) -> Assembled:
    """Of different spans with one id, the later ones get a suffix; a client comes first."""
    spans = outlines(records)
    is_twin = spans.select(pl.struct(_ID).is_duplicated()).to_series()
    if not is_twin.any():
        return Assembled(records, spans)
    bodies = view_slices(records.data, records.places(0, 2), pa.binary_view())
    twins = spans.with_columns(bodies.alias(_CONTENT)).filter(is_twin)
    twins = twins.unique([_CONTENT, RAN_ON], keep="first", maintain_order=True).drop(_CONTENT)
    # Other bytes may still say the same, in another order.
    alike = pl.struct(pl.exclude(RECORD)).is_duplicated()
    doubtful = Assembled(records, twins.filter(alike))
    contents = [content(*own) for own in as_properties(describe(doubtful))]
    twins = pl.concat(
        [
            twins.filter(~alike).with_columns(pl.lit("").alias(_CONTENT)),
            doubtful.spans.with_columns(pl.Series(_CONTENT, contents, pl.String)),
        ]
    )
    order = [pl.col("kind").ne_missing("client"), START, pl.exclude(RECORD, START)]
    twins = twins.unique(pl.selectors.exclude(RECORD), keep="first", maintain_order=True)
    twins = twins.sort(order, nulls_last=True).drop(_CONTENT)
    twins = twins.with_columns(spanId=with_suffix(pl.col(RECORD).cum_count().over(_ID)))
    kept = pl.concat([spans.filter(~is_twin), twins])
    return Assembled(records, kept, len(spans) - len(kept))


def with_suffix(turn: pl.Expr) -> pl.Expr:
    return pl.when(turn > 1).then(pl.format("{}~{}", "spanId", turn)).otherwise("spanId")


def outlines(records: Records) -> pl.DataFrame:
    spans = records.spans()
    status = read_messages(records.data, spans.fields["status"], "Status")
    start, end = (spans.fields[f"{own}TimeUnixNano"] for own in ("start", "end"))
    has_duration = (end > 0) & ((start > 0) | (end < LONGEST_WITHOUT_START))
    parents = spans.ids("parentSpanId", 1)
    is_failed = (status.fields["code"] == ERROR) | (records.heads["says_error"] > 0)
    return pl.select(
        as_hex(spans.ids("traceId", 2)).alias("traceId"),
        as_hex(spans.ids("spanId", 1)).alias("spanId"),
        _where(parents[:, 0] > 0, as_hex(parents)).alias("parentSpanId"),
        records.services().alias("service"),
        spans.text("name"),
        _KINDS.gather(np.clip(spans.fields["kind"], 0, len(SPAN_KINDS))).alias("kind"),
        as_hex(records.heads["resource"]).alias(RAN_ON),
        _where(start > 0, pl.Series(start)).alias(START),
        _where(has_duration, pl.Series(end - start)).alias(DURATION),
        pl.Series("failed", is_failed),
        pl.Series(RECORD, np.arange(len(records))),
        *(
            pl.Series(column, np.bincount(spans.items[name].owners, minlength=len(records)))
            for name, column in (("events", EVENTS_HELD), ("links", LINKS_HELD))
        ),
    )


def describe(found: Assembled) -> Described:
    spans = found.messages()
    message = read_messages(spans.data, spans.fields["status"], "Status").text("message")
    own = found.spans.with_columns(statusMessage=pl.when(message != "").then(message))
    own = own.select(name for name in (*KEYS[SPAN], *PROPERTIES[SPAN]) if name in own)
    events = read_messages(spans.data, spans.items["events"].slices, "Event")
    time = events.fields["timeUnixNano"]
    event_rows = pl.select(
        pl.Series(SPAN_ROW, spans.items["events"].owners),
        name=pl.when(events.text("name") != "").then(events.text("name")),
        time=_where(time > 0, pl.Series(time)).cast(TIME),
    )
    links = links_of(spans)
    return Described(
        pl.DataFrame([*own, *_listed(links, len(own)), *_attributes(spans, SPAN)]),
        event_rows.hstack(_attributes(events, EVENT)),
        links,
    )


def links_of(spans: Messages) -> pl.DataFrame:
    links = read_messages(spans.data, spans.items["links"].slices, "Link")
    ends = {"traceId": as_hex(links.ids("traceId", 2)), "spanId": as_hex(links.ids("spanId", 1))}
    rows = pl.DataFrame({SPAN_ROW: spans.items["links"].owners, **ends})
    return rows.hstack([links.text("traceState"), *_attributes(links, LINKS_TO)])


def as_properties(found: Described) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Those of each span, with those of its events. Times are nanoseconds."""
    events: list[list[dict[str, Any]]] = [[] for _ in range(len(found.spans))]
    for row, own in zip(found.events[SPAN_ROW], as_dicts(found.events.drop(SPAN_ROW)), strict=True):
        events[row].append(own)
    return zip(as_dicts(found.spans), events, strict=True)


def content(span: dict[str, Any], events: list[dict[str, Any]]) -> str:
    """With their outlines, this tells whether two spans would be the same in the graph."""

    def spelt(values: dict[str, Any]) -> str:
        return json.dumps(values, sort_keys=True, default=_from_bytes)

    own = {n: v for n, v in span.items() if n not in (*PLACED, "start", "durationMs")}
    return "\n".join([spelt(own), *sorted(map(spelt, events))])


def as_hex(words: Any) -> pl.Series:
    text, width = words.astype(">u8").tobytes().hex().encode(), 16 * words.shape[1]
    buffers = [None, pa.py_buffer(np.arange(len(words) + 1) * width), pa.py_buffer(text)]
    return pl.Series(pa.Array.from_buffers(pa.large_string(), len(words), buffers))


def link_properties(text: str) -> dict[str, Any]:
    """Of an item of LINKS."""
    attributes = json.loads(text).get("attributes", {})
    return {n: bytes.fromhex(v["hex"]) if isinstance(v, dict) else v for n, v in attributes.items()}


def _from_bytes(value: Any) -> dict[str, str]:
    return {"hex": bytes(value).hex()}


def _where(is_given: Any, values: pl.Series) -> pl.Expr:
    return pl.when(pl.Series(is_given)).then(values)


def _attributes(owners: Messages, label: str) -> list[pl.Series]:
    found = read_attributes(owners.data, owners.items["attributes"])
    return found.columns(len(owners.fields["droppedAttributesCount"]), partial(column_of, label))


def as_dicts(rows: pl.DataFrame) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    for column in rows:
        name, values = name_of(column.name), column.drop_nulls()
        values = values.to_physical() if column.dtype == TIME else values
        for row, value in zip(column.is_not_null().arg_true(), values.to_list(), strict=True):
            found[row][name] = value
    return found


def _listed(links: pl.DataFrame, count: int) -> list[pl.Series]:
    if links.is_empty():
        return []
    ends = links.select("traceId", "spanId", "traceState")
    texts = [
        json.dumps(
            {name: value for name, value in (own | {"attributes": attributes}).items() if value},
            ensure_ascii=False,
            default=_from_bytes,
        )
        for own, attributes in zip(
            ends.to_dicts(), as_dicts(links.drop(SPAN_ROW, *ends.columns)), strict=True
        )
    ]
    lists = links.select(SPAN_ROW, pl.Series(LINKS, texts)).group_by(SPAN_ROW).agg(LINKS)
    rows = pl.DataFrame({SPAN_ROW: np.arange(count)})
    own = rows.join(lists, on=SPAN_ROW, how="left", maintain_order="left")[LINKS]
    return [own, own.list.len().cast(pl.Int64).alias(LINK_COUNT)]
