"""Only read each span and attribute in a folder of OTLP, with the usual libraries, on all cores.

python span_loop.py {protobuf,"OTLP JSON"} FOLDER
"""

import json
import multiprocessing
import sys
from pathlib import Path

from measuring import PROCESSES
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData


def read_protobuf(path):
    with path.open("rb") as stream:
        while size := int.from_bytes(stream.read(4)):
            resources = TracesData.FromString(stream.read(size)).resource_spans
            scopes = (scope for resource in resources for scope in resource.scope_spans)
            for span in (span for scope in scopes for span in scope.spans):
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


if __name__ == "__main__":
    form, folder = sys.argv[1:]
    read = read_protobuf if form == "protobuf" else read_json
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        pool.map(read, sorted(Path(folder).iterdir()), chunksize=1)
