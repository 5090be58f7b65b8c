"""`fetch events` against a stand-in for Elasticsearch, with each thing that can go wrong."""

from functools import partial
from itertools import accumulate

import pytest
from fetches import event_ids, events, window
from stand_ins import Elasticsearch, Reply, interfering

from cormel_import import CormelError, fetch_events, summarise_events
from cormel_import.fetching import runs
from cormel_import.fetching.events import cursors

COUNT = 1000
ALL = list(range(COUNT))


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(cursors, "FIRST_PAGE_HITS", 100)
    monkeypatch.setattr(cursors, "MAX_PAGE_HITS", 100)


@pytest.fixture(params=[True, False], ids=["point in time", "scroll"])
def elasticsearch(request):
    return Elasticsearch(events(COUNT), point_in_time=request.param)


@pytest.fixture
def fetch(out):
    return partial(fetch_events, index="fum", **window(), out=out)


def with_changed_pages(elasticsearch, numbers, change):
    def answer(request):
        reply = elasticsearch(request)
        if request.method == "POST":
            change(reply.body)
        return reply

    return interfering(elasticsearch, "/_search", numbers, answer)


def test_each_event_comes_once_and_the_cursor_is_closed(serve, elasticsearch, fetch, out):
    assert fetch(serve(elasticsearch).url).complete
    assert event_ids(out) == ALL
    assert elasticsearch.open_cursors == {}


def test_events_in_several_files_count_as_one_extract(serve, fetch, out, monkeypatch):
    monkeypatch.setattr(runs, "PART_BYTES", 40_000)
    assert len(fetch(serve(Elasticsearch(events(COUNT))).url).files) > 2
    summary = summarise_events(out)
    assert (summary.events, summary.notices) == (COUNT, [])


def test_a_page_that_is_lost_on_the_way_is_fetched_again(serve, elasticsearch, fetch, out):
    def cut_short(request):
        return Reply(elasticsearch(request).body, cut_after=500)

    server = serve(interfering(elasticsearch, "/_search", {3, 9}, cut_short))
    assert fetch(server.url).complete
    assert event_ids(out) == ALL


def test_a_page_that_timed_out_once_is_fetched_again(serve, elasticsearch, fetch, out):
    def time_out(page):
        page["timed_out"] = True
        del page["hits"]["hits"][:50]

    assert fetch(serve(with_changed_pages(elasticsearch, {4}, time_out)).url).complete
    assert event_ids(out) == ALL


def test_a_shard_that_keeps_failing_makes_the_fetch_incomplete(serve, elasticsearch, fetch):
    def fail_shard(page):
        page["_shards"] |= {"successful": 2, "failed": 1}

    result = fetch(serve(with_changed_pages(elasticsearch, range(999), fail_shard)).url)
    assert result.missing == ["An unknown number of events is missing: 1 of 3 shards failed."]


def test_hits_that_vanish_without_a_sign_are_noticed(serve, elasticsearch, fetch):
    server = serve(with_changed_pages(elasticsearch, {2}, lambda page: page["hits"]["hits"].pop(0)))
    assert fetch(server.url).missing == [
        "The counts of events differ: the server sent 999, and counts 1,000."
    ]


def failing_from(elasticsearch, number):
    return interfering(elasticsearch, "/", range(number, 999), lambda _: Reply(b"", 503))


def test_a_fetch_that_lost_its_server_keeps_what_it_has_and_resumes(
    serve, elasticsearch, fetch, out
):
    server = serve(failing_from(elasticsearch, 10))
    result = fetch(server.url)
    assert result.can_resume and len(event_ids(out)) == result.count > 500
    assert "events from 2023-11-14 22:13:2" in result.missing[0] and "503" in result.missing[0]
    server.answer = elasticsearch
    server.requests.clear()
    assert fetch(server.url).complete
    assert event_ids(out) == ALL
    assert 0 < sum(request.path.startswith("/_search") for request in server.requests) < 8
    assert not list(out.rglob("*.sqlite"))


def test_a_resumed_fetch_starts_anew_if_earlier_events_have_arrived(serve, fetch, out):
    elasticsearch = Elasticsearch(events(COUNT))
    server = serve(failing_from(elasticsearch, 9))
    assert not fetch(server.url).complete
    elasticsearch.documents.append(events(1)[0])
    server.answer = elasticsearch
    assert "starts anew" in fetch(server.url).notices[1]
    assert event_ids(out) == [*ALL, COUNT]


@pytest.mark.parametrize(
    ("query", "message"),
    [("a:1 and b:2", "Write AND for the operator"), ('{"term": ', "starts like JSON")],
)
def test_a_query_that_would_be_misread_is_refused(serve, fetch, query, message):
    server = serve(Elasticsearch([]))
    with pytest.raises(CormelError, match=message):
        fetch(server.url, query=query)
    assert server.requests == []
    assert fetch(server.url, query='text:"this and that" AND brand:x').complete


def test_cursors_that_keep_getting_lost_are_given_up(serve, fetch):
    elasticsearch = Elasticsearch(events(COUNT), point_in_time=False)
    # Each cursor gets further than the one before, or less far, and new events void its progress.
    lost_pages = list(accumulate([3, 5] * 50))

    def lose_cursor(request):
        elasticsearch.documents.append(events(1)[0])
        return Reply(status=404)

    server = serve(interfering(elasticsearch, "/_search/scroll", lost_pages, lose_cursor))
    assert not fetch(server.url).complete
    assert sum(request.path == "/fum/_search" for request in server.requests) < 10


def test_a_server_that_ignores_search_after_does_not_fill_the_disk(serve, fetch):
    elasticsearch = Elasticsearch(events(COUNT))

    def start_over(request):
        request.json.pop("search_after", None)
        return elasticsearch(request)

    result = fetch(serve(interfering(elasticsearch, "/_search", range(50), start_over)).url)
    assert result.count == 100 and "it sent the same page twice" in result.missing[0]


def test_a_failed_shard_is_forgotten_once_its_events_have_been_fetched(serve, fetch, out):
    elasticsearch = Elasticsearch(events(COUNT), point_in_time=False)

    def without_a_shard(request):
        reply = elasticsearch(request)
        if request.method == "POST" and reply.status == 200 and "hits" in reply.body:
            reply.body["_shards"] |= {"successful": 2, "failed": 1}
            del reply.body["hits"]["hits"][::3]
        return reply

    outage = interfering(
        without_a_shard, "/_search/scroll", range(6, 99), lambda _: Reply(status=401)
    )
    server = serve(outage)
    assert "1 of 3 shards failed" in fetch(server.url).missing[0]
    server.answer = elasticsearch
    assert fetch(server.url).complete
    assert event_ids(out) == ALL
