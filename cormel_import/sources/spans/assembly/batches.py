"""Check some messages through, and spill their spans in the order of their traces' buckets."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cormel_import.engine.spill import write_spill
from cormel_import.formats.otlp.attributes import Attributes, read_attributes
from cormel_import.formats.otlp.schema import OK, MalformedError
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    Int64Array,
    Messages,
    consecutive_slices,
    join_padded,
    read_messages,
)
from cormel_import.sources.spans.assembly import records
from cormel_import.sources.spans.assembly.origins import (
    SAID,
    as_further_attributes,
    identify,
    resource_attributes,
)
from cormel_import.sources.spans.assembly.records import HEAD, MAX_STEP_BYTES, Records
from cormel_import.sources.spans.model import EVENT, LINKS_TO, RESOURCE, SPAN, Attribute, column_of
from cormel_import.sources.spans.readers.file_reader import Message


@dataclass(frozen=True)
class Batch:
    """`sizes` counts `spans`, `events`, `values` and `bytes`."""

    records: Records
    buckets: Int64Array
    origins: pl.DataFrame
    attributes: set[Attribute]
    sizes: Counter[str]

    def save(self, stem: Path) -> None:
        records.save(self.records, self.buckets, stem)
        write_spill(self.origins, origins_file(stem))


def origins_file(stem: Path) -> Path:
    """Each distinct pair of a resource and a scope in a file, as its protobuf."""
    return Path(f"{stem}-origins")


def checked_batch(messages: list[Message]) -> Batch | None:
    """None if they have no spans. What passes here raises no MalformedError in a later step."""
    data = join_padded(message.protobuf for message in messages)
    whole = read_messages(
        data, consecutive_slices([len(own.protobuf) for own in messages]), "Traces"
    )
    in_message = whole.items["resourceSpans"]
    resources = read_messages(data, in_message.slices, "ResourceSpans")
    in_resource = resources.items["scopeSpans"]
    scopes = read_messages(data, in_resource.slices, "ScopeSpans")
    if not len((in_scope := scopes.items["spans"]).slices):
        return None
    spans = read_messages(data, in_scope.slices, "Span")
    files = np.array([message.number for message in messages])[in_message.owners]
    groups = pl.DataFrame(
        {"file": files, "resource": resources.bytes("resource"), "url": resources.text("schemaUrl")}
    )[in_resource.owners].with_columns(scopes.bytes("scope"), scope_url=scopes.text("schemaUrl"))
    used, group = np.unique(in_scope.owners, return_inverse=True)
    origins, origin = _distinct(groups[used])
    origin = origin[group]
    origins = origins.hstack(pl.DataFrame(list(map(identify, origins["resource"])), orient="row"))

    said, saying = _distinct(_said(spans).with_columns(origin=origin))
    further = as_further_attributes(said.with_columns(origins["scope"][said["origin"]]).to_dicts())
    added = [*further, *(name.encode() for name in origins["service"])]
    places = consecutive_slices([len(data), *map(len, added)])[1:]
    parts = np.column_stack([in_scope.slices, places[saying], places[len(further) + origin]])
    if (parts & SIZE_MASK).sum() > 1.5 * MAX_STEP_BYTES:
        raise MalformedError("has scopes so large that its spans are over the limit for one step")
    heads = np.zeros(len(origin), HEAD)
    digests = np.frombuffer(bytes.fromhex("".join(origins["digest"])), ">u8").reshape(-1, 2)
    heads["resource"], heads["origin"] = digests[origin], origin
    heads["file"] = origins["file"].to_numpy()[origin]
    buckets = records.bucket_of(_checked_ids(spans))
    found = records.in_buckets(join_padded([data, *added]), parts, heads, buckets)
    return _described(found, buckets, origins)


def _distinct(rows: pl.DataFrame) -> tuple[pl.DataFrame, Int64Array]:
    """Those, and which of them each row is."""
    distinct = rows.unique(maintain_order=True)
    numbered = rows.join(distinct.with_row_index(), on=rows.columns, maintain_order="left")
    return distinct, numbered["index"].to_numpy().astype(np.int64)


def _said(spans: Messages) -> pl.DataFrame:
    code = read_messages(spans.data, spans.fields["status"], "Status").fields["code"]
    counts = {name: spans.fields[name] for name in SAID if name.startswith("dropped")}
    status = pl.when(pl.Series(code == OK)).then(pl.lit("OK")).otherwise(pl.lit(""))
    return pl.DataFrame(counts).with_columns(spans.text("traceState"), status=status)


def _checked_ids(spans: Messages) -> Any:
    """Return those of the traces."""
    for name in ("traceId", "spanId"):
        if not (spans.fields[name] & SIZE_MASK).all():
            raise MalformedError(f"has a span without a {name}")
    for name in ("spanId", "parentSpanId"):
        spans.id_slices(name, 1)
    return spans.ids("traceId", 2)


def _described(found: Records, buckets: Int64Array, origins: pl.DataFrame) -> Batch:
    spans = found.spans()
    events = read_messages(found.data, spans.items["events"].slices, "Event")
    links = read_messages(found.data, spans.items["links"].slices, "Link")
    for name, words in (("traceId", 2), ("spanId", 1)):
        links.id_slices(name, words)
    times = [spans.fields[f"{end}TimeUnixNano"] for end in ("start", "end")]
    if any((own < 0).any() for own in (*times, events.fields["timeUnixNano"])):
        raise MalformedError("has a time past the year 2262")
    owners = {SPAN: spans, EVENT: events, LINKS_TO: links}
    attributes: dict[str, Attributes] = {
        owner: read_attributes(found.data, own.items["attributes"]) for owner, own in owners.items()
    }
    attributes[RESOURCE] = resource_attributes(origins["resource"])
    found.heads["says_error"][attributes[SPAN].owners_of_true("error")] = 1
    types = {
        (owner, column_of(owner, name, dtype), dtype)
        for owner, own in attributes.items()
        for name, dtype in own.types()
    }
    sizes = Counter(spans=len(found), events=len(events.fields["name"]), bytes=len(found.data))
    sizes["values"] = sum(len(own.codes) for own in attributes.values())
    return Batch(found, buckets, origins, types, sizes)
