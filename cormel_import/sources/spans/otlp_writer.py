"""Write selected traces as OTLP again, with each span and log line as it was read."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.formats.otlp.framing import MAX_MESSAGE_BYTES
from cormel_import.formats.otlp.json_writer import as_json
from cormel_import.formats.otlp.objects import JsonObject, decode
from cormel_import.formats.otlp.schema import LOG_NESTING, SPAN_NESTING, Nesting
from cormel_import.formats.otlp.wire import Int64Array, RepeatedField, read_messages, view_slices
from cormel_import.formats.otlp.wire_writer import Buffer, FieldColumn, joined_bytes, write_messages
from cormel_import.formats.text.json_values import MAX_JSON_BYTES
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion, read_portion, trace_ids_of
from cormel_import.sources.spans.assembly.span_frames import RECORD_ROW, AssembledSpans, assemble
from cormel_import.sources.spans.assembly.structure import TRACE_ROW
from cormel_import.sources.spans.logs.batches import RECORD
from cormel_import.sources.spans.logs.reading import in_order, read_lines, read_origins


class OutputForm(Enum):
    """Names the way in which traces are laid out in the file."""

    # Each line has, as JSON, the spans of one trace or its logs. Only this form has room for logs.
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
# Traces are written in batches of about this size, as protobuf.
_BATCH_BYTES = 4 << 20
# OTLP groups a trace's spans by resource, and then by scope. Each of those has a schema URL.
_RESOURCE = ("resource", "url")
_SCOPE = ("scope", "scope_url")


def read_as_otlp(spills: SpanSpills, portion: Portion) -> Iterator[JsonObject]:
    """Yield each of a portion's traces as one object of OTLP's JSON."""
    for buffer, traces in _encode_portion(spills, portion):
        for trace in view_slices(buffer.data, traces, pa.binary_view()):
            yield decode(trace, "Traces")


def write_traces(
    spills: SpanSpills, portions: list[Portion], workers: Workers, scratch: Path, path: Path
) -> None:
    """Write the portions' traces to one file, in the form that its extension names."""
    form = FORM_BY_EXTENSION[path.suffix.lower()]
    if spills.log_prefixes and form != OutputForm.JSON_LINES:
        workers.progress.notify(f"{path.name} has no log lines. Name a .jsonl file to keep them.")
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


def _write_part(spills: SpanSpills, form: OutputForm, job: tuple[Portion, Path]) -> Path:
    portion, path = job
    with path.open("wb") as stream:
        for buffer, traces in _encode_portion(spills, portion):
            if form == OutputForm.PROTOBUF:
                # In protobuf, messages in a row parse as one message.
                parts = view_slices(buffer.data, traces, pa.binary_view())
            elif form == OutputForm.JSON_LINES:
                parts = as_json(buffer.data, traces, "Traces") + "\n"
            else:
                entries = read_messages(buffer.data, traces, "Traces").items["resourceSpans"]
                parts = as_json(buffer.data, entries.slices, "ResourceSpans") + _ITEM_SEPARATOR
            stream.write(joined_bytes(parts)[0])
        if spills.log_prefixes and form == OutputForm.JSON_LINES:
            for buffer, logs in _encode_logs(spills, portion):
                stream.write(joined_bytes(as_json(buffer.data, logs, "Logs") + "\n")[0])
    return path


def _encode_portion(spills: SpanSpills, portion: Portion) -> Iterator[tuple[Buffer, Int64Array]]:
    """Yield batches with a message for each trace. The next batch overwrites the last."""
    records = read_portion(spills, portion)
    if not len(records):
        return
    yield from _encode_in_batches(_read_spans(spills, assemble(records)), SPAN_NESTING)


def _encode_logs(spills: SpanSpills, portion: Portion) -> Iterator[tuple[Buffer, Int64Array]]:
    """Yield batches with a message for the log lines of each trace that has any."""
    with_spans = Portion(portion.buckets, trace_ids_of(read_portion(spills, portion)))
    lines = in_order(read_lines(spills, with_spans, with_records=True))
    if lines.is_empty():
        return
    records = lines.select(RECORD, pl.col("traceId").rle_id().alias(TRACE_ROW))
    origins = read_origins(spills, lines).select(*_RESOURCE, *_SCOPE)
    yield from _encode_in_batches(records.hstack(origins), LOG_NESTING)


def _encode_in_batches(
    records: pl.DataFrame, nesting: Nesting
) -> Iterator[tuple[Buffer, Int64Array]]:
    """Yield the messages of whole traces, given each RECORD with its TRACE_ROW and its origin."""
    size = pl.sum_horizontal(pl.col(RECORD, "resource", "scope").bin.size().cast(pl.Int64))
    batch = (size.cum_sum() // _BATCH_BYTES).min().over(TRACE_ROW)
    buffer = Buffer()
    for whole_traces in records.with_columns(batch=batch).partition_by("batch"):
        buffer.size = 0
        try:
            traces = _encode_traces(buffer, whole_traces, nesting)
        except ValueError as error:
            raise CormelError(f"A trace cannot be written: {error}.") from None
        yield buffer, traces


def _read_spans(spills: SpanSpills, assembled: AssembledSpans) -> pl.DataFrame:
    """Return each span's TRACE_ROW, its protobuf as RECORD, and its origin, in order of trace."""
    records = assembled.records.take(assembled.spans[RECORD_ROW].to_numpy())
    spans = assembled.spans.select(TRACE_ROW).with_columns(
        # The first part of a record's body is the span as it was read.
        view_slices(records.data, records.part_slices(0, 1), pa.binary_view()).alias(RECORD),
        spill=records.metadata["spill"].copy(),
        origin=records.metadata["origin"].copy(),
    )
    used_by_spill = spans.select("spill", "origin").unique().partition_by("spill", as_dict=True)
    origins = pl.concat(
        used.join(spills.origins(number), "origin").select("spill", "origin", *_RESOURCE, *_SCOPE)
        for (number,), used in used_by_spill.items()
    )
    return spans.join(origins, ["spill", "origin"], maintain_order="left")


def _encode_traces(buffer: Buffer, records: pl.DataFrame, nesting: Nesting) -> Int64Array:
    """Write a message for each trace. Its groups come in the order of their first records."""
    rows = records.with_columns(slice=buffer.add_series(records[RECORD]))
    rows = _nest(
        buffer,
        rows,
        nesting.scope_message,
        nesting.records_field,
        _SCOPE,
        within=(TRACE_ROW, *_RESOURCE),
    )
    rows = _nest(
        buffer, rows, nesting.resource_message, nesting.scopes_field, _RESOURCE, within=(TRACE_ROW,)
    )
    traces = rows[TRACE_ROW].rle_id().to_numpy()
    entries = RepeatedField(traces.astype(np.int64), rows["slice"].to_numpy())
    return write_messages(
        buffer, nesting.top_message, int(traces[-1]) + 1, [(nesting.resources_field, entries)]
    )


def _nest(
    buffer: Buffer,
    rows: pl.DataFrame,
    message: str,
    list_field: str,
    key: tuple[str, str],
    within: tuple[str, ...],
) -> pl.DataFrame:
    """Group rows by a resource or a scope, and return each new message's row and `slice`."""
    groups = rows.group_by(*within, *key, maintain_order=True).agg("slice")
    numbers = np.arange(len(groups))
    owners = np.repeat(numbers, groups["slice"].list.len().to_numpy())
    field, url_column = key
    fields: list[FieldColumn] = [
        (field, RepeatedField(numbers, buffer.add_series(groups[field]))),
        (list_field, RepeatedField(owners, groups["slice"].explode().to_numpy())),
        ("schemaUrl", buffer.add_series(groups[url_column])),
    ]
    return groups.with_columns(slice=write_messages(buffer, message, len(groups), fields))
