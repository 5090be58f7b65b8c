"""The bulk writers of OTLP must agree with the official library, and with `decode`."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from opentelemetry.proto.trace.v1 import trace_pb2
from spans import protobuf, random_spans

from cormel_import.formats.otlp.json_writer import as_json
from cormel_import.formats.otlp.objects import decode
from cormel_import.formats.otlp.wire import RepeatedField, view_slices
from cormel_import.formats.otlp.wire_writer import Buffer, write_messages


def test_messages_are_written_as_the_official_library_writes_them():
    sizes = [0, 1, 7, 8, 9, 127, 128, 20_000]
    names = [bytes([ord("a") + row]) * size for row, size in enumerate(sizes)]
    numbers = np.array([0, 1, 127, 128, 2**14, 2**21, 2**28, 2**32 - 1])
    buffer = Buffer()
    events = RepeatedField(np.array([5, 1, 5]), buffer.add([b"\x12\x01a", b"", b"\x12\x01b"]))
    fields = [
        ("name", buffer.add(names)),
        ("startTimeUnixNano", numbers << 30),
        ("droppedAttributesCount", numbers),
        ("events", events),
    ]
    slices = write_messages(buffer, "Span", len(sizes), fields)
    expected = [
        trace_pb2.Span(
            name=name,
            start_time_unix_nano=number << 30,
            dropped_attributes_count=number,
            events={1: [{}], 5: [{"name": "a"}, {"name": "b"}]}.get(row),
        ).SerializeToString()
        for row, (name, number) in enumerate(zip(names, numbers.tolist(), strict=True))
    ]
    assert view_slices(buffer.data, slices, pa.binary_view()).to_list() == expected


def test_json_in_bulk_is_that_of_each_message_alone():
    spans = random_spans(3, traces=20)
    spans[0] = replace(spans[0], name='"\\\0\x1f\x7f\n\u2028', parent="0a")
    messages = [b"", *(protobuf(spans[first::5]) for first in range(5))]
    buffer = Buffer()
    slices = buffer.add(messages)
    assert as_json(buffer.data, slices, "Traces").to_list() == [
        json.dumps(decode(message, "Traces"), ensure_ascii=False, separators=(",", ":"))
        for message in messages
    ]
