"""Traces as OTLP again, with each span as it was read."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.formats.otlp.framing import MAX_MESSAGE_BYTES
from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import JsonObject, decode
from cormel_import.formats.otlp.wire import view_slices
from cormel_import.formats.text.json_values import MAX_JSON_BYTES
from cormel_import.sources.spans.assembly.partitions import Spills
from cormel_import.sources.spans.assembly.portions import Portion, read_portion
from cormel_import.sources.spans.assembly.span_frames import RECORD, assemble

LINES, ONE_OBJECT, PROTOBUF = range(3)
FORMS = {
    ".jsonl": LINES,
    ".ndjson": LINES,
    ".json": ONE_OBJECT,
    ".binpb": PROTOBUF,
    ".pb": PROTOBUF,
}


def as_otlp(spills: Spills, portion: Portion) -> Iterator[JsonObject]:
    """An object of OTLP's JSON for each trace."""
    found = assemble(read_portion(spills, portion))
    records = found.records.take(found.spans[RECORD].to_numpy())
    bodies = view_slices(records.data, records.places(0, 1), pa.binary_view())
    spans = found.spans.select("traceId", bodies.alias("body")).with_columns(
        spill=records.heads["spill"].copy(), origin=records.heads["origin"].copy()
    )

    @cache
    def origins(spill: int) -> dict[int, JsonObject]:
        wanted = spans.filter(spill=spill).select("origin")
        return {
            own["origin"]: own
            for own in spills.origins(spill).join(wanted, "origin", "semi").to_dicts()
        }

    for _, trace in spans.group_by("traceId", maintain_order=True):
        groups: dict[tuple[bytes, str], dict[tuple[bytes, str], list[JsonObject]]] = defaultdict(
            dict
        )
        for _, body, spill, number in trace.iter_rows():
            origin = origins(spill)[number]
            scopes = groups[origin["resource"], origin["url"]]
            scopes.setdefault((origin["scope"], origin["scope_url"]), []).append(
                decode(body, "Span")
            )
        yield {
            "resourceSpans": [
                _headed("Resource", *resource)
                | {
                    "scopeSpans": [
                        _headed("Scope", *s) | {"spans": own} for s, own in scopes.items()
                    ]
                }
                for resource, scopes in groups.items()
            ]
        }


def write_traces(
    spills: Spills, portions: list[Portion], workers: Workers, scratch: Path, path: Path
) -> None:
    """In the one of FORMS that its ending names."""
    form = FORMS[path.suffix.lower()]
    jobs = [(portion, scratch / f"written-{n}") for n, portion in enumerate(portions)]
    parts = workers.map("write", partial(_write, spills, form), jobs)
    limit = {ONE_OBJECT: MAX_JSON_BYTES - 100, PROTOBUF: MAX_MESSAGE_BYTES}.get(form)
    if limit and sum(part.stat().st_size for part in parts) > limit:
        raise CormelError(f"{path.name} would be too large for one message. Name a .jsonl file.")
    with path.open("wb") as stream:
        stream.write(b'{"resourceSpans":[\n' if form == ONE_OBJECT else b"")
        for part in parts:
            stream.write(part.read_bytes())
            part.unlink()
        if form == ONE_OBJECT:
            stream.seek(-len(",\n"), 1)
            stream.write(b"\n]}\n")


def _headed(message: str, protobuf: bytes, url: str) -> JsonObject:
    return {message.lower(): decode(protobuf, message)} | ({"schemaUrl": url} if url else {})


def _write(spills: Spills, form: int, job: tuple[Portion, Path]) -> Path:
    portion, path = job
    as_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    with path.open("wb") as stream:
        for trace in as_otlp(spills, portion):
            if form == PROTOBUF:
                # Messages in a row are one message.
                stream.writelines(encode([trace]))
            elif form == LINES:
                stream.write(f"{as_json(trace)}\n".encode())
            else:
                stream.writelines(f"{as_json(own)},\n".encode() for own in trace["resourceSpans"])
    return path
