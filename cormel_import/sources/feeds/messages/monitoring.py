"""Serve a consumer's health at /health and its Prometheus metrics at /metrics, on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cormel_import.errors import CormelError
from cormel_import.sources.feeds.messages.consumer import ConsumerStatistics

# The help text of each counter, by its field in ConsumerStatistics.
_COUNTER_HELP = {
    "applied": "Messages committed to Neo4j",
    "dead_lettered": "Messages sent to the dead-letter queue",
    "batches": "Batches settled",
    "outages": "Times that a server went down",
}


@dataclass(frozen=True)
class _Collector:
    """Presents the statistics in the form that the Prometheus client asks for."""

    statistics: ConsumerStatistics

    def collect(self) -> Iterator[Metric]:
        for name, help_text in _COUNTER_HELP.items():
            value = getattr(self.statistics, name)
            yield CounterMetricFamily(f"cormel_messages_{name}", help_text, value)
        connected = self.statistics.connected
        yield GaugeMetricFamily("cormel_messages_connected", "Both servers answer", connected)


@contextmanager
def serve_metrics(statistics: ConsumerStatistics, port: int) -> Iterator[None]:
    """Serve from a background thread for the length of the block."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path == "/metrics":
                metrics = generate_latest(_Collector(statistics))
                self._respond(HTTPStatus.OK, CONTENT_TYPE_LATEST, metrics)
            elif self.path == "/health":
                status = HTTPStatus.OK if statistics.connected else HTTPStatus.SERVICE_UNAVAILABLE
                self._respond(status, "application/json", json.dumps(asdict(statistics)).encode())
            else:
                self._respond(HTTPStatus.NOT_FOUND, "text/plain", b"Try /health or /metrics.\n")

        def _respond(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            """Log nothing, since a scrape comes every few seconds."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise CormelError(
            f"Port {port} cannot serve metrics: {error.strerror}. Set HTTP_SERVER_PORT."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
