"""Serve a consumer's health and its Prometheus metrics, on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from cormel_import.errors import CormelError
from cormel_import.sources.feeds.messages.consumer import Tally

_COUNTERS = {
    "applied": "Messages committed to Neo4j",
    "dead_lettered": "Messages sent to the dead-letter queue",
    "batches": "Batches settled",
    "outages": "Times that a server went down",
}


@contextmanager
def monitoring(tally: Tally, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        def collect(self) -> Iterator[Any]:
            for name, meaning in _COUNTERS.items():
                yield CounterMetricFamily(f"cormel_messages_{name}", meaning, getattr(tally, name))
            yield GaugeMetricFamily(
                "cormel_messages_connected", "Both servers answer", tally.connected
            )

        def do_GET(self) -> None:
            if self.path == "/metrics":
                status, kind, body = 200, CONTENT_TYPE_LATEST, generate_latest(self)
            elif self.path == "/health":
                status, kind = 200 if tally.connected else 503, "application/json"
                body = json.dumps(vars(tally)).encode()
            else:
                status, kind, body = 404, "text/plain", b"Try /health or /metrics.\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            """A scrape every few seconds is no news."""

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
