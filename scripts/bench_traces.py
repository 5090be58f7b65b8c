"""Measure `build-csv` on traces: beside a Python loop that only reads them, and at tenfold size.

    python scripts/bench_traces.py CAPTURE [protobuf] [json] [scaling] [--spans 2000000]

CAPTURE is OTLP's protobuf, each message behind its length. It is repeated under new trace ids.
"""

import argparse
import json
import multiprocessing
import shutil
import tempfile
from pathlib import Path

from measuring import PROCESSES, hardware, seconds_and_memory, timed
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from cormel_import.files.decompression import zstd
from cormel_import.formats.otlp.framing import WHOLE_FILE, Framing, read_messages
from cormel_import.formats.otlp.objects import decode

# Stands for the first bytes of each trace id, until a copy gets its own.
MARK = bytes.fromhex("c0e3e1fa57ab")


def spans_of(message):
    return (s for r in message.resource_spans for scope in r.scope_spans for s in scope.spans)


def marked(capture):
    messages = [
        TracesData.FromString(own)
        for _, own in read_messages(capture, Framing.LENGTH_PREFIXED, WHOLE_FILE)
    ]
    spans = [span for message in messages for span in spans_of(message)]
    for span in spans:
        span.trace_id = MARK + span.trace_id[len(MARK) :]
    return [message.SerializeToString() for message in messages], len(spans)


def write_copies(folder, messages, copies, form):
    """A file for each."""
    folder.mkdir()
    if form == "json":
        lines = (json.dumps(decode(own, "Traces"), separators=(",", ":")) for own in messages)
        whole = "".join(f"{line}\n" for line in lines).encode()
    else:
        whole = b"".join(len(own).to_bytes(4) + own for own in messages)
    for number in range(copies):
        old, new = MARK, number.to_bytes(len(MARK))
        own = whole.replace(
            *((old.hex().encode(), new.hex().encode()) if form == "json" else (old, new))
        )
        (folder / f"{number:04}").write_bytes(zstd.compress(own, 1) if form == "zstd" else own)
    return sorted(folder.iterdir())


def read_protobuf(path):
    for _, message in read_messages(path, Framing.LENGTH_PREFIXED, WHOLE_FILE):
        for span in spans_of(TracesData.FromString(message)):
            _ = span.trace_id, span.span_id, span.parent_span_id, span.name
            _ = span.start_time_unix_nano, span.end_time_unix_nano, span.status.code
            for attribute in span.attributes:
                value = attribute.value
                _ = attribute.key, getattr(value, value.WhichOneof("value"))


def read_json(path):
    with path.open("rb") as stream:
        for message in map(json.loads, stream):
            for resource in message["resourceSpans"]:
                for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                    _ = span["traceId"], span["spanId"], span.get("parentSpanId"), span["name"]
                    _ = span["startTimeUnixNano"], span["endTimeUnixNano"], span.get("status")
                    for attribute in span.get("attributes", ()):
                        _ = attribute["key"], next(iter(attribute["value"].values()))


def loop(read, files):
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        pool.map(read, files, chunksize=1)


def build(work, inputs):
    seconds, memory = seconds_and_memory("build-csv", inputs, "--out", work / "csv")
    shutil.rmtree(work / "csv")
    return seconds, f"{seconds:.1f} s in {memory / 2**30:.1f} GiB"


def beside_the_loop(work, messages, copies, form, rounds):
    files = write_copies(work / form, messages, copies, form)
    build(work, files[0])
    for _ in range(rounds):
        ours, said = build(work, work / form)
        theirs = timed(loop, read_json if form == "json" else read_protobuf, files)
        yield f"{form}: {said}; the loop {theirs:.1f} s; ours takes {ours / theirs:.2f} of that"
    shutil.rmtree(work / form)


def scaling(work, messages, copies):
    """From zstd, for the sake of the disk."""
    for name, count in (("once", copies), ("tenfold", 10 * copies)):
        write_copies(work / name, messages, count, "zstd")
    before, large, after = (build(work, work / name) for name in ("once", "tenfold", "once"))
    ratio = 2 * large[0] / (before[0] + after[0])
    yield f"scaling: {before[1]}, tenfold {large[1]}, again {after[1]}: {ratio:.1f} times"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("capture", type=Path)
    parser.add_argument("parts", nargs="*", default=["protobuf", "json", "scaling"])
    parser.add_argument("--spans", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    messages, count = marked(options.capture)
    copies = -(-options.spans // count)
    print(f"{hardware()}; {copies * count:,} spans")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            given = Path(folder), messages, copies
            lines = (
                scaling(*given)
                if part == "scaling"
                else beside_the_loop(*given, part, options.rounds)
            )
            for line in lines:
                print(line, flush=True)
