"""Mutate OTLP, as protobuf and as JSON. Our kernels must agree with other readers, or refuse.

NUMBA_BOUNDSCHECK=1 python tests/support/otlp_fuzzing.py ROUNDS [SEED]
"""

import json
import random
import sys
from collections import Counter

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from spans import otlp_json, protobuf, random_spans

from cormel_import.formats.otlp.json_text import JsonError, transcode
from cormel_import.formats.otlp.objects import decode, signal_of
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.sources.spans.assembly.batches import validate_messages
from cormel_import.sources.spans.assembly.span_frames import (
    RECORD_ROW,
    assemble,
    iter_property_maps,
    read_properties,
)
from cormel_import.sources.spans.readers.splits import OtlpMessage

TOKENS = [*(bytes([n]) for n in b'{}[]",:\\\n\x00\x7f\x80\xff09e.-'), b"\\u", b"\\ud83d", b"null"]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        put = rng.choice([rng.choice(TOKENS), rng.randbytes(1), b"", data[at : at + 9] * 2])
        data[at : at + rng.choice([0, len(put), len(put), 1, 5])] = put
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def check_protobuf(data):
    signal_of(data)
    try:
        batch = validate_messages([OtlpMessage(0, data, str)])
    except MalformedError:
        return "refused"
    if batch is None:
        return "empty"
    found = assemble(batch.records)
    ours = [own for own, _ in iter_property_maps(read_properties(found))]
    for place in batch.records.part_slices(0, 1)[found.spans[RECORD_ROW].to_numpy()]:
        decode(batch.records.data[place >> 32 :][: place & 0xFFFFFFFF].tobytes(), "Span")
    try:
        message = TracesData.FromString(data)
    except DecodeError:
        return "only ours"
    theirs = {
        (
            own.trace_id.hex().zfill(32),
            own.span_id.hex().zfill(16),
            own.name,
            own.start_time_unix_nano,
        )
        for resource in message.resource_spans
        for scope in resource.scope_spans
        for own in scope.spans
    }
    assert {(o["traceId"], o["spanId"][:16], o["name"], o.get("start", 0)) for o in ours} == theirs
    return "agreed"


def check_json(text):
    try:
        expected = json.loads(text.decode(), parse_constant=int)
    except ValueError:
        expected = None
    try:
        values = transcode(text)
    except JsonError as error:
        assert expected is None or "should be" in error.cause, (error, text)
        return "refused"
    if len(values) != 1:
        return "several"
    assert expected is not None, text
    message = TracesData.FromString(values[0].protobuf)
    names = [s.name for r in message.resource_spans for c in r.scope_spans for s in c.spans]
    assert all(
        json.dumps(name) in json.dumps(expected) for name in names if name and "\ufffd" not in name
    )
    return "agreed"


def fuzz(rounds, seed=0):
    rng, outcomes = random.Random(seed), Counter()
    for number in range(rounds):
        spans = random_spans(seed + number // 20, traces=2)[:3] or random_spans(0)[:1]
        text = json.dumps(otlp_json(spans, number % 2), ensure_ascii=number % 3 > 0).encode()
        outcomes["protobuf", check_protobuf(mutated(protobuf(spans), rng))] += 1
        for _ in range(5):
            outcomes["JSON", check_json(mutated(text, rng))] += 1
    return outcomes


if __name__ == "__main__":
    print(fuzz(*map(int, sys.argv[1:])))
