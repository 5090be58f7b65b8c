"""Real OpenSearch, Jaeger and Zipkin servers on loopback, and ways to fill them."""

import json
import os
import shutil
import signal
import struct
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import requests
from servers import AS_ORDINARY_USER, Server, free_port, wait_until
from spans import jaeger as jaeger_traces
from spans import zipkin as zipkin_rows

from cormel_import import Progress
from cormel_import.jit.cache import cache_folder
from cormel_import.neo4j.runtime.download import fetch_jars

TOOLS = Path(__file__).parents[2] / ".tools"
ZIPKIN_PIN = (
    "981b1de6139b4f8f787a909c308028732f9713ae5284353d2a5aa404d1094775 "
    "io.zipkin:zipkin-server:3.6.1:slim"
)
_index_numbers = count(1)


def answers_ok(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


@contextmanager
def _running(server, ready_path):
    """Yield the server's URL once it is ready. It holds nothing that an orderly stop would save."""
    server.stop_signal = signal.SIGKILL
    url = f"http://127.0.0.1:{server.port}"
    with server:
        wait_until(lambda: server.check_running() or answers_ok(url + ready_path))
        yield url


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@contextmanager
def opensearch(heap="512m"):
    if not (TOOLS / "opensearch").exists():
        pytest.skip("needs conda-forge's opensearch")
    port = free_port()
    # OpenSearch does not run as root, and another user may not be able to enter the checkout.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("libexec/opensearch", "lib"):
            source = TOOLS / "opensearch" / part
            shutil.copytree(source, folder / part, symlinks=True, copy_function=_link_or_copy)
        home = folder / "libexec" / "opensearch"
        (home / "plugins").mkdir(exist_ok=True)
        if AS_ORDINARY_USER:
            for writable in (folder, home, home / "config", home / "logs"):
                shutil.chown(writable, "nobody")
        settings = {
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        options = [f"-E{name}={value}" for name, value in settings.items()]
        environment = {
            "OPENSEARCH_JAVA_HOME": str(folder / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap} {os.getenv('JAVA_TOOL_OPTIONS', '')}",
            "OPENSEARCH_TMPDIR": name,
        }
        command = [*AS_ORDINARY_USER, home / "bin" / "opensearch", *options]
        server = Server(command, folder, port, environment)
        with _running(server, "/_cluster/health?wait_for_status=green") as url:
            yield url


def new_index(url, documents, time_type="date", time_field="@timestamp", **settings):
    """Put documents in a new index of three shards, with their positions as ids."""
    name = f"fum-{os.getpid()}-{next(_index_numbers)}"
    definition = {
        "settings": {"number_of_shards": 3, "number_of_replicas": 0, **settings},
        "mappings": {"properties": {time_field: {"type": time_type}}},
    }
    requests.put(f"{url}/{name}", json=definition).raise_for_status()
    add_documents(url, name, enumerate(documents))
    return name


def add_documents(url, index, documents_by_id):
    lines = [
        f"{json.dumps({'index': {'_id': str(number)}})}\n{json.dumps(document)}\n"
        for number, document in documents_by_id
    ]
    for first in range(0, len(lines), 10_000):
        response = requests.post(
            f"{url}/{index}/_bulk",
            data="".join(lines[first : first + 10_000]),
            headers={"Content-Type": "application/x-ndjson"},
        )
        assert not response.json()["errors"], response.text[:1000]
    requests.post(f"{url}/{index}/_refresh").raise_for_status()


@contextmanager
def jaeger(folder):
    """Yield the URL of its query service, and that of its collector."""
    program = TOOLS / "jaeger" / "bin" / "jaeger-all-in-one"
    if not program.exists():
        pytest.skip("needs conda-forge's jaeger-all-in-one")
    listeners = (
        "query.http-server. admin.http. query.grpc-server. http-server. "
        "collector.grpc-server. collector.http-server. processor.jaeger-binary.server- "
        "processor.jaeger-compact.server- processor.zipkin-compact.server-"
    )
    ports = {listener: free_port() for listener in listeners.split()}
    # Its agent listens on UDP, where `free_port` keeps each port claimed.
    ports |= {listener: 0 for listener in ports if listener.startswith("processor")}
    options = [f"--{listener}host-port=127.0.0.1:{port}" for listener, port in ports.items()]
    command = [program, *options, "--collector.queue-size=2000000"]
    server = Server(command, folder, ports["query.http-server."], {"JAEGER_DISABLED": "true"})
    with _running(server, "/api/services") as url:
        yield url, f"http://127.0.0.1:{ports['collector.http-server.']}"


@contextmanager
def zipkin(folder):
    if not shutil.which("java"):
        pytest.skip("needs Java 17 or later")
    home = cache_folder() / "zipkin-3.6.1"
    if not home.exists():
        fetch_jars([ZIPKIN_PIN], home, Progress())
    (jar,) = (home / "lib").iterdir()
    port = free_port()
    options = [
        "--armeria.ports[0].ip=127.0.0.1",
        f"--armeria.ports[0].port={port}",
        "--armeria.ports[0].protocols[0]=http",
        "--zipkin.storage.mem.max-spans=5000000",
    ]
    with _running(Server(["java", "-jar", jar, *options], folder, port), "/health") as url:
        yield url


def send_to_zipkin(url, spans):
    rows = zipkin_rows(spans)
    for first in range(0, len(rows), 2000):
        requests.post(f"{url}/api/v2/spans", json=rows[first : first + 2000]).raise_for_status()


def send_to_jaeger(collector_url, spans):
    """Send spans in Jaeger's own protocol, as OpenTelemetry's exporters for Jaeger write them."""
    spans_by_process = {}
    for trace in jaeger_traces(spans):
        for span in trace["spans"]:
            process = json.dumps(trace["processes"][span["processID"]])
            spans_by_process.setdefault(process, []).append(_thrift_span(span))
    for text, thrift_spans in spans_by_process.items():
        process = json.loads(text)
        batch = {1: {1: process["serviceName"], 2: _thrift_tags(process["tags"])}, 2: thrift_spans}
        requests.post(
            f"{collector_url}/api/traces",
            data=_thrift(batch)[1],
            headers={"Content-Type": "application/x-thrift"},
        ).raise_for_status()


def _thrift_span(span):
    """Return the fields of a span by their numbers in Jaeger's Thrift schema."""
    high, low = struct.unpack(">qq", bytes.fromhex(span["traceID"].zfill(32)))
    parent_id = span["references"][0]["spanID"] if span["references"] else "0"
    logs = [{1: log["timestamp"], 2: _thrift_tags(log["fields"])} for log in span["logs"]]
    ids = {1: low, 2: high, 3: int(span["spanID"], 16), 4: int(parent_id, 16)}
    times = {8: span["startTime"], 9: span["duration"]}
    rest = {5: span["operationName"], 7: np.int32(1), 10: _thrift_tags(span["tags"]), 11: logs}
    return ids | times | rest


def _thrift_tags(tags):
    types = ["string", "float64", "bool", "int64"]
    numbers = [types.index(tag["type"]) for tag in tags]
    return [
        {1: tag["key"], 2: np.int32(number), 3 + number: tag["value"]}
        for tag, number in zip(tags, numbers, strict=True)
    ]


def _thrift(value):
    """Return the type code and the bytes of a value in Thrift's binary protocol."""
    if isinstance(value, dict):
        fields = [(number, *_thrift(field)) for number, field in value.items()]
        encoded = (struct.pack(">bh", code, number) + data for number, code, data in fields)
        return 12, b"".join(encoded) + b"\0"
    if isinstance(value, list):
        return 15, struct.pack(">bi", 12, len(value)) + b"".join(_thrift(item)[1] for item in value)
    if isinstance(value, str):
        return 11, struct.pack(">i", len(value.encode())) + value.encode()
    scalars = {bool: (2, "?"), float: (4, "d"), np.int32: (8, "i"), int: (10, "q")}
    code, form = scalars[type(value)]
    return code, struct.pack(f">{form}", value)
