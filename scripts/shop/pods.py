"""Run one pod of the shop in the current process."""

import random
import socket
import threading
import time
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from . import services
from .scenarios import PAYMENTS_HOST, Scenario
from .telemetry import start_telemetry

HTTP_PODS = ("gateway-1", "orders-1", "orders-2", "inventory-1", "inventory-2", "payments")


class QuietHandler(WSGIRequestHandler):
    """Handle a request without an access log."""

    def log_message(self, format: str, *args: Any) -> None:
        """Drop the line."""


class Server(ThreadingMixIn, WSGIServer):
    """Serve each request in a thread, on a loopback port that stays ours until the process ends."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), QuietHandler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore a client that has given up."""


def resolve_payments_host() -> None:
    """Make the payment provider's made-up host name mean loopback, within this process."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host: str, *args: Any, **options: Any) -> Any:
        return resolve("127.0.0.1" if host == PAYMENTS_HOST else host, *args, **options)

    socket.getaddrinfo = getaddrinfo


def run_http_pod(
    pod: str, server: Server, scenario: Scenario, folder: Path, receipts: Queue, stop: Event
) -> None:
    """Serve an instrumented service until `stop` is set."""
    random.seed(f"{scenario.kind} {scenario.seed} {pod}")
    resolve_payments_host()
    flush = start_telemetry(pod, scenario, folder)
    if pod.startswith("gateway"):
        server.set_app(services.create_gateway(scenario))
    elif pod.startswith("orders"):
        server.set_app(services.create_orders(scenario, receipts))
    else:
        server.set_app(services.create_inventory(scenario, pod))
    services.log.info("Started pod %s", pod)
    threading.Thread(target=server.serve_forever).start()
    stop.wait()
    server.shutdown()
    server.server_close()
    flush()


def run_payments(server: Server, scenario: Scenario, stop: Event) -> None:
    """Serve the third party until `stop` is set, or until it starts to refuse connections."""
    random.seed(f"{scenario.kind} {scenario.seed} payments")
    server.set_app(services.create_payments(scenario))
    threading.Thread(target=server.serve_forever).start()
    if scenario.kind == "refusing-third-party":
        time.sleep(max(0, scenario.onset - time.time()))
        server.shutdown()
        server.server_close()
        # A socket that is bound but does not listen refuses connections, and keeps the port.
        with socket.socket() as placeholder:
            placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            placeholder.bind(server.server_address)
            stop.wait()
    else:
        stop.wait()
        server.shutdown()


def run_worker_pod(scenario: Scenario, folder: Path, receipts: Queue) -> None:
    """Consume the queue until it is closed."""
    random.seed(f"{scenario.kind} {scenario.seed} worker")
    flush = start_telemetry("worker-1", scenario, folder)
    services.run_worker(scenario, receipts)
    flush()
