"""Set up one pod's OpenTelemetry SDK, which writes files as the collector's file exporter does."""

import base64
import json
import logging
import os
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.sdk._logs import LoggerProvider, LoggingHandler
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from .scenarios import Scenario

ID_KEYS = ("traceId", "spanId", "parentSpanId")
NEW_VERSION_POD = "orders-2"


class FileExporter:
    """Append each batch of spans or log records to a file, as a JSON line or as framed protobuf."""

    def __init__(self, path: Path, encode: Callable[..., Any], keeps: Callable[[Any], bool]):
        self.path = path
        self.encode = encode
        self.keeps = keeps

    def export(self, batch: Sequence[Any]) -> None:
        """Write the items that the scenario does not lose."""
        items = [item for item in batch if self.keeps(item)]
        if not items:
            return
        message = self.encode(items)
        with self.path.open("ab") as file:
            if self.path.suffix == ".jsonl":
                document = with_hex_ids(MessageToDict(message, use_integers_for_enums=True))
                file.write(json.dumps(document).encode() + b"\n")
            else:
                file.write(struct.pack(">I", message.ByteSize()) + message.SerializeToString())

    def shutdown(self) -> None:
        """Do nothing, because the file is closed after each batch."""


def with_hex_ids(node: Any) -> Any:
    """Rewrite ids from protobuf's base64 to the hexadecimal that OTLP's JSON uses."""
    if isinstance(node, list):
        return [with_hex_ids(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: base64.b64decode(value).hex() if key in ID_KEYS else with_hex_ids(value)
        for key, value in node.items()
    }


def start_telemetry(pod: str, scenario: Scenario, folder: Path) -> Callable[[], None]:
    """Instrument this process, and return the function that flushes its files.

    Odd seeds write JSON Lines with the stable HTTP conventions. Even seeds write protobuf with the
    older ones, which have `http.url` and `http.status_code`.
    """
    suffix = ".binpb"
    if scenario.seed % 2:
        suffix = ".jsonl"
        os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "http"
    service = pod.split("-")[0]
    version = "1.1" if pod == NEW_VERSION_POD else "1.0"
    resource = Resource.create(
        {"service.name": service, "service.version": version, "k8s.pod.name": pod}
    )
    onset_ns = scenario.onset * 1e9

    def keeps_span(span: Any) -> bool:
        is_cut = scenario.kind == "cut" and service == "inventory"
        return not (is_cut and span.end_time >= onset_ns)

    def keeps_log(item: Any) -> bool:
        is_lost = scenario.kind == "lost-logs" and pod == "inventory-2"
        return not (is_lost and item.log_record.timestamp >= onset_ns)

    spans = TracerProvider(resource=resource)
    span_exporter = FileExporter(folder / f"{pod}-traces{suffix}", encode_spans, keeps_span)
    spans.add_span_processor(BatchSpanProcessor(span_exporter, schedule_delay_millis=1000))
    trace.set_tracer_provider(spans)

    logs = LoggerProvider(resource=resource)
    log_exporter = FileExporter(folder / f"{pod}-logs{suffix}", encode_logs, keeps_log)
    logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter, schedule_delay_millis=1000))
    logging.basicConfig(
        level=logging.INFO, format="%(message)s", handlers=[LoggingHandler(logger_provider=logs)]
    )
    logging.getLogger("urllib3").setLevel(logging.ERROR)

    URLLib3Instrumentor().instrument()
    SQLite3Instrumentor().instrument()

    def flush() -> None:
        spans.shutdown()
        logs.shutdown()

    return flush
