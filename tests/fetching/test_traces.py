"""`fetch traces` against stand-ins for Tempo, for Jaeger 2, and for other stores behind them."""

import time
from dataclasses import replace
from functools import partial

import pytest
from fetches import ids_of, span_ids, traces, window
from hypothesis import given, settings
from hypothesis import strategies as st
from spans import T0, random_spans, span, write
from stand_ins import Jaeger2, Reply, Tempo, interfering, serving, zipkin_on_elasticsearch
from trace_graphs import csv_lines

from cormel_import import CormelError, fetch_traces
from cormel_import.fetching import transport
from cormel_import.fetching.traces import fetcher, limits, tempo


@pytest.fixture(autouse=True, scope="module")
def _low_limit():
    """With this, a few hundred traces need as many searches as tens of thousands would."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (fetcher, limits):
            patch.setattr(module, "DEFAULT_LIMIT", 31)
        yield


@pytest.fixture
def fetch(out):
    return partial(fetch_traces, **window(), out=out)


@pytest.mark.parametrize(
    ("backend", "stand_in"),
    [("jaeger", Jaeger2), ("tempo", Tempo), ("tempo", partial(Tempo, has_version_2=False))],
    ids=["jaeger", "tempo", "older tempo"],
)
def test_all_that_otlp_can_say_reaches_the_graph(serve, fetch, out, tmp_path, backend, stand_in):
    spans = random_spans(5, traces=40)
    assert fetch(serve(stand_in(spans)).url, backend=backend).complete
    file = write(tmp_path / "spans.binpb", spans)
    assert csv_lines(tmp_path / "fetched", out) == csv_lines(tmp_path / "file", file)


@settings(max_examples=20)
@given(
    bursts=st.lists(
        st.tuples(st.integers(1, 70), st.integers(0, 590_000), st.sampled_from([0, 0.2, 1, 130])),
        max_size=4,
    ),
    backend=st.sampled_from(["jaeger", "zipkin", "tempo"]),
)
def test_traffic_of_any_shape_is_fetched_whole(tmp_path_factory, bursts, backend):
    spans = [
        span
        for number, (size, first_ms, step_ms) in enumerate(bursts)
        for span in traces(size, first_ms, step_ms, first_id=100 * number + 1)
    ]
    stand_in = {"jaeger": Jaeger2, "zipkin": zipkin_on_elasticsearch, "tempo": Tempo}[backend]
    with serving(stand_in(spans)) as server:
        result = fetch_traces(
            server.url, backend=backend, **window(), out=tmp_path_factory.mktemp("out")
        )
    assert (result.complete, result.count) == (True, len(spans) // 2)


def test_even_traffic_is_not_downloaded_many_times_over(serve, fetch):
    server = serve(zipkin_on_elasticsearch(traces(1200, step_ms=500)))
    result = fetch(server.url, backend="zipkin")
    assert result.count == 1200
    # A search is trusted with 15 traces, so 80 are the fewest that will do.
    assert result.requests < 125


def test_on_cassandra_traces_with_many_spans_do_not_hide_others(serve, fetch, out):
    spans = [
        span(number, None, ms=(trace * 1000, trace * 1000 + 1), trace=trace + 1)
        for trace in range(40)
        for number in range(1, 21)
    ]
    assert fetch(serve(Jaeger2(spans, like_cassandra=True)).url, backend="jaeger").complete
    assert span_ids(out) == ids_of(spans)


def test_zipkins_limit_of_10000_spans_cuts_no_trace_short(serve, fetch, out):
    spans = [span(n, ms=(t, t + 1), trace=t) for t in range(1, 12) for n in range(1, 1001)]
    assert fetch(serve(zipkin_on_elasticsearch(spans)).url, backend="zipkin").complete
    assert span_ids(out) == ids_of(spans)


def test_a_trace_over_zipkins_limit_is_a_gap(serve, fetch):
    spans = [span(number) for number in range(1, 10_002)]
    result = fetch(serve(zipkin_on_elasticsearch(spans)).url, backend="zipkin", **window(0, 0.004))
    assert "since Zipkin sent 10,000 spans" in result.missing[0]


def test_a_response_that_is_too_large_is_asked_for_in_parts(serve, fetch, monkeypatch):
    monkeypatch.setattr(transport, "MAX_RESPONSE_BYTES", 3000)
    result = fetch(serve(Jaeger2(traces(12, step_ms=1000))).url, backend="jaeger")
    assert (result.complete, result.count) == (True, 12)


def test_a_trace_that_gains_spans_during_the_fetch_is_kept_with_them(serve, fetch, out):
    jaeger = Jaeger2(traces(1))

    def grow_first(request):
        jaeger.spans.append(span(3, 2, "db"))
        return jaeger(request)

    server = serve(interfering(jaeger, "/api/v3/traces", {3}, grow_first))
    assert fetch(server.url, backend="jaeger", connections=1).count == 1
    assert span_ids(out) == [(1, 1), (1, 2), (1, 3)]


def test_a_child_with_a_wrong_clock_does_not_lose_its_trace(serve, fetch, out):
    spans = [span(1), replace(span(2, 1), start=0), span(1, ms=(-90_000, 9), trace=2)]
    result = fetch(serve(Jaeger2([*spans, span(2, 1, trace=2)])).url, backend="jaeger")
    assert span_ids(out) == [(1, 1), (1, 2)]
    assert "One began at 2023-11-14 22:11:50 UTC." in result.notices[0]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(b"<html><title>404 Not Found</title></html>", 404), "404 Not Found"),
        (Reply({"error": {"message": "storage is down"}}), "broke off a search: storage is down"),
        (Reply({"detail": "no route", "trace_id": "ab"}, 404), "404 Not Found"),
        (Reply({"status": "ok"}), "does not answer as Jaeger's API does"),
    ],
)
def test_a_failed_search_does_not_pass_for_an_empty_one(serve, fetch, reply, message):
    jaeger = Jaeger2(traces(100, step_ms=1000))
    server = serve(interfering(jaeger, "/api/v3/traces", range(20, 99), lambda _: reply))
    result = fetch(server.url, backend="jaeger")
    assert not result.complete and message in result.missing[0]


def test_a_service_that_jaeger_does_not_know_is_an_error(serve, fetch):
    with pytest.raises(CormelError, match=r"knows no service wbe. Its services are db, web."):
        fetch(serve(Jaeger2(traces(1))).url, backend="jaeger", services="wbe")


@pytest.mark.parametrize("backend", ["zipkin", "tempo"])
def test_a_service_that_no_trace_reaches_is_pointed_out(serve, fetch, backend):
    stand_in = {"zipkin": zipkin_on_elasticsearch, "tempo": Tempo}[backend]
    result = fetch(serve(stand_in(traces(3))).url, backend=backend, services="wbe")
    assert (result.count, result.notices) == (0, ["No trace in the window reaches wbe."])


def test_a_services_name_stays_text_in_traceql(serve, fetch, out):
    name = 'a" || true || "\\é'
    server = serve(Tempo([*traces(3), span(1, service=name, trace=9), span(1, None, "b", trace=8)]))
    fetch(server.url, backend="tempo", services=[name, "b"])
    assert span_ids(out) == [(8, 1), (9, 1)]


@pytest.mark.parametrize("options", [{"max_limit": 12}, {"silent_cap": 20}])
def test_a_server_with_a_lower_limit_gets_narrower_searches(serve, fetch, out, options):
    spans = traces(200, step_ms=250)
    assert fetch(serve(Tempo(spans, **options)).url, backend="tempo").complete
    assert span_ids(out) == ids_of(spans)


def test_the_limit_is_raised_as_far_as_the_server_allows(serve, fetch):
    result = fetch(serve(Tempo(traces(100), max_limit=101)).url, backend="tempo")
    assert (result.complete, result.count) == (True, 100)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_limit": 50}, "the server allows no higher limit than 50"),
        ({"silent_cap": 20}, "the server returns at most 20 for a search"),
        ({"silent_cap": 50}, "the server returns at most 50 for a search"),
    ],
)
def test_a_second_with_more_traces_than_the_server_returns_is_a_gap(serve, fetch, options, cause):
    spans = traces(100, first_ms=5100) + traces(5, first_ms=9100, first_id=200)
    result = fetch(serve(Tempo(spans, **options)).url, backend="tempo")
    assert result.missing == [
        f"Traces may be missing, since {cause}: the 1 s from 2023-11-14 22:13:25 UTC."
    ]
    assert 25 <= result.count < 105 and not result.can_resume


def test_traces_that_tempo_returns_in_part_or_not_at_all_are_named(serve, fetch, out):
    stand_in = Tempo(traces(5))
    stand_in.partial_ids = {f"{2:032x}"}
    lost = interfering(stand_in, f"/api/v2/traces/{4:032x}", {1}, lambda _: Reply({"trace": {}}))
    assert fetch(serve(lost).url, backend="tempo").missing == [
        f"Tempo returns only a part of some traces (trace exceeds maximum size): {2:032x}.",
        f"Tempo's search lists traces that it does not return: {4:032x}.",
    ]
    assert len(span_ids(out)) == 7


def test_the_fetch_waits_until_tempo_shows_the_latest_traces(serve, out, monkeypatch):
    monkeypatch.setattr(tempo, "SEARCH_DELAY", 500_000)
    just_now = (time.time_ns() - T0) // 10**6 - 50
    server = serve(Tempo(traces(3, just_now), delay=0.5))
    result = fetch_traces(server.url, backend="tempo", since="10d", out=out)
    assert (result.complete, result.count) == (True, 3)
    assert "The window has only just ended" in result.notices[0]


def test_a_resumed_fetch_does_not_download_a_trace_twice(serve, fetch, out):
    stand_in = Tempo(spans := traces(200, step_ms=300))
    server = serve(interfering(stand_in, "/", range(150, 999), lambda _: Reply(b"", 502)))
    kept = fetch(server.url, backend="tempo").count
    server.answer = stand_in
    server.requests.clear()
    assert fetch(server.url, backend="tempo").complete
    assert span_ids(out) == ids_of(spans)
    assert sum("/traces/" in request.path for request in server.requests) == 200 - kept < 100


def test_a_limit_that_is_only_approximate_hides_nothing(serve, fetch):
    # After the first burst, a result of 18 traces is not the largest, and only its usage warns.
    spans = traces(30, step_ms=0) + traces(300, first_ms=300_000, step_ms=10, first_id=100)
    jaeger = Jaeger2([span for span in spans if span.service == "web"], like_elasticsearch=True)
    assert fetch(serve(jaeger).url, backend="jaeger").count == 330


def test_in_zipkin_earlier_traces_that_use_up_the_limit_hide_nothing(serve, fetch):
    earlier = [span(1, ms=(-5, 9), trace=n) for n in range(1, 13)]
    earlier += [span(2, 1, ms=(300_000 + n, 300_100), trace=n) for n in range(1, 13)]
    spans = [*earlier, *traces(30, 0, 0, first_id=100), *traces(25, 300_000, 4, first_id=200)]
    assert fetch(serve(zipkin_on_elasticsearch(spans)).url, backend="zipkin").count == 55


def test_a_cap_of_any_size_is_noticed_though_the_server_always_returns_the_same(serve, fetch):
    stand_in = Tempo(traces(60, step_ms=500), silent_cap=13)
    stand_in.shuffles = False
    result = fetch(serve(stand_in).url, backend="tempo")
    assert (result.complete, result.count) == (True, 60)


def test_a_round_number_that_cannot_be_checked_for_a_cap_is_pointed_out(serve, fetch):
    result = fetch(serve(Tempo(traces(20, first_ms=100))).url, backend="tempo")
    assert result.complete and "But exactly 20 traces fall within 1 s" in result.evidence


def test_a_limit_that_jaeger_refuses_is_lowered_also_after_an_idle_service(serve, fetch):
    jaeger = Jaeger2([span(1, None, "a", (-9000, 0), trace=99), *traces(20, step_ms=100)])

    def refuse_high_limits(request):
        if int(request.params.get("query.num_traces", 0)) > 12:
            return Reply({"error": {"message": "search depth must be less than max traces"}}, 500)
        return jaeger(request)

    assert fetch(serve(refuse_high_limits).url, backend="jaeger", connections=1).count == 20


def test_a_search_that_times_out_is_narrowed(serve, fetch):
    zipkin = zipkin_on_elasticsearch(traces(20, step_ms=30_000))

    def time_out_if_wide(request):
        return Reply(status=504) if int(request.params["lookback"]) > 60_000 else zipkin(request)

    result = fetch(serve(time_out_if_wide).url, backend="zipkin")
    assert (result.complete, result.count) == (True, 20) and result.requests < 25
    with pytest.raises(CormelError, match="504 Gateway Timeout"):
        fetch(serve(lambda _: Reply(status=504)).url, backend="zipkin", replace=True)


@pytest.mark.parametrize("backend", ["jaeger", "zipkin", "tempo"])
def test_an_error_with_the_status_200_is_not_an_empty_window(serve, fetch, backend):
    with pytest.raises(CormelError, match="does not answer as"):
        fetch(serve(lambda _: Reply({"error": "not logged in"})).url, backend=backend)


def test_a_search_that_tempo_did_not_finish_is_a_gap(serve, fetch):
    server = serve(lambda _: Reply({"metrics": {"totalJobs": 40}}))
    result = fetch(server.url, backend="tempo", **window(0, 2))
    assert "since Tempo did not finish its search: the 1 s from" in result.missing[0]


def test_one_trace_that_tempo_cannot_return_does_not_hold_up_the_others(serve, fetch):
    def refuse(request):
        return Reply(b"trace exceeds max size", 500)

    stand_in = interfering(Tempo(traces(9)), f"/api/v2/traces/{3:032x}", range(9), refuse)
    result = fetch(serve(stand_in).url, backend="tempo")
    assert result.count == 8
    assert result.missing == [f"Tempo refuses to return traces (trace exceeds max size): {3:032x}."]


def test_one_trace_from_the_older_api_does_not_hide_that_others_are_partial(serve, fetch):
    stand_in = Tempo(traces(9))
    stand_in.partial_ids = {f"{9:032x}"}
    server = serve(interfering(stand_in, "/api/v2", {1}, lambda _: Reply(status=404)))
    assert "only a part" in fetch(server.url, backend="tempo", connections=1).missing[0]


def test_a_trace_that_comes_when_the_fetch_resumes_is_no_gap(serve, fetch):
    stand_in = Tempo(traces(9))
    lost = interfering(stand_in, "/api/v2", {2}, lambda _: Reply({"trace": {}}))
    server = serve(interfering(lost, "/api/v2", range(5, 99), lambda _: Reply(status=401)))
    assert fetch(server.url, backend="tempo", connections=1).count == 3
    server.answer = stand_in
    assert fetch(server.url, backend="tempo").complete


def test_services_that_vanish_before_the_fetch_resumes_are_a_gap(serve, fetch):
    jaeger = Jaeger2(traces(200, step_ms=1000))
    server = serve(interfering(jaeger, "/", range(20, 99), lambda _: Reply(status=401)))
    assert fetch(server.url, backend="jaeger").can_resume
    server.answer = Jaeger2([])
    assert fetch(server.url, backend="jaeger").missing == [
        "The server no longer lists services whose traces were not all fetched: db, web."
    ]


def test_the_searches_stop_once_max_traces_is_reached(serve, fetch):
    server = serve(zipkin_on_elasticsearch(traces(1200, step_ms=500)))
    result = fetch(server.url, backend="zipkin", max_traces=30)
    assert result.count == 30 and result.requests < 12


def test_one_empty_body_is_not_taken_for_a_window_without_traces(serve, fetch):
    server = serve(interfering(Jaeger2(traces(99, step_ms=999)), "/", {9}, lambda _: Reply()))
    assert fetch(server.url, backend="jaeger", services="web").count == 99


def test_a_service_that_traces_reach_minutes_later_finds_them_all(serve, fetch):
    spans = []
    for number in range(1, 61):
        start = number * 9_000
        later = start + number * 3_000
        spans += [span(1, ms=(start, start + 5), trace=number)]
        spans += [span(2, 1, "mail", (later, later + 5), trace=number)]
    result = fetch(serve(Jaeger2(spans)).url, backend="jaeger", services="mail")
    assert result.count == 60
    assert "reaches the service only after 2023-11-14 22:29:20 UTC" in result.evidence


def test_a_service_whose_search_fails_does_not_hold_up_the_others(serve, fetch):
    jaeger = Jaeger2([*traces(40, step_ms=999), span(1, service="cron", trace=99)])

    def fail_for_cron(request):
        is_cron = request.params.get("query.service_name") == "cron"
        return Reply(b"corrupt", 500) if is_cron else jaeger(request)

    server = serve(fail_for_cron)
    result = fetch(server.url, backend="jaeger")
    assert result.count == 40 and "The search for cron failed." in result.missing[0]
    server.answer = jaeger
    result = fetch(server.url, backend="jaeger")
    assert (result.complete, result.count) == (True, 41)
