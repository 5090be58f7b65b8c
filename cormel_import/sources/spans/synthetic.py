"""Synthetic traces of a shop with a planted fault, as a collector would write them."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.sources.spans.readers.otlp_json import on_resource

# By kind: the service, what a finding must name, and the fault in words.
CAUSES = {
    "link": ("stock", "checkout", "calls from checkout to stock fail"),
    "slow": ("pricing", "pricing", "pricing is slow, and its callers give up"),
    "host": ("catalogue", "catalogue-2", "the pod catalogue-2 fails"),
}

# What each operation calls, in turn.
_CALLS = {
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
_DATABASES = ("postgresql", "redis")
_ROUTE_WEIGHTS = (4, 6, 2, 1)
_FIRST_START, _MINUTE, _MILLISECOND = 1_767_261_600 * 10**9, 60 * 10**9, 10**6
_PATIENCE, _TRACES_PER_LINE, _PODS = 1000 * _MILLISECOND, 50, 3
# The share of a faulty call's runs that fail.
_FAULTY = 0.6


@dataclass(frozen=True)
class FilePlan:
    """A file is one minute. The fault sets in a third of the way through `minutes`."""

    path: Path
    traces: int
    seed: int
    minute: int
    minutes: int
    cause: str


def write_file(plan: FilePlan) -> None:
    shop = _Shop(plan)
    with plan.path.open("w", encoding="utf-8") as stream:
        for number in range(plan.traces):
            shop.request(plan.minute * _MINUTE + number * _MINUTE // plan.traces)
            if (number + 1) % _TRACES_PER_LINE == 0 or number + 1 == plan.traces:
                # Each pod sends its own spans, so a trace is spread over several lines.
                for (service, pod), spans in shop.spans.items():
                    resource = [("service.name", service), ("k8s.pod.name", pod)]
                    line = {"resourceSpans": [on_resource(resource, spans, {"name": "synthetic"})]}
                    print(json.dumps(line, separators=(",", ":")), file=stream)
                shop.spans.clear()


class _Shop:
    def __init__(self, plan: FilePlan) -> None:
        self.spans: dict[tuple[str, str], list[JsonObject]] = defaultdict(list)
        self._plan, self._random = plan, random.Random(f"{plan.seed} {plan.minute}")
        self._trace_id, self._cause = "", ""

    def request(self, after: int) -> None:
        self._trace_id = self._random.randbytes(16).hex()
        self._cause = self._plan.cause if 3 * after >= self._plan.minutes * _MINUTE else ""
        (route,) = self._random.choices(list(_CALLS)[: len(_ROUTE_WEIGHTS)], _ROUTE_WEIGHTS)
        self._serve(route, "", "", _FIRST_START + after + self._time(1))

    def _serve(self, operation: str, caller: str, parent: str, start: int) -> tuple[int, str]:
        """Return when it ends, and its error, if any."""
        service, name = operation.split(" ", 1)
        place = service, f"{service}-{self._random.randrange(_PODS)}"
        span_id, now, error = self._random.randbytes(8).hex(), start + self._time(3), ""
        faults = {"link": (caller, service) == ("checkout", "stock"), "slow": service == "pricing"}
        faults["host"] = place[1] == CAUSES["host"][1]
        is_hit = faults.get(self._cause) and self._random.random() < _FAULTY
        if is_hit and self._cause == "slow":
            now += _PATIENCE + self._time(800)
        elif is_hit:
            error = "connection pool exhausted"
        events = [_exception(now, error)] if error else []
        for callee in _CALLS.get(operation, ()):
            if not error:
                now, error = self._call(place, callee, span_id, now)
        said: dict[str, Any] = {"rpc.system": "grpc", "rpc.method": name}
        if not caller:
            said = {
                "http.route": name.split()[1],
                "http.response.status_code": 500 if error else 200,
            }
            said["tenant"] = self._random.choice(("north", "south", "east", "west"))
        end = now + self._time(0.5)
        self._add(place, span_id, parent, name, "server", (start, end), said, error, events)
        return end, error

    def _call(
        self, place: tuple[str, str], operation: str, parent: str, start: int
    ) -> tuple[int, str]:
        (service, name), span_id = operation.split(" ", 1), self._random.randbytes(8).hex()
        if service in _DATABASES:
            end, error, said = start + self._time(2), "", {"db.system": service}
        else:
            end, error = self._serve(operation, place[0], span_id, start + self._time(0.4))
            end, said = end + self._time(0.4), {"rpc.system": "grpc", "peer.service": service}
        if service == "pricing" and end - start > _PATIENCE:
            end, error = start + _PATIENCE, "deadline exceeded"
        self._add(place, span_id, parent, name, "client", (start, end), said, error, [])
        return end, error

    def _add(
        self,
        place: tuple[str, str],
        span_id: str,
        parent: str,
        name: str,
        kind: str,
        times: tuple[int, int],
        attributes: dict[str, Any],
        error: str,
        events: list[JsonObject],
    ) -> None:
        span = {
            "traceId": self._trace_id,
            "spanId": span_id,
            "parentSpanId": parent,
            "name": name,
            "kind": SPAN_KINDS.index(kind),
            "startTimeUnixNano": str(times[0]),
            "endTimeUnixNano": str(times[1]),
            "attributes": as_attributes(attributes.items()),
            "events": events,
            "status": {"code": ERROR, "message": error} if error else {},
        }
        self.spans[place].append({name: value for name, value in span.items() if value})

    def _time(self, milliseconds: float) -> int:
        return int(milliseconds * _MILLISECOND * self._random.lognormvariate(0, 0.4))


def _exception(time: int, message: str) -> JsonObject:
    said = {"exception.type": "RuntimeError", "exception.message": message}
    return {
        "timeUnixNano": str(time),
        "name": "exception",
        "attributes": as_attributes(said.items()),
    }
