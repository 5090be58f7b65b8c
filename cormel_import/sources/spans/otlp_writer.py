"""Write selected traces as OTLP again, with each span as it was read."""

import json
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.formats.otlp.framing import MAX_MESSAGE_BYTES
from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import JsonObject, decode
from cormel_import.formats.otlp.wire import view_slices
from cormel_import.formats.text.json_values import MAX_JSON_BYTES
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion, read_portion
from cormel_import.sources.spans.assembly.span_frames import RECORD_ROW, assemble


class OutputForm(Enum):
    """Names the way in which traces are laid out in the file."""

    # Each line has one trace as JSON.
    JSON_LINES = auto()
    # All traces are in one JSON object, or in one protobuf message.
    JSON_OBJECT = auto()
    PROTOBUF = auto()


FORM_BY_EXTENSION = {
    ".jsonl": OutputForm.JSON_LINES,
    ".ndjson": OutputForm.JSON_LINES,
    ".json": OutputForm.JSON_OBJECT,
    ".binpb": OutputForm.PROTOBUF,
    ".pb": OutputForm.PROTOBUF,
}
# A larger message could not be read back. The JSON's limit leaves room for its enclosing object.
_MAX_BYTES_BY_FORM = {
    OutputForm.JSON_OBJECT: MAX_JSON_BYTES - 100,
    OutputForm.PROTOBUF: MAX_MESSAGE_BYTES,
}
_ITEM_SEPARATOR = ",\n"


class _GroupKey(NamedTuple):
    """Represents a resource or a scope, by which OTLP groups spans."""

    protobuf: bytes
    schema_url: str


_SpansByScope = dict[_GroupKey, list[JsonObject]]


def read_as_otlp(spills: SpanSpills, portion: Portion) -> Iterator[JsonObject]:
    """Yield each of a portion's traces as one object of OTLP's JSON."""
    assembled = assemble(read_portion(spills, portion))
    records = assembled.records.take(assembled.spans[RECORD_ROW].to_numpy())
    # The first part of a record's body is the span as it was read.
    bodies = view_slices(records.data, records.part_slices(0, 1), pa.binary_view())
    spans = assembled.spans.select("traceId", bodies.alias("body")).with_columns(
        spill=records.metadata["spill"].copy(), origin=records.metadata["origin"].copy()
    )

    @cache
    def read_origins(spill_number: int) -> dict[int, JsonObject]:
        """Return the resources and scopes in one spill that these spans use, by their row."""
        used = spans.filter(spill=spill_number).select("origin")
        origins = spills.origins(spill_number).join(used, "origin", "semi")
        return {origin["origin"]: origin for origin in origins.to_dicts()}

    for _, trace in spans.group_by("traceId", maintain_order=True):
        scopes_by_resource: dict[_GroupKey, _SpansByScope] = defaultdict(dict)
        for _, body, spill_number, origin_row in trace.iter_rows():
            origin = read_origins(spill_number)[origin_row]
            resource = _GroupKey(origin["resource"], origin["url"])
            scope = _GroupKey(origin["scope"], origin["scope_url"])
            scopes_by_resource[resource].setdefault(scope, []).append(decode(body, "Span"))
        yield {
            "resourceSpans": [
                _resource_spans(resource, scopes) for resource, scopes in scopes_by_resource.items()
            ]
        }


def write_traces(
    spills: SpanSpills, portions: list[Portion], workers: Workers, scratch: Path, path: Path
) -> None:
    """Write the portions' traces to one file, in the form that its extension names."""
    form = FORM_BY_EXTENSION[path.suffix.lower()]
    jobs = [(portion, scratch / f"written-{number}") for number, portion in enumerate(portions)]
    parts = workers.map("write", partial(_write_part, spills, form), jobs)
    max_bytes = _MAX_BYTES_BY_FORM.get(form)
    if max_bytes and sum(part.stat().st_size for part in parts) > max_bytes:
        raise CormelError(f"{path.name} would be too large for one message. Name a .jsonl file.")
    with path.open("wb") as stream:
        if form == OutputForm.JSON_OBJECT:
            stream.write(b'{"resourceSpans":[\n')
        for part in parts:
            stream.write(part.read_bytes())
            part.unlink()
        if form == OutputForm.JSON_OBJECT:
            # The end of the list overwrites the separator after its last item.
            stream.seek(-len(_ITEM_SEPARATOR), 1)
            stream.write(b"\n]}\n")


def _resource_spans(resource: _GroupKey, scopes: _SpansByScope) -> JsonObject:
    scope_spans = [
        _decode_group("Scope", scope) | {"spans": spans} for scope, spans in scopes.items()
    ]
    return _decode_group("Resource", resource) | {"scopeSpans": scope_spans}


def _decode_group(message_type: str, key: _GroupKey) -> JsonObject:
    fields: JsonObject = {message_type.lower(): decode(key.protobuf, message_type)}
    if key.schema_url:
        fields["schemaUrl"] = key.schema_url
    return fields


def _write_part(spills: SpanSpills, form: OutputForm, job: tuple[Portion, Path]) -> Path:
    portion, path = job
    as_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    with path.open("wb") as stream:
        for trace in read_as_otlp(spills, portion):
            if form == OutputForm.PROTOBUF:
                # In protobuf, messages in a row parse as one message.
                stream.writelines(encode([trace]))
            elif form == OutputForm.JSON_LINES:
                stream.write(f"{as_json(trace)}\n".encode())
            else:
                for entry in trace["resourceSpans"]:
                    stream.write(f"{as_json(entry)}{_ITEM_SEPARATOR}".encode())
    return path
