"""`fetch events` against a real OpenSearch, in part through a proxy that makes trouble."""

import json

import backends
import pytest
import requests
from fetches import T0_MS, event_ids, events, window, window_flags
from stand_ins import Reply, interfering, proxy_to

import cormel_import
from cormel_import import CormelError, fetch_events


@pytest.fixture(scope="module")
def opensearch():
    with backends.opensearch() as url:
        yield url


@pytest.fixture(scope="module")
def index(opensearch):
    """50,000 events on three shards, with only seven distinct times."""
    return backends.new_index(opensearch, events(50_000))


def open_cursors(url):
    (node,) = requests.get(f"{url}/_nodes/stats/indices/search").json()["nodes"].values()
    return node["indices"]["search"]["open_contexts"]


def test_each_of_50000_events_comes_once_and_the_snapshot_is_freed(cli, opensearch, index, out):
    done = cli("fetch", "events", opensearch, "--index", index, *window_flags(), "--out", out)
    assert "complete. The server counts 50,000 in the window" in done.stdout
    assert event_ids(out) == list(range(50_000))
    assert open_cursors(opensearch) == 0


def test_a_login_without_the_right_to_a_point_in_time_scrolls(serve, opensearch, index, out):
    def forbid(request):
        return Reply({"error": {"reason": "no permissions"}}, 403)

    proxy = serve(interfering(proxy_to(opensearch), f"/{index}/_search/point", {1}, forbid))
    assert fetch_events(proxy.url, index=index, **window(0, 2), out=out).complete
    assert any(request.path == "/_search/scroll" for request in proxy.requests)
    assert event_ids(out) == [n for n in range(50_000) if n * 11 % 7 < 2]
    assert open_cursors(opensearch) == 0


def test_an_expired_point_in_time_is_replaced_and_nothing_comes_twice(
    serve, opensearch, index, out
):
    def expire_first(request):
        requests.delete(f"{opensearch}/_search/point_in_time/_all").raise_for_status()
        return proxy_to(opensearch)(request)

    proxy = serve(interfering(proxy_to(opensearch), "/_search", {4}, expire_first))
    assert fetch_events(proxy.url, index=index, **window(), out=out).complete
    assert event_ids(out) == list(range(50_000))


def test_events_that_arrive_during_the_fetch_do_not_disturb_it(serve, opensearch, out):
    index = backends.new_index(opensearch, events(3000))

    def add_first(request):
        backends.add_documents(opensearch, index, enumerate(events(500), 3000))
        return proxy_to(opensearch)(request)

    proxy = serve(interfering(proxy_to(opensearch), "/_search", {2}, add_first))
    assert fetch_events(proxy.url, index=index, **window(), out=out).complete
    assert event_ids(out) == list(range(3000))


@pytest.mark.parametrize(
    "query",
    ["TransactionStatus:KO AND NOT Prefix:x", '{"query": {"match": {"TransactionStatus": "KO"}}}'],
)
def test_a_query_and_the_window_narrow_the_events(opensearch, index, out, query):
    fetch_events(opensearch, index=index, query=query, **window(1, 3), out=out)
    assert event_ids(out) == [n for n in range(0, 50_000, 10) if n * 11 % 7 in (1, 2)]


def test_indices_may_differ_in_their_time_field_and_their_page_size(opensearch, out):
    documents = [{"at": T0_MS + n % 3, "Prefix": "A:b:1"} for n in range(700)]
    names = [
        backends.new_index(opensearch, documents, "date_nanos", "at", max_result_window=300),
        backends.new_index(opensearch, documents, "date", "at"),
        backends.new_index(opensearch, events(5)),
    ]
    result = fetch_events(opensearch, index=",".join(names), time_field="at", **window(), out=out)
    assert (result.complete, result.count) == (True, 1400)
    assert event_ids(out) == sorted([*range(700)] * 2)
    assert f"none of their documents is in the window: {names[2]}." in result.notices[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"index": "none-*"}, r"has no index that matches none-\*"),
        ({"index": "none"}, r"no such index \[none\]"),
        ({"time_field": "time"}, "time does not exist .* --time-field: @timestamp"),
        ({"time_field": "Prefix"}, "has the type text, and not a date"),
        ({"query": "Prefix:(("}, "400 Bad Request: Failed to parse query"),
    ],
)
def test_a_search_that_can_find_nothing_is_an_error(opensearch, index, out, options, message):
    with pytest.raises(CormelError, match=message):
        fetch_events(opensearch, **{"index": index} | options, **window(), out=out)
    assert not out.exists()
    assert open_cursors(opensearch) == 0


def test_with_a_lost_shard_the_rest_is_fetched_and_called_incomplete(cli, opensearch, out):
    whole = backends.new_index(opensearch, events(100))
    # No node may hold this one's shards.
    settings = {"number_of_shards": 2, "routing.allocation.require._name": "none"}
    mappings = {"properties": {"@timestamp": {"type": "date"}}}
    requests.put(
        f"{opensearch}/lost?wait_for_active_shards=0",
        json={"settings": settings, "mappings": mappings},
    ).raise_for_status()
    flags = ["--index", f"{whole},lost", *window_flags(), "--out", out, "--json"]
    result = json.loads(cli("fetch", "events", opensearch, *flags, status=7).stdout)
    assert (result["complete"], result["count"]) == (False, 100)
    assert "2 of 5 shards" in result["missing"][0]


def test_fetched_events_label_trees_as_their_extract_does(opensearch, out, tmp_path):
    cormel_import.generate(out, files=1, trees=300)
    extract = (out / "fum.json").rename(tmp_path / "fum.json")
    hits = json.loads(extract.read_text())["hits"]["hits"]
    index = backends.new_index(opensearch, [h["_source"] | {"@timestamp": T0_MS} for h in hits])
    for summary in out.glob("fum*"):
        summary.unlink()
    expected = cormel_import.build_csv(out, events=extract, out=tmp_path / "expected")
    fetch_events(opensearch, index=index, **window(), out=out)
    built = cormel_import.build_csv(out, out=tmp_path / "built")
    assert built.events["labelled"] > 0
    assert (built.events, built.nodes, built.notices) == (expected.events, expected.nodes, [])


def test_a_closed_index_behind_a_wildcard_is_named(opensearch, out):
    names = [backends.new_index(opensearch, events(10)) for _ in range(2)]
    requests.post(f"{opensearch}/{names[1]}/_close").raise_for_status()
    result = fetch_events(opensearch, index=f"{names[0]}, {names[1]}*", **window(), out=out)
    assert result.count == 10
    assert result.evidence.endswith(f"closed, and could not be searched: {names[1]}.")


def test_an_index_that_keeps_no_documents_makes_the_fetch_incomplete(opensearch, out):
    mappings = {"_source": {"enabled": False}, "properties": {"@timestamp": {"type": "date"}}}
    requests.put(f"{opensearch}/bare", json={"mappings": mappings}).raise_for_status()
    backends.add_documents(opensearch, "bare", enumerate(events(10)))
    assert fetch_events(opensearch, index="bare", **window(), out=out).missing == [
        "Events are empty, since their index keeps no _source: bare."
    ]
