"""`fetch traces` against a real Jaeger and a real Zipkin."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import backends
import pytest
import requests
from fetches import ids_of, span_ids, traces, window
from servers import wait_until
from spans import MS, random_spans, span, write
from trace_graphs import csv_lines

from cormel_import import CormelError, fetch_traces

_hours = count(1)


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with backends.jaeger(tmp_path_factory.mktemp("jaeger")) as urls:
        yield urls


@pytest.fixture(scope="module")
def zipkin(tmp_path_factory):
    with backends.zipkin(tmp_path_factory.mktemp("zipkin")) as url:
        yield url


@pytest.fixture(params=["jaeger", "zipkin"])
def store(request, jaeger, zipkin, out):
    """`send` moves spans to an hour and to trace ids of the test's own, which `fetch` asks for."""
    hour = next(_hours)
    url = jaeger[0] if request.param == "jaeger" else zipkin

    def move(span):
        shift = hour * 3_600_000 * MS
        return replace(
            span,
            trace=f"{int(span.trace, 16) + (hour << 40):032x}",
            start=span.start + shift,
            end=span.end + shift,
            events=tuple((time + shift, *rest) for time, *rest in span.events),
        )

    def send(spans):
        moved = list(map(move, spans))
        if request.param == "zipkin":
            backends.send_to_zipkin(url, moved)
        else:
            backends.send_to_jaeger(jaeger[1], moved)
        wait_until(lambda: stored_spans(request.param, url, moved) >= len(set(ids_of(moved))))
        return moved

    def fetch(start=0, end=600, **options):
        times = window(hour * 3600 + start, hour * 3600 + end)
        return fetch_traces(url, backend=request.param, **times, out=out, **options)

    return SimpleNamespace(send=send, fetch=fetch)


def stored_spans(backend, url, spans):
    """Count by one search without a limit to speak of. Both servers store in the background."""
    first = min(span.start for span in spans) // MS - 1
    last = max(span.start for span in spans) // MS + 1
    if backend == "zipkin":
        params = {"endTs": last, "lookback": last - first, "limit": 10**6}
        return sum(map(len, requests.get(f"{url}/api/v2/traces", params).json()))
    sizes = {}
    services = {span.service for span in spans}
    for service in services:
        params = {"service": service, "start": first * 1000, "end": last * 1000, "limit": 10**6}
        found = requests.get(f"{url}/api/traces", params).json()["data"]
        sizes |= {trace["traceID"]: len(trace["spans"]) for trace in found}
    return sum(sizes.values())


@pytest.mark.parametrize("step_ms", [0.33, 0], ids=["in one second", "at one instant"])
def test_3000_traces_give_the_graph_of_the_same_spans_in_a_file(store, out, tmp_path, step_ms):
    spans = store.send(traces(3000, first_ms=200_000, step_ms=step_ms))
    result = store.fetch()
    assert (result.complete, result.count) == (True, 3000)
    file = write(tmp_path / "spans.binpb", spans)
    assert csv_lines(tmp_path / "fetched", out) == csv_lines(tmp_path / "file", file)


def test_statuses_events_and_attributes_are_as_they_were_sent(store, out, tmp_path):
    not_failed = span(1, trace=99, kind="client", attributes={"http.status_code": "404"})
    distinct = {(span.trace, span.id): span for span in random_spans(1, plain=True)}
    spans = store.send([*distinct.values(), not_failed])
    store.fetch()
    file = write(tmp_path / "spans.binpb", spans)
    assert csv_lines(tmp_path / "fetched", out) == csv_lines(tmp_path / "file", file)


def test_a_trace_is_taken_whole_if_its_root_starts_in_the_window(store, out):
    starts_ms = [999.999, 1000, 1999.999, 2000]
    spans = store.send(
        [span for n, ms in enumerate(starts_ms, 1) for span in traces(1, ms, first_id=n)]
    )
    store.fetch(1, 2)
    assert span_ids(out) == ids_of(spans[2:6])


def test_a_service_chooses_the_traces_that_reach_it_even_after_the_window(store, out):
    mail = [span(3, 1, "Mail", (n * 100 + 500, n * 100 + 501), n + 1) for n in (0, 9)]
    spans = store.send([*traces(10, step_ms=100), *mail])
    assert store.fetch(0, 1, services=["mail"]).count == 2
    assert span_ids(out) == ids_of([*spans[:2], *spans[-4:]])


def test_max_traces_keeps_the_earliest_and_a_higher_one_goes_on(store, out):
    spans = store.send(traces(2000, step_ms=10))
    result = store.fetch(max_traces=700)
    assert (result.complete, result.count, result.can_resume) == (False, 700, True)
    assert ":13:27 UTC on are missing, because --max-traces allows only 700" in result.missing[0]
    assert span_ids(out) == ids_of(spans[:1400])
    result = store.fetch(max_traces=2000)
    assert result.complete and "Resuming" in result.notices[0]
    assert span_ids(out) == ids_of(spans)


def test_the_wrong_kind_of_server_is_an_error(jaeger, zipkin, out):
    for url, backend in ((jaeger[0], "zipkin"), (jaeger[0], "tempo"), (zipkin, "jaeger")):
        with pytest.raises(CormelError, match=r"404 Not Found|does not answer as"):
            fetch_traces(url, backend=backend, **window(), out=out)
    assert not out.exists()
