"""Decode span records into data frames: first their headers, and then all their properties.

A span's *header* is the few fields that place it in its trace (`SPAN_HEADER` in `structure.py`).
Headers are cheap to read, and are enough to drop repeated spans and to find parents. Attributes,
events and links are decoded only for the spans that need them.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.attributes import read_attributes, spread
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.formats.otlp.wire import Messages, read_messages, view_slices
from cormel_import.sources.spans.assembly.records import SpanRecords
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import (
    DURATION_NS,
    RESOURCE_DIGEST,
    START_NS,
    link_spans,
)
from cormel_import.sources.spans.model import (
    EVENT,
    KEYS,
    LINK_COUNT,
    LINKS,
    LINKS_TO,
    PROPERTIES,
    SPAN,
    TIME,
    NameFilter,
    attribute_column_name,
    property_name,
)
from cormel_import.sources.spans.readers.otlp_json import MAX_DURATION_WITHOUT_START

# A column whose name starts with a colon is a working column, and never becomes a property.
# A span's row among the records.
RECORD_ROW = ":record"
# For an event or a link, the row of its span.
SPAN_ROW = ":span row"
# How many events and links a span has.
NUM_EVENTS = ":events"
NUM_LINKS = ":links"

_CONTENT = ":content"
_SPAN_KEY = ("traceId", "spanId")
# A fingerprint omits these. They are in the header, or depend on the rest of the trace.
_NOT_IN_FINGERPRINT = ("spanId", "parentSpanId", "selfMs", "start", "durationMs")
# The name of each kind by its number. An unspecified kind is null, and so is any unknown one.
_KIND_NAMES = pl.Series([None, *SPAN_KINDS[1:], None], dtype=pl.String)
_HEX_DIGITS_PER_WORD = 16

# A node's or a relationship's properties by name.
PropertyMap = dict[str, Any]


@dataclass(frozen=True)
class AssembledSpans:
    """Holds distinct spans, with the records from which the rest of them can be decoded."""

    records: SpanRecords
    # The header and the RECORD_ROW of each span.
    spans: pl.DataFrame
    # The number of records that were dropped as repeats.
    repeats: int = 0

    def messages(self) -> Messages:
        """Parse the protobuf of the spans, in their order in `spans`."""
        return self.records.take(self.spans[RECORD_ROW].to_numpy()).spans()

    def with_spans(self, spans: pl.DataFrame) -> "AssembledSpans":
        """Return the same records with another frame of spans, such as a subset."""
        return replace(self, spans=spans)


@dataclass(frozen=True)
class SpanProperties:
    """Holds the properties of some spans, and of their events and links, which have a SPAN_ROW."""

    spans: pl.DataFrame
    events: pl.DataFrame
    links: pl.DataFrame


def assemble(records: SpanRecords) -> AssembledSpans:
    """Drop repeated spans, and link each of the others to its parent and its trace."""
    distinct = deduplicate(records)
    return distinct.with_spans(link_spans(distinct.spans))


def deduplicate(records: SpanRecords) -> AssembledSpans:
    """Drop repeated spans. Of different spans with one id, all but the first get a suffix.

    A client comes first, and then the earliest span.
    """
    spans = read_headers(records)
    shares_id = spans.select(pl.struct(_SPAN_KEY).is_duplicated()).to_series()
    if not shares_id.any():
        return AssembledSpans(records, spans)
    # Most repeats have exactly the same bytes.
    bodies = view_slices(records.data, records.part_slices(0, 2), pa.binary_view())
    clashing = spans.with_columns(bodies.alias(_CONTENT)).filter(shares_id)
    clashing = clashing.unique([_CONTENT, RESOURCE_DIGEST], keep="first", maintain_order=True)
    # Different bytes may still say the same in another order, which a fingerprint shows.
    clashing = _add_fingerprints(records, clashing.drop(_CONTENT))
    clashing = clashing.unique(pl.selectors.exclude(RECORD_ROW), keep="first", maintain_order=True)
    # All other columns break ties, so that suffixes do not depend on the order of the input.
    order = [pl.col("kind").ne_missing("client"), START_NS, pl.exclude(RECORD_ROW, START_NS)]
    clashing = clashing.sort(order, nulls_last=True).drop(_CONTENT)
    occurrence = pl.col(RECORD_ROW).cum_count().over(_SPAN_KEY)
    clashing = clashing.with_columns(spanId=suffixed_span_id(occurrence))
    kept = pl.concat([spans.filter(~shares_id), clashing])
    return AssembledSpans(records, kept, repeats=len(spans) - len(kept))


def suffixed_span_id(occurrence: pl.Expr) -> pl.Expr:
    """Return `spanId` with `~2` for the second span that has the id, `~3` for the third, etc."""
    return (
        pl.when(occurrence > 1).then(pl.format("{}~{}", "spanId", occurrence)).otherwise("spanId")
    )


def read_headers(records: SpanRecords) -> pl.DataFrame:
    """Return each record's header, with its RECORD_ROW and its numbers of events and links."""
    spans = records.spans()
    status = read_messages(records.data, spans.fields["status"], "Status")
    start = spans.fields["startTimeUnixNano"]
    end = spans.fields["endTimeUnixNano"]
    has_duration = (end > 0) & ((start > 0) | (end < MAX_DURATION_WITHOUT_START))
    parent_ids = spans.ids("parentSpanId", 1)
    is_failed = (status.fields["code"] == ERROR) | (records.metadata["has_error_attribute"] > 0)
    return pl.select(
        as_hex(spans.ids("traceId", 2)).alias("traceId"),
        as_hex(spans.ids("spanId", 1)).alias("spanId"),
        _null_unless(parent_ids[:, 0] > 0, as_hex(parent_ids)).alias("parentSpanId"),
        records.services().alias("service"),
        spans.text("name"),
        _KIND_NAMES.gather(np.clip(spans.fields["kind"], 0, len(SPAN_KINDS))).alias("kind"),
        as_hex(records.metadata["resource"]).alias(RESOURCE_DIGEST),
        _null_unless(start > 0, pl.Series(start)).alias(START_NS),
        _null_unless(has_duration, pl.Series(end - start)).alias(DURATION_NS),
        pl.Series("failed", is_failed),
        pl.Series(RECORD_ROW, np.arange(len(records))),
        pl.Series(NUM_EVENTS, np.bincount(spans.items["events"].owners, minlength=len(records))),
        pl.Series(NUM_LINKS, np.bincount(spans.items["links"].owners, minlength=len(records))),
    )


def read_properties(
    assembled: AssembledSpans, is_wanted: NameFilter | None = None
) -> SpanProperties:
    """Decode the properties of the spans, and of their events and links.

    Each attribute takes a cell in every row, so a caller that needs few should pass `is_wanted`.
    """
    spans = assembled.messages()
    links = read_links(spans)
    built_in = read_built_in_properties(assembled, spans, links)
    attributes = attribute_columns(spans, SPAN, is_wanted)
    return SpanProperties(built_in.hstack(attributes), read_events(spans, is_wanted), links)


def read_built_in_properties(
    assembled: AssembledSpans, spans: Messages, links: pl.DataFrame
) -> pl.DataFrame:
    """Return the properties of the spans, other than their attributes."""
    message = read_messages(spans.data, spans.fields["status"], "Status").text("message")
    headers = assembled.spans.with_columns(statusMessage=pl.when(message != "").then(message))
    built_in = headers.select(name for name in (*KEYS[SPAN], *PROPERTIES[SPAN]) if name in headers)
    return built_in.hstack(_link_columns(links, len(built_in)))


def read_sparse_attributes(spans: Messages) -> SparseColumns:
    """Return the attributes of spans, whose owners are their rows."""
    attributes = read_attributes(spans.data, spans.items["attributes"])
    return SparseColumns(attributes.long_tables(partial(attribute_column_name, SPAN)))


def read_links(spans: Messages) -> pl.DataFrame:
    """Return the spans' links: SPAN_ROW, the target's ids, the trace state and the attributes."""
    links = read_messages(spans.data, spans.items["links"].slices, "Link")
    rows = pl.DataFrame(
        {
            SPAN_ROW: spans.items["links"].owners,
            "traceId": as_hex(links.ids("traceId", 2)),
            "spanId": as_hex(links.ids("spanId", 1)),
        }
    )
    return rows.hstack([links.text("traceState"), *attribute_columns(links, LINKS_TO)])


def iter_property_maps(
    properties: SpanProperties,
) -> Iterator[tuple[PropertyMap, list[PropertyMap]]]:
    """Yield the properties of each span, with those of its events. Times are nanoseconds."""
    events_by_span: list[list[PropertyMap]] = [[] for _ in range(len(properties.spans))]
    events = as_property_maps(properties.events.drop(SPAN_ROW))
    for span_row, event in zip(properties.events[SPAN_ROW], events, strict=True):
        events_by_span[span_row].append(event)
    return zip(as_property_maps(properties.spans), events_by_span, strict=True)


def as_property_maps(rows: pl.DataFrame) -> list[PropertyMap]:
    """Return each row's values that are not null, by property name. Times are nanoseconds."""
    maps: list[PropertyMap] = [{} for _ in range(len(rows))]
    for column in rows:
        name = name_of(column.name)
        values = column.drop_nulls()
        if column.dtype == TIME:
            values = values.to_physical()
        for row, value in zip(column.is_not_null().arg_true(), values.to_list(), strict=True):
            maps[row][name] = value
    return maps


def fingerprint(span: PropertyMap, events: list[PropertyMap]) -> str:
    """Return text that is equal for two spans with equal headers if they are one in the graph."""
    content = {name: value for name, value in span.items() if name not in _NOT_IN_FINGERPRINT}
    return "\n".join([as_canonical_json(content), *sorted(map(as_canonical_json, events))])


def as_canonical_json(properties: PropertyMap) -> str:
    """Return text that is equal for equal properties, whether from a file or from the database."""
    return json.dumps(properties, sort_keys=True, default=_bytes_as_json)


def parse_link_attributes(link_json: str) -> PropertyMap:
    """Return the attributes in one item of a span's LINKS property."""
    attributes = json.loads(link_json).get("attributes", {})
    return {
        name: bytes.fromhex(value["hex"]) if isinstance(value, dict) else value
        for name, value in attributes.items()
    }


def as_hex(words: Any) -> pl.Series:
    """Format each row of 64-bit words as hex text, with the most significant digit first."""
    text = words.astype(">u8").tobytes().hex().encode()
    offsets = np.arange(len(words) + 1) * (_HEX_DIGITS_PER_WORD * words.shape[1])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pl.Series(pa.Array.from_buffers(pa.large_string(), len(words), buffers))


def _add_fingerprints(records: SpanRecords, spans: pl.DataFrame) -> pl.DataFrame:
    """Add the column _CONTENT. It is empty for a span that its header already tells apart."""
    shares_header = pl.struct(pl.exclude(RECORD_ROW)).is_duplicated()
    ambiguous = spans.filter(shares_header)
    properties = read_properties(AssembledSpans(records, ambiguous))
    fingerprints = [fingerprint(span, events) for span, events in iter_property_maps(properties)]
    return pl.concat(
        [
            spans.filter(~shares_header).with_columns(pl.lit("").alias(_CONTENT)),
            ambiguous.with_columns(pl.Series(_CONTENT, fingerprints, pl.String)),
        ]
    )


def read_events(spans: Messages, is_wanted: NameFilter | None = None) -> pl.DataFrame:
    """Return the spans' events: SPAN_ROW, the name, the time and the attributes."""
    events = read_messages(spans.data, spans.items["events"].slices, "Event")
    names = events.text("name")
    times = events.fields["timeUnixNano"]
    rows = pl.select(
        pl.Series(SPAN_ROW, spans.items["events"].owners),
        name=pl.when(names != "").then(names),
        time=_null_unless(times > 0, pl.Series(times)).cast(TIME),
    )
    return rows.hstack(attribute_columns(events, EVENT, is_wanted))


def attribute_columns(
    messages: Messages, owner: str, is_wanted: NameFilter | None = None
) -> list[pl.Series]:
    """Return a column for each name and type among the wanted attributes of some messages."""
    attributes = read_attributes(messages.data, messages.items["attributes"])
    if is_wanted:
        attributes = attributes.only(lambda name: is_wanted(property_name(owner, name)))
    # Spans, events, links and log lines all have this field, so its length is their number.
    row_count = len(messages.fields["droppedAttributesCount"])
    return attributes.columns(row_count, partial(attribute_column_name, owner))


def _link_columns(links: pl.DataFrame, span_count: int) -> list[pl.Series]:
    """Return the spans' LINKS and LINK_COUNT properties, or no columns if there are no links."""
    if links.is_empty():
        return []
    targets = links.select("traceId", "spanId", "traceState")
    attribute_maps = as_property_maps(links.drop(SPAN_ROW, *targets.columns))
    texts = []
    for target, attributes in zip(targets.to_dicts(), attribute_maps, strict=True):
        fields = target | {"attributes": attributes}
        non_empty = {name: value for name, value in fields.items() if value}
        texts.append(json.dumps(non_empty, ensure_ascii=False, default=_bytes_as_json))
    texts_by_span = links.select(SPAN_ROW, pl.Series(LINKS, texts)).group_by(SPAN_ROW).agg(LINKS)
    column = spread(texts_by_span[LINKS], texts_by_span[SPAN_ROW].to_numpy(), span_count)
    return [column, column.list.len().cast(pl.Int64).alias(LINK_COUNT)]


def _bytes_as_json(value: Any) -> dict[str, str]:
    return {"hex": bytes(value).hex()}


def _null_unless(condition: Any, values: pl.Series) -> pl.Expr:
    return pl.when(pl.Series(condition)).then(values)
