"""Validate a batch of OTLP messages, and turn their spans into records that are ready to spill.

A message nests its spans: it has resources, each resource has scopes, and each scope has spans. The
wire reader parses one level of all messages at once. It gives the nested items as `slices` of the
data, and says in `owners` which item of the level above each belongs to.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.spill import write_spill
from cormel_import.formats.otlp.attributes import read_attributes
from cormel_import.formats.otlp.schema import OK, SPAN_KINDS, SPAN_NESTING, MalformedError, Nesting
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    Int64Array,
    Messages,
    RepeatedField,
    read_messages,
)
from cormel_import.formats.otlp.wire_writer import Buffer
from cormel_import.sources.spans.assembly.origins import (
    ATTRIBUTE_BY_SPAN_FIELD,
    encode_extra_attributes,
    identify_resource,
    read_resource_attributes,
)
from cormel_import.sources.spans.assembly.records import (
    MAX_STEP_BYTES,
    METADATA_DTYPE,
    SpanRecords,
    pack_records,
    save_spill,
    trace_buckets,
)
from cormel_import.sources.spans.assembly.span_frames import as_hex
from cormel_import.sources.spans.model import (
    EVENT,
    LINKS_TO,
    RESOURCE,
    SPAN,
    AttributeColumn,
    attribute_column_name,
)
from cormel_import.sources.spans.readers.splits import OtlpMessage

# The lengths of ids in 64-bit words.
_TRACE_ID_WORDS = 2
_SPAN_ID_WORDS = 1
# Each record has a copy of its scope, so the records can be far larger than their messages.
MAX_BATCH_BYTES = 1.5 * MAX_STEP_BYTES
_LARGE_SCOPES = "has scopes so large that its spans are over the limit for one step"
# The columns of a link that hold its consumer's key. The key's own columns hold the target's.
CONSUMER_KEY = {"traceId": "consumer traceId", "spanId": "consumer spanId"}


class NestedRecords(NamedTuple):
    """Holds the levels of some messages, down to their spans or log lines, which are unparsed."""

    resource_items: RepeatedField
    resources: Messages
    scope_items: RepeatedField
    scopes: Messages
    record_items: RepeatedField

    def record_messages(self) -> Int64Array:
        """Return the index of each record's message."""
        return self.resource_items.owners[self.scope_items.owners[self.record_items.owners]]


class ConsumerLinks(NamedTuple):
    """Holds the links of consumer spans, with the buckets of their targets."""

    rows: pl.DataFrame
    buckets: Int64Array


@dataclass(frozen=True)
class ValidatedBatch:
    """Holds the records of some spans, and what the graph's schema and size depend on."""

    records: SpanRecords
    buckets: Int64Array
    # A row for each distinct file, resource and scope. See `origins.py`.
    origins: pl.DataFrame
    attributes: set[AttributeColumn]
    # The numbers of `spans`, `events`, attribute `values` and `bytes`.
    sizes: Counter[str]
    consumer_links: ConsumerLinks | None

    def save(self, prefix: Path) -> None:
        """Write the batch as a spill, in files whose paths start with `prefix`."""
        save_spill(self.records, self.buckets, prefix)
        write_spill(self.origins, origins_path(prefix))


def origins_path(prefix: Path) -> Path:
    """Return the file that has the origins of a spill."""
    return Path(f"{prefix}-origins")


def validate_messages(messages: list[OtlpMessage]) -> ValidatedBatch | None:
    """Check every field, and return the messages' spans, or None if there are none.

    This raises MalformedError for anything that a later step could not read.
    """
    buffer = Buffer()
    nested = read_nesting(buffer, [message.protobuf for message in messages], SPAN_NESTING)
    span_items = nested.record_items
    if not len(span_items.slices):
        return None
    spans = read_messages(buffer.data, span_items.slices, "Span")

    file_numbers = np.array([message.file_number for message in messages])
    origins, span_origins = find_origins(nested, file_numbers)
    extra_attributes, span_extras = _extra_attributes(spans, origins, span_origins)
    # The second and third parts of the bodies are added to the data, each distinct one once.
    if buffer.size + sum(map(len, extra_attributes)) > MAX_BATCH_BYTES:
        raise MalformedError(_LARGE_SCOPES)
    extra_slices = buffer.add(extra_attributes)[span_extras]
    service_slices = buffer.add_series(origins["service"])[span_origins]
    part_slices = np.column_stack([span_items.slices, extra_slices, service_slices])
    if (part_slices & SIZE_MASK).sum() > MAX_BATCH_BYTES:
        raise MalformedError(_LARGE_SCOPES)

    metadata = np.zeros(len(span_origins), METADATA_DTYPE)
    digests = np.frombuffer(bytes.fromhex("".join(origins["digest"])), ">u8").reshape(-1, 2)
    metadata["resource"] = digests[span_origins]
    metadata["origin"] = span_origins
    metadata["file"] = origins["file"].to_numpy()[span_origins]
    buckets = trace_buckets(_validate_ids(spans))
    records = pack_records(buffer.data, part_slices, metadata, buckets)
    return _validate_contents(records, buckets, origins)


def read_nesting(buffer: Buffer, protobufs: list[bytes], nesting: Nesting) -> NestedRecords:
    """Add messages of spans or of logs to the buffer, and parse the levels above their records."""
    message_slices = buffer.add(protobufs)
    messages = read_messages(buffer.data, message_slices, nesting.top_message)
    resource_items = messages.items[nesting.resources_field]
    resources = read_messages(buffer.data, resource_items.slices, nesting.resource_message)
    scope_items = resources.items[nesting.scopes_field]
    scopes = read_messages(buffer.data, scope_items.slices, nesting.scope_message)
    record_items = scopes.items[nesting.records_field]
    return NestedRecords(resource_items, resources, scope_items, scopes, record_items)


def find_origins(
    nested: NestedRecords, file_numbers: Int64Array
) -> tuple[pl.DataFrame, Int64Array]:
    """Return the distinct origins that have records, and each record's row among them.

    `file_numbers` has the file of each message.
    """
    resource_rows = pl.DataFrame(
        {
            "file": file_numbers[nested.resource_items.owners],
            "resource": nested.resources.bytes("resource"),
            "url": nested.resources.text("schemaUrl"),
        }
    )
    scope_rows = resource_rows[nested.scope_items.owners].with_columns(
        nested.scopes.bytes("scope"), scope_url=nested.scopes.text("schemaUrl")
    )
    used_scopes, record_scopes = np.unique(nested.record_items.owners, return_inverse=True)
    origins, scope_origins = _factorise(scope_rows[used_scopes])
    identities = [identify_resource(resource) for resource in origins["resource"]]
    return origins.hstack(pl.DataFrame(identities, orient="row")), scope_origins[record_scopes]


def _extra_attributes(
    spans: Messages, origins: pl.DataFrame, span_origins: Int64Array
) -> tuple[list[bytes], Int64Array]:
    """Return the distinct sets of extra attributes as protobuf, and each span's index in them."""
    status_codes = read_messages(spans.data, spans.fields["status"], "Status").fields["code"]
    # The graph's `failed` cannot tell an explicit OK from no status, so an attribute does.
    status = pl.when(pl.Series(status_codes == OK)).then(pl.lit("OK")).otherwise(pl.lit(""))
    dropped_counts = {
        name: spans.fields[name] for name in ATTRIBUTE_BY_SPAN_FIELD if name.startswith("dropped")
    }
    fields = pl.DataFrame(dropped_counts).with_columns(
        spans.text("traceState"), status=status, origin=span_origins
    )
    distinct_fields, span_indexes = _factorise(fields)
    # Many origins share a scope, and so have the same extra attributes.
    scopes = origins["scope"][distinct_fields["origin"]]
    distinct_extras, indexes = _factorise(distinct_fields.drop("origin").with_columns(scopes))
    return encode_extra_attributes(distinct_extras.to_dicts()), indexes[span_indexes]


def _factorise(rows: pl.DataFrame) -> tuple[pl.DataFrame, Int64Array]:
    """Return the distinct rows, and each row's index among them."""
    distinct = rows.unique(maintain_order=True)
    numbered = rows.join(distinct.with_row_index(), on=rows.columns, maintain_order="left")
    return distinct, numbered["index"].to_numpy().astype(np.int64)


def _validate_ids(spans: Messages) -> Any:
    """Raise if an id is missing or has the wrong length, and return the trace ids."""
    for name in ("traceId", "spanId"):
        if not (spans.fields[name] & SIZE_MASK).all():
            raise MalformedError(f"has a span without a {name}")
    for name in ("spanId", "parentSpanId"):
        spans.id_slices(name, _SPAN_ID_WORDS)
    return spans.ids("traceId", _TRACE_ID_WORDS)


def _validate_contents(
    records: SpanRecords, buckets: Int64Array, origins: pl.DataFrame
) -> ValidatedBatch:
    """Check the spans' times, events, links and attributes, and note the attributes' columns."""
    spans = records.spans()
    events = read_messages(records.data, spans.items["events"].slices, "Event")
    links = read_messages(records.data, spans.items["links"].slices, "Link")
    # These calls raise if an id has the wrong length.
    links.id_slices("traceId", _TRACE_ID_WORDS)
    links.id_slices("spanId", _SPAN_ID_WORDS)
    all_times = (
        spans.fields["startTimeUnixNano"],
        spans.fields["endTimeUnixNano"],
        events.fields["timeUnixNano"],
    )
    # Times are unsigned in OTLP, so one that reads as negative has overflowed.
    if any((times < 0).any() for times in all_times):
        raise MalformedError("has a time past the year 2262")
    attributes_by_owner = {
        SPAN: read_attributes(records.data, spans.items["attributes"]),
        EVENT: read_attributes(records.data, events.items["attributes"]),
        LINKS_TO: read_attributes(records.data, links.items["attributes"]),
        RESOURCE: read_resource_attributes(origins["resource"]),
    }
    records.metadata["has_error_attribute"][attributes_by_owner[SPAN].owners_of_true("error")] = 1
    columns = {
        AttributeColumn(owner, attribute_column_name(owner, name, dtype), dtype)
        for owner, attributes in attributes_by_owner.items()
        for name, dtype in attributes.types()
    }
    sizes = Counter(
        spans=len(records),
        events=len(events.fields["name"]),
        bytes=len(records.data),
        values=sum(len(attributes.codes) for attributes in attributes_by_owner.values()),
    )
    consumer_links = _find_consumer_links(records, spans, links)
    return ValidatedBatch(records, buckets, origins, columns, sizes, consumer_links)


def _find_consumer_links(
    records: SpanRecords, spans: Messages, links: Messages
) -> ConsumerLinks | None:
    """Return the links of the spans that are consumers, or None if they have none."""
    owners = spans.items["links"].owners
    is_consumers = spans.fields["kind"][owners] == SPAN_KINDS.index("consumer")
    if not is_consumers.any():
        return None
    consumers = owners[is_consumers]
    columns = {"file": pl.Series(records.metadata["file"][consumers])}
    for name, words in (("traceId", _TRACE_ID_WORDS), ("spanId", _SPAN_ID_WORDS)):
        columns[name] = as_hex(links.ids(name, words)[is_consumers])
        columns[CONSUMER_KEY[name]] = as_hex(spans.ids(name, words)[consumers])
    buckets = trace_buckets(links.ids("traceId", _TRACE_ID_WORDS)[is_consumers])
    return ConsumerLinks(pl.DataFrame(columns), buckets)
