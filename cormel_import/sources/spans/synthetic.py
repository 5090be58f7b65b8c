"""Generate synthetic traces of an online shop with a planted fault, as a collector writes them.

The same seed must always give the same bytes, so the order of all random draws matters. All times
are in nanoseconds.
"""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.sources.spans.readers.otlp_json import resource_spans


class Fault(NamedTuple):
    """Describes a fault that can be planted."""

    service: str
    # What a correct finding must name.
    subject: str
    description: str


FAULTS = {
    "link": Fault("stock", "checkout", "calls from checkout to stock fail"),
    "slow": Fault("pricing", "pricing", "pricing is slow, and its callers give up"),
    "host": Fault("catalogue", "catalogue-2", "the pod catalogue-2 fails"),
}

# An *operation* is a service and a span name. These are the ones that each calls, in order.
_CALLEES = {
    "frontend GET /": ["catalogue ListProducts", "cart GetCart"],
    "frontend GET /product/{id}": ["catalogue GetProduct", "pricing GetPrice", "stock GetStock"],
    "frontend POST /cart": ["catalogue GetProduct", "cart AddItem"],
    "frontend POST /checkout": ["checkout PlaceOrder"],
    "checkout PlaceOrder": ["cart GetCart", "pricing GetPrice", "stock Reserve", "payment Charge"],
    "catalogue ListProducts": ["postgresql SELECT products"],
    "catalogue GetProduct": ["postgresql SELECT products"],
    "stock Reserve": ["postgresql UPDATE stock"],
    "cart GetCart": ["redis HGETALL"],
    "cart AddItem": ["redis HSET"],
}
# The operations with which a trace starts, and how common each is.
_ROUTES = [operation for operation in _CALLEES if operation.startswith("frontend ")]
_ROUTE_WEIGHTS = (4, 6, 2, 1)
# These report no spans themselves.
_DATABASES = ("postgresql", "redis")
_TENANTS = ("north", "south", "east", "west")
_PODS_PER_SERVICE = 3
_TRACES_PER_EXPORT = 50
_MILLISECOND = 10**6
_MINUTE = 60 * 10**9
# This is 2026-01-01 10:00:00 UTC.
_FIRST_START = 1_767_261_600 * 10**9
_PRICING_TIMEOUT = 1000 * _MILLISECOND
# The share of the requests to the faulty part that the fault affects.
_AFFECTED_SHARE = 0.6


@dataclass(frozen=True)
class FilePlan:
    """Describes one file, which holds one minute of traces."""

    path: Path
    traces: int
    seed: int
    # This file's minute, and the number of all. The fault starts a third of the way through those.
    minute: int
    minutes: int
    cause: str


class _Pod(NamedTuple):
    service: str
    name: str


@dataclass(slots=True)
class _Span:
    """Holds a finished span. Its `error` is empty if it succeeded."""

    span_id: str
    parent_id: str
    name: str
    kind: str
    start: int
    end: int
    attributes: dict[str, Any]
    error: str
    events: list[JsonObject] = field(default_factory=list)


def write_file(plan: FilePlan) -> None:
    """Write the planned file as JSON Lines of OTLP."""
    shop = _Shop(plan)
    with plan.path.open("w", encoding="utf-8") as stream:
        for number in range(plan.traces):
            shop.handle_request(plan.minute * _MINUTE + number * _MINUTE // plan.traces)
            if (number + 1) % _TRACES_PER_EXPORT == 0 or number + 1 == plan.traces:
                # Each pod sends its own spans, so a trace is spread over several lines.
                for pod, spans in shop.spans_by_pod.items():
                    resource = [("service.name", pod.service), ("k8s.pod.name", pod.name)]
                    entry = resource_spans(resource, spans, {"name": "synthetic"})
                    print(
                        json.dumps({"resourceSpans": [entry]}, separators=(",", ":")), file=stream
                    )
                shop.spans_by_pod.clear()


class _Shop:
    """Simulates requests, and collects their spans until the caller exports them."""

    def __init__(self, plan: FilePlan) -> None:
        self.spans_by_pod: dict[_Pod, list[JsonObject]] = defaultdict(list)
        self._plan = plan
        self._random = random.Random(f"{plan.seed} {plan.minute}")
        self._trace_id = ""
        # This is empty until the fault starts.
        self._active_cause = ""

    def handle_request(self, offset: int) -> None:
        """Simulate one trace, which starts so long after the first file's start."""
        self._trace_id = self._random.randbytes(16).hex()
        has_fault_started = 3 * offset >= self._plan.minutes * _MINUTE
        self._active_cause = self._plan.cause if has_fault_started else ""
        (route,) = self._random.choices(_ROUTES, _ROUTE_WEIGHTS)
        self._serve(route, caller="", parent_id="", start=_FIRST_START + offset + self._delay(1))

    def _serve(self, operation: str, caller: str, parent_id: str, start: int) -> _Span:
        """Simulate the server's side of an operation, with all the calls that it makes."""
        service, name = operation.split(" ", 1)
        pod = _Pod(service, f"{service}-{self._random.randrange(_PODS_PER_SERVICE)}")
        span_id = self._random.randbytes(8).hex()
        now = start + self._delay(3)
        error = ""
        if self._is_faulty(caller, pod) and self._random.random() < _AFFECTED_SHARE:
            if self._active_cause == "slow":
                now += _PRICING_TIMEOUT + self._delay(800)
            else:
                error = "connection pool exhausted"
        events = [_exception_event(now, error)] if error else []
        for callee in _CALLEES.get(operation, ()):
            if error:
                break
            call = self._call(pod, callee, span_id, now)
            now = call.end
            error = call.error
        attributes: dict[str, Any]
        if caller:
            attributes = {"rpc.system": "grpc", "rpc.method": name}
        else:
            attributes = {
                "http.route": name.split()[1],
                "http.response.status_code": 500 if error else 200,
                "tenant": self._random.choice(_TENANTS),
            }
        end = now + self._delay(0.5)
        span = _Span(span_id, parent_id, name, "server", start, end, attributes, error, events)
        self._record(pod, span)
        return span

    def _call(self, pod: _Pod, operation: str, parent_id: str, start: int) -> _Span:
        """Simulate the client's side of an operation, and its server."""
        service, name = operation.split(" ", 1)
        span_id = self._random.randbytes(8).hex()
        if service in _DATABASES:
            end = start + self._delay(2)
            error = ""
            attributes = {"db.system": service}
        else:
            server = self._serve(operation, pod.service, span_id, start + self._delay(0.4))
            end = server.end + self._delay(0.4)
            error = server.error
            attributes = {"rpc.system": "grpc", "peer.service": service}
        if service == "pricing" and end - start > _PRICING_TIMEOUT:
            end = start + _PRICING_TIMEOUT
            error = "deadline exceeded"
        span = _Span(span_id, parent_id, name, "client", start, end, attributes, error)
        self._record(pod, span)
        return span

    def _is_faulty(self, caller: str, pod: _Pod) -> bool:
        """Return True if a request from this caller to this pod meets the active fault."""
        if self._active_cause == "link":
            return (caller, pod.service) == ("checkout", "stock")
        if self._active_cause == "slow":
            return pod.service == "pricing"
        return self._active_cause == "host" and pod.name == FAULTS["host"].subject

    def _record(self, pod: _Pod, span: _Span) -> None:
        fields = {
            "traceId": self._trace_id,
            "spanId": span.span_id,
            "parentSpanId": span.parent_id,
            "name": span.name,
            "kind": SPAN_KINDS.index(span.kind),
            "startTimeUnixNano": str(span.start),
            "endTimeUnixNano": str(span.end),
            "attributes": as_attributes(span.attributes.items()),
            "events": span.events,
            "status": {"code": ERROR, "message": span.error} if span.error else {},
        }
        self.spans_by_pod[pod].append({name: value for name, value in fields.items() if value})

    def _delay(self, median_milliseconds: float) -> int:
        return int(median_milliseconds * _MILLISECOND * self._random.lognormvariate(0, 0.4))


def _exception_event(time: int, message: str) -> JsonObject:
    attributes = {"exception.type": "RuntimeError", "exception.message": message}
    return {
        "timeUnixNano": str(time),
        "name": "exception",
        "attributes": as_attributes(attributes.items()),
    }
