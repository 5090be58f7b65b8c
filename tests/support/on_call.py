"""A synthetic shop whose traffic has healthy noise, and one fault from the 20th second on.

The noise is jitter with a tail, steady 404s, retries that succeed, and 1% of errors.
"""

import random
from dataclasses import replace

from logs import line, write_logs
from spans import MS, T0, span, write

ONSET_MS = 20_000
ONSET = "2023-11-14T22:13:4"
CARD_URL = "https://user:pw@API.cards.example:8443/charge?id=7"


class Request:
    """Builds one trace. Each call runs after the one before, on a clock in milliseconds."""

    def __init__(self, shop, number, start):
        self.shop = shop
        self.trace = number
        self.now = start
        self.is_late = start >= ONSET_MS
        self.open = []
        self.count = 0

    def has(self, fault):
        return self.is_late and fault in self.shop.faults

    def chance(self, share):
        return self.shop.random.random() < share

    def work(self, ms):
        self.now += ms * self.shop.random.lognormvariate(0, 0.2) * (4 if self.chance(0.02) else 1)

    def log(self, body, severity="INFO"):
        self.shop.lines.append(
            line(self.open[-1], body, self.trace, round(self.now), severity=severity)
        )

    def call(self, service, name, kind, body, pod=1, **more):
        """Run `body` in a new span. It may return the span's further fields."""
        self.count += 1
        number, start, parent = self.count, self.now, self.open[-1] if self.open else None
        self.open.append(number)
        outcome = body()
        self.open.pop()
        version = "1.1" if service == "orders" and self.has("release") else "1.0"
        resource = {"k8s.pod.name": f"{service}-{pod}", "service.version": version}
        fields = more | (outcome or {}) | {"resource": resource}
        made = span(number, parent, service, (start, self.now), self.trace, name, kind, **fields)
        self.shop.spans.append(made)
        return made

    def query(self, table, ms=2):
        statement = {"db.system": "sqlite", "db.statement": f"SELECT a FROM {table} WHERE b = 'x'"}
        self.call("orders", "SELECT", "client", lambda: self.work(ms), attributes=statement)

    def stock(self, answer):
        """Call the stock. `answer` takes the pod, and returns a status and the span's fields."""
        pod = self.shop.random.choice((1, 2))
        status = None

        def serve():
            nonlocal status
            self.work(900 if self.has("timeout") else 8)
            status, outcome = answer(pod)
            return outcome

        def send():
            start = self.now
            self.work(0.5)
            self.call("stock", "GET /stock", "server", serve, pod)
            if self.has("timeout"):
                self.now = start + 300
                return {"error": "Read timed out"}
            self.work(0.5)
            attributes = {"http.status_code": status, "http.url": "http://stock.shop/stock"}
            return {"error": "" if status >= 400 else None, "attributes": attributes}

        self.call("gateway", "GET", "client", send)
        return status

    def browse(self):
        def answer(pod):
            if self.has("outage") and pod == 2 and self.chance(0.6):
                return 500, {"error": f"No space left on device: /data/{self.trace}"}
            if self.chance(0.75 if self.has("retries") else 0.04):
                return 503, {"error": "busy"}
            if self.chance(0.01):
                return 500, {"error": "stale entry"}
            return (404 if self.chance(0.15) else 200), None

        while self.stock(answer) == 503:
            self.work(10)

    def list_orders(self):
        def serve():
            self.work(0.3)
            if self.has("pool"):
                # A report holds the only connection in the first 600 ms of each second.
                self.now = max(self.now, self.now // 1000 * 1000 + 600)
            self.query("orders")
            for _ in range(40 if self.has("n+1") else 1):
                self.query("items")
            self.work(250 if self.has("slow") else 3 if self.has("speed-up") else 15)
            self.log(f"Listed {self.trace} orders")

        self.call("orders", "GET /orders", "server", serve)

    def check_out(self):
        def charge():
            self.work(400 if self.has("slow peer") else 30)
            return {"error": "Connection refused"} if self.has("refusing peer") else None

        def serve():
            self.log(f"Order {self.trace} received")
            self.call("orders", "POST", "client", charge, attributes={"url.full": CARD_URL})
            if not self.has("skipped"):
                self.log(f"Fraud check passed for {self.trace}")
            if self.has("logged"):
                self.log(f"No discount for order {self.trace}, ada@example.com", "WARN")
            sent = self.call("orders", "send", "producer", lambda: self.work(1))
            self.consume(sent)
            exception = {"exception.type": "KeyError", "exception.message": "'discount'"}
            event = (T0 + round(self.now * MS), "exception", exception)
            return {"events": (event,)} if self.has("caught") else None

        self.call("orders", "POST /checkout", "server", serve)

    def consume(self, sent):
        start = self.now + (1500 if self.has("queue") else 2) * self.shop.random.uniform(0.8, 1.2)
        consumer = span(99, None, "worker", (start, start + 10), self.trace, "process", "consumer")
        if "linked" in self.shop.faults:
            link = (sent.trace, sent.id, {})
            consumer = replace(consumer, trace=f"{self.trace + 10**6:032x}", links=(link,))
        else:
            consumer = replace(consumer, parent=sent.id)
        self.shop.spans.append(consumer)


class Shop:
    """Holds the spans and log lines of 40 seconds of requests."""

    def __init__(self, *faults, seed=0, requests=480):
        self.faults = faults
        self.random = random.Random(seed)
        self.spans = []
        self.lines = []
        for number in range(1, requests + 1):
            request = Request(self, number, 2 * ONSET_MS * (number - 1) / requests)
            routes = {
                "GET /products": request.browse,
                "GET /orders": request.list_orders,
                "POST /checkout": request.check_out,
            }
            weights = (20, 1, 1) if request.has("mix") else (1, 1, 1)
            (name,) = self.random.choices(list(routes), weights)
            request.call("gateway", name, "server", routes[name])
        for start in range(ONSET_MS, 2 * ONSET_MS, 1000) if "pool" in faults else ():
            times = (start, start + 600)
            self.spans.append(span(1, None, "orders", times, start, "GET /report", "server"))

    def write(self, folder):
        write(folder / "spans", self.spans)
        write_logs(folder / "logs", self.lines)
        return folder
