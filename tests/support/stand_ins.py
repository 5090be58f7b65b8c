"""Small HTTP servers on loopback: a proxy, and stand-ins for the servers that cannot be installed.

Each stand-in follows its product's documentation, and has the traps that it describes.
"""

import json
import random
import re
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import requests
from spans import otlp_json, zipkin


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    # If set, the connection is closed after this many bytes of the body.
    cut_after: int | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            path=urlsplit(self.path).path,
            params=dict(parse_qsl(urlsplit(self.path).query)),
            headers=self.headers,
            content=content,
            json=json.loads(content) if content else None,
            time=time.monotonic(),
        )
        self.server.requests.append(request)
        reply = self.server.answer(request)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(body), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: reply.cut_after])
        self.close_connection = reply.cut_after is not None

    do_GET = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, tls_files=None):
    """Run a server that has a `url`, a list of its `requests`, and a replaceable `answer`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer = answer
    server.requests = []
    server.url = f"http{'s' if tls_files else ''}://127.0.0.1:{server.server_port}"
    if tls_files:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls_files)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def proxy_to(url):
    def forward(request):
        headers = {"Content-Type": "application/json"} if request.content else {}
        response = requests.request(
            request.method, url + request.target, data=request.content, headers=headers
        )
        return Reply(response.content, response.status_code)

    return forward


def interfering(answer, path, numbers, interfere):
    """Let `interfere(request)` answer the requests to a path that have these numbers, from 1."""
    counter = count(1)

    def answer_or_interfere(request):
        is_hit = request.path.startswith(path) and next(counter) in numbers
        return interfere(request) if is_hit else answer(request)

    return answer_or_interfere


def by_trace(spans):
    traces = {}
    for span in spans:
        traces.setdefault(span.trace, []).append(span)
    return traces


class Elasticsearch:
    """Has the index `fum`. Without `point_in_time`, it is like versions before 7.10."""

    def __init__(self, documents, point_in_time=True):
        self.documents = documents
        self.point_in_time = point_in_time
        # Each request is given a new id for its cursor, and the one before then stops working.
        self.open_cursors = {}
        self._ids = count(1)

    def __call__(self, request):
        route = (request.method, request.path)
        if route == ("POST", "/fum/_pit") and self.point_in_time:
            return Reply({"id": self._register(list(self.documents))})
        if route == ("POST", "/_search"):
            return self._search_after(request.json)
        if route == ("POST", "/fum/_search"):
            hits = self._matches(self.documents, request.json["query"])
            return self._scroll(hits, len(hits), request.json["size"])
        if route == ("POST", "/_search/scroll"):
            cursor = self.open_cursors.pop(request.json["scroll_id"], None)
            return self._scroll(*cursor) if cursor else self._error(404, "No search context found")
        if route == ("POST", "/fum/_count"):
            return Reply({"count": len(self._matches(self.documents, request.json["query"]))})
        if request.method == "DELETE":
            self.open_cursors.pop(request.json.get("id") or request.json["scroll_id"][0], None)
            return Reply({"succeeded": True})
        return self._error(400, f"no handler found for uri [{request.path}]")

    def _register(self, cursor):
        cursor_id = f"cursor-{next(self._ids)}"
        self.open_cursors[cursor_id] = cursor
        return cursor_id

    def _error(self, status, reason):
        return Reply({"error": {"root_cause": [{"reason": reason}]}, "status": status}, status)

    def _matches(self, documents, query):
        bounds = query["bool"]["filter"][0]["range"]["@timestamp"]
        hits = [
            {"_index": "fum", "_id": str(n), "_source": source, "sort": [source["@timestamp"], n]}
            for n, source in enumerate(documents)
            if bounds["gte"] <= source["@timestamp"] < bounds["lt"]
        ]
        return sorted(hits, key=lambda hit: hit["sort"])

    def _response(self, hits, total, **cursor):
        shards = {"total": 3, "successful": 3, "skipped": 0, "failed": 0}
        return Reply(
            {**cursor, "timed_out": False, "_shards": shards, "hits": total | {"hits": hits}}
        )

    def _search_after(self, body):
        snapshot = self.open_cursors.pop(body["pit"]["id"], None)
        if snapshot is None:
            return self._error(404, "No search context found")
        assert body["size"] <= 10_000
        hits = self._matches(snapshot, body["query"])
        total = (
            {"total": {"value": len(hits), "relation": "eq"}} if body["track_total_hits"] else {}
        )
        page = [hit for hit in hits if hit["sort"] > body.get("search_after", [])][: body["size"]]
        return self._response(page, total, pit_id=self._register(snapshot))

    def _scroll(self, hits, total, size):
        cursor_id = self._register((hits[size:], total, size))
        return self._response(hits[:size], {"total": total}, _scroll_id=cursor_id)


class Tempo:
    """A search returns any of the matching traces, by whole seconds, and shortens their ids."""

    def __init__(self, spans, max_limit=None, silent_cap=None, has_version_2=True, delay=30):
        self.traces = by_trace(spans)
        self.max_limit = max_limit
        self.silent_cap = silent_cap
        self.has_version_2 = has_version_2
        self.delay = delay
        self.partial_ids = set()
        self.shuffles = True
        self._random = random.Random(0)

    def __call__(self, request):
        if request.path == "/api/search":
            return self._search(request.params)
        spans = self.traces.get(request.path.rpartition("/")[2])
        if request.path.startswith("/api/traces/") and spans:
            return Reply({"batches": otlp_json(spans, hex_ids=False)["resourceSpans"]})
        if request.path.startswith("/api/v2/traces/") and self.has_version_2:
            assert request.params == {"span_pruning": "false"}
            if spans and spans[0].trace in self.partial_ids:
                status = {"status": "PARTIAL", "message": "trace exceeds maximum size"}
                return Reply({"trace": otlp_json(spans[:1], hex_ids=False), **status})
            return Reply({"trace": otlp_json(spans or [], hex_ids=False)})
        return Reply(b"404 page not found", 404)

    def _search(self, params):
        limit = int(params["limit"])
        if self.max_limit and limit > self.max_limit:
            return Reply(f"limit {limit} exceeds max limit {self.max_limit}".encode(), 400)
        start = int(params["start"]) * 10**9
        end = min(int(params["end"]) * 10**9, time.time_ns() - int(self.delay * 1e9))
        if not 0 < end - start <= 168 * 3600 * 10**9:
            return Reply(b"http parameter start must be before end, by at most 168h", 400)
        services = set(map(json.loads, re.findall(r'name = ("(?:\\.|[^"])*")', params["q"])))
        matches = [
            {"traceID": trace.lstrip("0"), "startTimeUnixNano": str(min(s.start for s in spans))}
            for trace, spans in self.traces.items()
            if min(s.start for s in spans) <= end
            and max(s.end for s in spans) >= start
            and (not services or services & {span.service for span in spans})
        ]
        if self.shuffles:
            self._random.shuffle(matches)
        return Reply({"traces": matches[: min(limit, self.silent_cap or limit)], "metrics": {}})


class Jaeger2:
    """Has only version 3 of the API, and sends all traces in one message, in shared resources.

    With `like_cassandra`, neither bound is included, and the limit applies to spans. With
    `like_elasticsearch`, a search that reaches its limit returns only about 60% of it.
    """

    def __init__(self, spans, like_cassandra=False, like_elasticsearch=False):
        self.like_elasticsearch = like_elasticsearch
        self.spans = spans
        self.like_cassandra = like_cassandra

    def __call__(self, request):
        if request.path == "/api/v3/services":
            return Reply({"services": sorted({span.service for span in self.spans})})
        if request.path != "/api/v3/traces":
            return Reply(b"404 page not found", 404)
        ids = set(self._search(request.params))
        if not ids:
            return Reply({"error": {"httpCode": 404, "message": "No traces found"}}, 404)
        resources = {}
        for entry in otlp_json([s for s in self.spans if s.trace in ids])["resourceSpans"]:
            shared = resources.setdefault(json.dumps(entry["resource"]), entry)
            if shared is not entry:
                shared["scopeSpans"][0]["spans"] += entry["scopeSpans"][0]["spans"]
        return Reply({"result": {"resourceSpans": list(resources.values())}})

    def _search(self, params):
        assert params["query.raw_traces"] == "true"
        bounds = [params[f"query.start_time_{bound}"] for bound in ("min", "max")]
        low, high = (round(datetime.fromisoformat(text).timestamp() * 1e6) for text in bounds)
        limit = int(params["query.num_traces"])
        ids = [
            span.trace
            for span in self.spans
            if span.service == params["query.service_name"]
            and low + self.like_cassandra <= span.start // 1000 <= high - self.like_cassandra
        ]
        distinct = list(dict.fromkeys(ids[: 3 * limit] if self.like_cassandra else ids))
        is_approximate = self.like_elasticsearch and len(distinct) > limit > 1
        return distinct[: limit * 6 // 10 if is_approximate else limit]


def zipkin_on_elasticsearch(spans):
    """Its limit counts traces with any span in the window, and a response has 10,000 spans at most.

    Only then does it drop the traces whose root is not in the window.
    """

    def answer(request):
        end = int(request.params["endTs"])
        window = range(end - int(request.params["lookback"]), end + 1)
        candidates = [
            trace
            for trace in by_trace(spans).values()
            if any(span.start // 10**6 in window for span in trace)
        ][: int(request.params["limit"])]
        traces = [zipkin(trace) for trace in candidates if trace[0].start // 10**6 in window]
        longest = max(map(len, traces), default=0)
        rows = [trace[n] for n in range(longest) for trace in traces if n < len(trace)]
        kept = {}
        for row in rows[:10_000]:
            kept.setdefault(row["traceId"], []).append(row)
        return Reply(list(kept.values()))

    return answer
