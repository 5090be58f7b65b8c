"""The folder of a fetch: interruptions, later fetches into it, and what its readers are told."""

import json
import re
import shutil
import signal
import subprocess
import threading
from datetime import UTC, datetime
from functools import partial

import pytest
from fetches import at, event_ids, events, ids_of, span_ids, traces, window, window_flags
from servers import COMMAND
from stand_ins import Elasticsearch, Reply, interfering, zipkin_on_elasticsearch

import cormel_import
from cormel_import import CormelError, fetch_events, fetch_traces
from cormel_import.fetching import runs


@pytest.fixture
def zipkin_server(serve):
    return serve(zipkin_on_elasticsearch(traces(100, step_ms=1000)))


@pytest.fixture
def fetch(zipkin_server, out):
    return partial(fetch_traces, zipkin_server.url, backend="zipkin", **window(), out=out)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fetch_says_so_and_resumes_its_first_window(cli, serve, out, stop):
    spans = traces(2000, step_ms=100)
    zipkin = zipkin_on_elasticsearch(spans)
    has_stored_some = threading.Event()
    released = threading.Event()

    def hang_in_mid_traffic(request):
        start_ms = int(request.params["endTs"]) - int(request.params["lookback"])
        if start_ms * 10**6 > spans[1000].start and not released.is_set():
            has_stored_some.set()
            released.wait()
        return zipkin(request)

    server = serve(hang_in_mid_traffic)
    since = f"{(datetime.now(UTC) - at(0)).days + 2}d"
    words = ["fetch", "traces", server.url, "--backend", "zipkin", "--since", since, "--out", out]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        assert has_stored_some.wait(120)
        process.send_signal(stop)
        said = process.stderr.read()
    released.set()
    assert ("Interrupted. To resume, run the same command" in said) == (stop == signal.SIGINT)
    assert "is incomplete. It has not finished" in cli("report", out, status=1).stderr
    first_window = json.loads((out / "_fetch_traces.json").read_text())["until"]
    with pytest.raises(CormelError, match="holds an unfinished fetch of traces with other options"):
        fetch_traces(server.url, backend="zipkin", **window(), out=out)

    result = json.loads(cli(*words, "--json").stdout)
    assert result["until"] == first_window and re.match("Resuming .* has [1-9]", *result["notices"])
    assert span_ids(out) == ids_of(spans)


def test_the_same_fetch_again_picks_up_what_has_arrived_since(zipkin_server, fetch):
    fetch()
    zipkin_server.answer = zipkin_on_elasticsearch(traces(101))
    assert fetch().count == 101


def test_an_earlier_fetch_is_lost_only_with_replace(zipkin_server, fetch, out):
    fetch()
    with pytest.raises(CormelError, match="already holds 100 traces of another fetch"):
        fetch(**window(0, 5))
    zipkin_server.answer = zipkin_on_elasticsearch(traces(3))
    with pytest.raises(CormelError, match="holds 100 traces, and this fetch got 3"):
        fetch()
    zipkin_server.answer = lambda request: Reply(status=400)
    with pytest.raises(CormelError, match="400"):
        fetch(replace=True)
    assert len(span_ids(out)) == 200
    zipkin_server.answer = zipkin_on_elasticsearch(traces(3))
    assert fetch(replace=True).complete and len(span_ids(out)) == 6


def test_a_file_of_the_users_is_never_replaced(zipkin_server, fetch, out):
    out.mkdir()
    (out / "traces.00002.jsonl").write_text("mine")
    with pytest.raises(CormelError, match=r"traces.00002.jsonl is in the way"):
        fetch(replace=True)
    assert zipkin_server.requests == []


def test_an_empty_fetch_explains_why_there_is_nothing_to_read(cli, fetch, out):
    assert fetch(**window(500, 600)).complete
    assert (
        "has no traces or trees. The fetch of traces in incident/ found none from 2023"
        in cli("report", out, status=1).stderr
    )
    assert fetch().count == 100


def test_events_and_traces_share_a_folder(serve, fetch, out):
    fetch()
    fetch_events(serve(Elasticsearch(events(9))).url, index="fum", **window(), out=out)
    assert cormel_import.inspect(out).traces == 100
    assert event_ids(out) == list(range(9))


def test_a_report_on_an_incomplete_fetch_starts_by_saying_so(cli, zipkin_server, out, tmp_path):
    words = ["fetch", "traces", zipkin_server.url, "--backend", "zipkin", *window_flags()]
    done = cli(*words, "--out", out, "--max-traces", 60, status=7)
    missing = "Traces from 2023-11-14 22:14:20 UTC on are missing"
    assert done.stdout.splitlines()[1:3] == [
        "The fetch is incomplete.",
        f"  {missing}, because --max-traces allows only 60.",
    ]
    warning = f"The fetch of traces in incident/ is incomplete. {missing}"
    for path in (out, out / "traces.00001.jsonl"):
        assert cli("report", path).stdout.startswith(f"Warning: {warning}")
    after_heading = (tmp_path / "report.html").read_text().partition("</h1>\n")[2]
    assert after_heading.startswith(f'<p class="warning"><b>{warning}')
    assert after_heading.count(warning) == 1
    assert warning in cli("build-csv", out).stderr

    cli(*words, "--out", out)
    assert "fetch" not in cli("report", out).stdout


def test_a_report_on_trees_warns_only_if_it_uses_the_incomplete_events(serve, incident, out):
    extract = json.loads((incident / "fum.json").read_text())["hits"]["hits"]
    documents = [hit["_source"] | {"@timestamp": events(1)[0]["@timestamp"]} for hit in extract]
    elasticsearch = Elasticsearch(documents * 30)
    server = serve(interfering(elasticsearch, "/_search", {2}, lambda _: Reply(status=403)))
    assert not fetch_events(server.url, index="fum", **window(), out=out).complete
    trees = sorted(incident.glob("par_*"))
    report = partial(cormel_import.incident_report, out=out.parent / "report.html")
    assert "events in incident/ is incomplete" in report(trees, events=out).warnings[0]
    assert report([*trees, out], failed="errors").incomplete_fetches == []
    assert "is incomplete" in cormel_import.summarise_events(out).notices[0]


def test_a_fetch_that_has_lost_a_file_is_incomplete(cli, fetch, out, monkeypatch):
    monkeypatch.setattr(runs, "PART_BYTES", 15_000)
    assert len(fetch().files) == 3
    (out / "traces.00002.jsonl").unlink()
    first = out / "traces.00001.jsonl"
    first.write_text(first.read_text().partition("\n")[2])
    assert "Files are gone or cut short: 2 of 3" in cli("inspect", out).stderr


def test_a_damaged_manifest_or_spool_is_named(fetch, out):
    fetch(max_traces=5)
    (out / ".cormel-import" / "fetch-traces.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(CormelError, match=r"fetch-traces.sqlite is damaged .* Delete it"):
        fetch()
    (out / "_fetch_traces.json").write_text('{"count": "many"}')
    with pytest.raises(CormelError, match=r"_fetch_traces.json is damaged"):
        cormel_import.inspect(out)


def test_a_fetch_that_asks_for_more_replaces_the_earlier_one(fetch):
    fetch(**window(10, 20))
    assert fetch().count == 100


def test_a_fetch_for_another_tenant_is_another_fetch(fetch, out):
    fetch(headers="X-Org: north")
    with pytest.raises(CormelError, match=r"another fetch: .* headers X-Org"):
        fetch(headers="X-Org: south")
    assert "north" not in (out / "_fetch_traces.json").read_text()


def test_an_incomplete_fetch_does_not_replace_a_complete_one(fetch):
    fetch(**window(50, 60))
    with pytest.raises(CormelError, match=r"is unchanged, .* got 20 and is incomplete"):
        fetch(max_traces=20)


def test_replace_waits_until_the_fetch_has_ended_and_then_holds_no_longer(serve, out):
    server = serve(Elasticsearch(events(3000)))
    fetch = partial(fetch_events, server.url, index="fum", **window(), out=out)

    def failing_after_a_page(count):
        return interfering(
            Elasticsearch(events(count)), "/_search", {2}, lambda _: Reply(status=401)
        )

    fetch()
    server.answer = failing_after_a_page(2000)
    with pytest.raises(CormelError, match=r"is unchanged.* To resume, .* without --replace"):
        fetch(replace=True)
    assert len(event_ids(out)) == 3000
    server.answer = Elasticsearch(events(2000))
    assert fetch().count == 2000

    shutil.rmtree(out)
    server.answer = failing_after_a_page(2000)
    assert fetch(replace=True).count == 1000
    server.answer = Elasticsearch([])
    with pytest.raises(CormelError, match="holds 1,000 events, and this fetch got 0"):
        fetch()


def test_an_incomplete_fetch_in_a_dated_subfolder_is_noticed(cli, fetch, out):
    fetch(out=out / "day=1" / "2023-11-14", max_traces=5)
    assert "in 2023-11-14/ is incomplete" in cli("inspect", out).stderr
