"""Define the shop's services, with their healthy noise and the faults that a scenario turns on."""

import contextlib
import errno
import logging
import queue
import random
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.queues import Queue
from typing import Any

import urllib3
from flask import Flask, abort, request
from opentelemetry import propagate, trace
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.trace import Link, SpanKind

from .scenarios import DATABASE_PASSWORD, PAYMENTS_HOST, Scenario

PRODUCT_COUNT = 100
ITEMS_PER_PAGE = 40
QUEUE_ATTRIBUTES = {"messaging.system": "rabbitmq", "messaging.destination.name": "receipts"}

log = logging.getLogger("shop")
tracer = trace.get_tracer("shop")
http = urllib3.PoolManager(maxsize=32, retries=False)


class Database:
    """Lend connections to in-memory SQLite databases, which take as long as a remote one would."""

    def __init__(self, scenario: Scenario, pool_size: int):
        self.pool: queue.Queue[Any] = queue.Queue()
        for _ in range(pool_size):
            connection = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
            for table in ("orders", "items", "stock"):
                connection.execute(f"CREATE TABLE {table} (id INTEGER, amount INTEGER)")
            connection.set_trace_callback(lambda sql: scenario.work(self.latency(scenario, sql)))
            self.pool.put(connection)

    @staticmethod
    def latency(scenario: Scenario, sql: str) -> float:
        """Return how many milliseconds a statement takes."""
        if "sum(" not in sql:
            return 5
        return 400 if scenario.is_active("pool-wait") else 25

    @contextlib.contextmanager
    def cursor(self) -> Iterator[Any]:
        """Wait for a free connection, and yield its cursor."""
        connection = self.pool.get()
        try:
            yield connection.cursor()
        finally:
            self.pool.put(connection)


def create_app(service: str) -> Flask:
    """Return an instrumented application whose server spans have the tenant."""
    app = Flask(service)
    FlaskInstrumentor().instrument_app(app)

    @app.before_request
    def record_tenant() -> None:
        trace.get_current_span().set_attribute("tenant.id", request.headers["X-Tenant"])

    return app


def call(scenario: Scenario, pod: str, method: str, path: str, timeout: float = 10) -> int:
    """Send a request to a pod or to the payment provider, and return the response's status."""
    host = PAYMENTS_HOST if pod == "payments" else "127.0.0.1"
    url = f"http://{host}:{scenario.ports[pod]}{path}"
    headers = {"X-Tenant": request.headers["X-Tenant"]}
    return http.request(method, url, headers=headers, timeout=timeout).status


def pick_inventory_pod() -> str:
    """Balance the load between the two pods."""
    return random.choice(["inventory-1", "inventory-2"])


def create_gateway(scenario: Scenario) -> Flask:
    """Return the service that receives the customers' requests."""
    app = create_app("gateway")

    def forward(pod: str, path: str, timeout: float = 10) -> tuple[str, int]:
        scenario.work(6)
        try:
            status = call(scenario, pod, request.method, path, timeout)
        except urllib3.exceptions.TimeoutError:
            log.error("No response to %s within %.1f s", path, timeout)
            return "", 504
        log.info("Forwarded %s %s with status %d", request.method, path, status)
        return "", 502 if status >= 500 else status

    def pick_orders_pod() -> str:
        return "orders-2" if scenario.is_active("slowdown", "n-plus-one") else "orders-1"

    @app.get("/products/<int:product>")
    def show_product(product: int) -> tuple[str, int]:
        return forward(pick_inventory_pod(), f"/stock/{product}", timeout=0.6)

    @app.get("/orders")
    def list_orders() -> tuple[str, int]:
        return forward(pick_orders_pod(), "/orders")

    @app.post("/checkout")
    def check_out() -> tuple[str, int]:
        return forward(pick_orders_pod(), "/orders")

    @app.get("/reports/sales")
    def report_sales() -> tuple[str, int]:
        return forward(pick_orders_pod(), "/reports/sales")

    return app


def create_inventory(scenario: Scenario, pod: str) -> Flask:
    """Return the service that knows the stock."""
    app = create_app("inventory")
    database = Database(scenario, pool_size=8)

    @app.before_request
    def fail_during_outage() -> None:
        if pod != "inventory-2" or random.random() > 0.65:
            return
        if scenario.is_active("outage"):
            raise OSError(errno.ENOSPC, "No space left on device")
        if scenario.is_active("outage-secret"):
            address = f"postgres://shop:{DATABASE_PASSWORD}@db/stock"
            raise ConnectionError(f"could not connect to {address}")

    @app.get("/stock/<int:product>")
    def show_stock(product: int) -> str:
        scenario.work(20)
        if scenario.is_active("timeouts") and random.random() < 0.5:
            scenario.work(1200)
        if random.random() < 0.01:
            raise RuntimeError("stock cache entry is stale")
        with database.cursor() as cursor:
            cursor.execute("SELECT amount FROM stock WHERE id = ?", (product,))
        if product >= PRODUCT_COUNT:
            log.warning("Product %d is unknown", product)
            abort(404)
        log.info("Product %d has %d in stock", product, random.randrange(50))
        return ""

    @app.post("/reservations")
    def reserve() -> tuple[str, int]:
        scenario.work(15)
        attempt = int(request.args["attempt"])
        is_throttled = scenario.is_active("retry-storm") and attempt < random.randint(4, 7)
        if is_throttled or random.random() < 0.04:
            log.warning("Stock row is locked, try again")
            return "", 503
        with database.cursor() as cursor:
            cursor.execute("UPDATE stock SET amount = amount - 1 WHERE id = ?", (1,))
        log.info("Reserved %d items", random.randint(1, 5))
        return "", 201

    return app


def create_orders(scenario: Scenario, receipts: Queue) -> Flask:
    """Return the service that lists and places orders."""
    app = create_app("orders")
    primary = Database(scenario, pool_size=8)
    replica = Database(scenario, pool_size=1 if scenario.kind == "pool-wait" else 8)

    @app.get("/orders")
    def list_orders() -> str:
        query_count = ITEMS_PER_PAGE if scenario.is_active("n-plus-one") else 1
        with replica.cursor() as cursor:
            cursor.execute("SELECT id FROM orders LIMIT 40")
            for order in range(query_count):
                cursor.execute("SELECT amount FROM items WHERE id = ?", (order,))
        is_slow = scenario.kind == "speed-up" and not scenario.is_active("speed-up")
        scenario.work(220 if is_slow or scenario.is_active("slowdown") else 20)
        if random.random() < 0.01:
            raise ValueError("order has no currency")
        log.info("Listed %d orders", ITEMS_PER_PAGE)
        return ""

    @app.get("/reports/sales")
    def report_sales() -> str:
        with replica.cursor() as cursor:
            cursor.execute("SELECT sum(amount) FROM orders")
        scenario.work(30)
        return ""

    @app.post("/orders")
    def place_order() -> tuple[str, int]:
        order = random.randrange(10_000, 99_999)
        scenario.work(15)
        apply_discount(scenario, order)
        if not scenario.is_active("skipped-branch"):
            log.info("Passed the fraud check for order %d", order)
        if not reserve_stock(scenario):
            return "", 500
        if call(scenario, "payments", "POST", "/v1/charges") != 200:
            log.error("Payment for order %d failed", order)
            return "", 500
        with primary.cursor() as cursor:
            cursor.execute("INSERT INTO orders VALUES (?, ?)", (order, 1))
        publish_receipt(receipts, order)
        log.info("Placed order %d", order)
        return "", 201

    return app


def apply_discount(scenario: Scenario, order: int) -> None:
    """Look up a discount, and go on without it if that fails."""
    is_broken = scenario.is_active("caught-exception", "caught-exception-logged")
    rules = {} if is_broken and random.random() < 0.7 else {"discount_rate": 0.1}
    try:
        rules["discount_rate"]
    except KeyError as error:
        if scenario.kind == "caught-exception":
            trace.get_current_span().record_exception(error)
        else:
            log.exception("Could not apply the discount to order %d", order)


def reserve_stock(scenario: Scenario) -> bool:
    """Ask inventory until it is no longer busy, and return True if it made the reservation."""
    for attempt in range(10):
        status = call(scenario, pick_inventory_pod(), "POST", f"/reservations?attempt={attempt}")
        if status != 503:
            return status == 201
        scenario.work(5)
    return False


def publish_receipt(receipts: Queue, order: int) -> None:
    """Put a message with the trace's context on the queue."""
    with tracer.start_as_current_span(
        "receipts publish", kind=SpanKind.PRODUCER, attributes=QUEUE_ATTRIBUTES
    ):
        headers: dict[str, str] = {}
        propagate.inject(headers)
        receipts.put((order, headers, time.time()))


def run_worker(scenario: Scenario, receipts: Queue) -> None:
    """Consume the queue until it yields None."""
    with ThreadPoolExecutor(32) as threads:
        for message in iter(receipts.get, None):
            threads.submit(send_receipt, scenario, *message)


def send_receipt(scenario: Scenario, order: int, headers: dict[str, str], sent: float) -> None:
    """Handle one message, in the producer's trace or in a new trace that links to it."""
    is_lagging = scenario.kind.startswith("queue-lag") and sent >= scenario.onset
    scenario.work(1200 if is_lagging else 10)
    parent = propagate.extract(headers)
    links = []
    if scenario.kind == "queue-lag-linked":
        links = [Link(trace.get_current_span(parent).get_span_context())]
        parent = None
    with tracer.start_as_current_span(
        "receipts process", parent, SpanKind.CONSUMER, QUEUE_ATTRIBUTES, links
    ):
        scenario.work(25)
        log.info("Sent the receipt for order %d", order)


def create_payments(scenario: Scenario) -> Flask:
    """Return the payment provider, a third party that writes no telemetry."""
    app = Flask("payments")

    @app.post("/v1/charges")
    def charge() -> tuple[str, int]:
        scenario.work(500 if scenario.is_active("slow-third-party") else 40)
        return "", 500 if random.random() < 0.01 else 200

    return app
