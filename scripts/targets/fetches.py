"""Time `fetch` from real servers on loopback against plain loops, and at ten times the window.

It needs the OpenSearch and the Jaeger that `.ci/run` installs, and Java for Zipkin.
"""

import json
import random
import sys
from functools import partial
from pathlib import Path

import cormel_import
from targets.harness import PROJECT, run_program

sys.path.append(str(PROJECT / "tests" / "support"))
import backends
from fetches import T0_MS, window_flags
from spans import span

EVENTS = 50_000
TRACES = 5_000
# The servers hold ten windows of this length.
WINDOW_SECONDS = 60
SERVICES = ["web", "cart", "stock", "db"]
MAX_MEMORY = 256 << 20


def measure(bench):
    with backends.opensearch(heap="2g") as url:
        count = bench.scaled(EVENTS)
        index = backends.new_index(url, _events(bench.folder / "incident", 10 * count))
        words = ["events", url, "--index", index]
        work = f"`fetch events`, {count:,} from OpenSearch, against a `search_after` loop"
        yield from _rows(bench, work, words, partial(_plain, bench, "events", url, index))

    count = bench.scaled(TRACES)
    spans = _spans(10 * count)
    with backends.jaeger(bench.folder) as (url, collector_url):
        backends.send_to_jaeger(collector_url, spans)
        yield from _trace_rows(bench, "jaeger", url, count)
    with backends.zipkin(bench.folder) as url:
        backends.send_to_zipkin(url, spans)
        yield from _trace_rows(bench, "zipkin", url, count)


def _trace_rows(bench, backend, url, count):
    work = f"`fetch traces`, {count:,} from {backend.title()}, against a loop that halves windows"
    words = ["traces", url, "--backend", backend]
    return _rows(bench, work, words, partial(_plain, bench, backend, url))


def _rows(bench, work, words, plain):
    once = partial(bench.write, "fetch", *words, *window_flags(0, WINDOW_SECONDS))
    tenfold = partial(bench.write, "fetch", *words, *window_flags(0, 10 * WINDOW_SECONDS))
    # This warms the server up.
    tenfold()
    yield bench.compare(work, once, partial(plain, seconds=WINDOW_SECONDS), 1, MAX_MEMORY)
    plain_tenfold = partial(plain, seconds=10 * WINDOW_SECONDS)
    yield bench.compare("The same for ten times the window", tenfold, plain_tenfold, 1, MAX_MEMORY)


def _plain(bench, kind, url, *index, seconds):
    script = Path(__file__).with_name("plain_fetches.py")
    times = [T0_MS, T0_MS + seconds * 1000]
    return run_program(sys.executable, script, kind, url, *times, bench.folder / "plain", *index)


def _events(folder, count):
    """Yield synthetic events of about 800 bytes. All those of one second have the same time."""
    cormel_import.generate(folder, files=1, trees=3000)
    hits = json.loads((folder / "fum.json").read_text())["hits"]["hits"]
    rng = random.Random(0)
    for number in range(count):
        time = {"@timestamp": T0_MS + number * 10 * WINDOW_SECONDS // count * 1000}
        other_fields = {f"Field{n}": f"value {rng.randrange(10**6)}" for n in range(20)}
        yield rng.choice(hits)["_source"] | time | other_fields


def _spans(count):
    """Return synthetic traces that pass through one to four services, at random times."""
    rng = random.Random(0)
    spans = []
    for trace in range(1, count + 1):
        start = rng.randrange(10 * WINDOW_SECONDS * 1000 - 100)
        for number in range(1, 2 * rng.randint(1, len(SERVICES)) + 1):
            service = SERVICES[(number - 1) // 2]
            attributes = {"http.route": f"/{service}", "user.id": str(rng.randrange(10**6))}
            times = (start + number, start + 50 - number)
            kind = "server" if number % 2 else "client"
            spans.append(
                span(
                    number,
                    number - 1 or None,
                    service,
                    times,
                    trace,
                    "GET",
                    kind,
                    attributes=attributes,
                )
            )
    return spans
