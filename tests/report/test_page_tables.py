"""The page's tables, map and waterfall agree with its findings. This needs no browser."""

from dataclasses import replace

import lxml.html
import pytest
from incidents import call, write_incident
from spans import span, write

from cormel_import import draw, incident_report


@pytest.fixture
def report(tmp_path):
    """Return the result of a report on some spans or a folder, and its parsed page."""

    def run(source, **options):
        path = write(tmp_path / "in", source) if isinstance(source, list) else source
        result = incident_report(path, out=tmp_path / "r.html", **options)
        return result, lxml.html.parse(tmp_path / "r.html").getroot()

    return run


def texts(page, xpath):
    return [" ".join(element.text_content().split()) for element in page.xpath(xpath)]


def marked_rows(page):
    return texts(page, "//tbody[not(@class)]/tr[@class='marked']/td[1]")


def store_rows(result):
    tables = (result.latency["services"], result.latency["calls"])
    return [row for rows in tables for row in rows if row["service"] == "store"]


def request(n, client_ms=20, store_ms=18, client_error=None):
    """The nth second's request, in which web calls the store."""
    at = 1000 * n
    return [
        span(1, None, "web", (at, at + client_ms + 2), n + 1, "GET /", "server"),
        span(2, 1, "web", (at + 1, at + 1 + client_ms), n + 1, "GET", "client", error=client_error),
        span(3, 2, "store", (at + 2, at + 2 + store_ms), n + 1, "read", "server"),
    ]


def traffic(faulty_request):
    """A hundred requests, of which the last forty are faulty."""
    return [step for n in range(100) for step in (faulty_request if n >= 60 else request)(n)]


def test_a_timeout_is_an_error_in_the_rows_of_the_service_that_went_on(report):
    result, page = report(traffic(lambda n: request(n, 500, 900, "timed out")), failed="errors")
    assert [row["failed"]["error_share"] for row in store_rows(result)] == [1, 1]
    assert "web → store read finding 1 40 calls in 40 failed; 60 calls in 60 healthy" in (
        marked_rows(page)
    )
    assert not page.find_class("inside")


def test_a_slow_hop_shows_in_the_rows_of_its_service_and_its_call(report):
    result, page = report(traffic(lambda n: request(n, client_ms=500)), failed="slow:100ms")
    times = [(row["failed"]["p50"], row["healthy"]["p50"]) for row in store_rows(result)]
    assert times == [(0.5, 0.02), (0.5, 0.02)]
    assert "the hops to store finding 1" in marked_rows(page)


def test_the_map_marks_an_error_inside_a_service(report):
    def broken(n):
        at = 1000 * n
        return [*request(n), span(4, 3, "store", (at + 3, at + 4), n + 1, "parse", error="bad")]

    _, page = report(traffic(broken), failed="errors")
    assert texts(page, "//*[@class='stop marked']") == ["store 40 of 100 · finding 1 error inside"]
    assert len(page.xpath("//path[@class='marked']")) == 1
    assert "inside store finding 1" in marked_rows(page)


def test_a_repeated_call_is_counted_in_one_row_and_its_repeats_are_folded(report):
    def with_queries(n):
        count = 40 if n >= 60 else 1
        at = 1000 * n + 2
        queries = [
            span(10 + k, 3, "store", (at + 5 * k, at + 5 * k + 5), n + 1, "SELECT")
            for k in range(count)
        ]
        return [*request(n, 5 * count + 4, 5 * count + 2), *queries]

    _, page = report([step for n in range(100) for step in with_queries(n)])
    assert texts(page, "//section[1]//*[@class='value']") == [
        "made 40 times, in 200 ms together",
        "made once, in 5 ms",
    ]
    assert texts(page, "//section[1]//summary") == ["37 more calls that repeat this"]
    assert "store SELECT finding 1 1,600 calls in 40 affected; 60 calls in 60 other" in (
        marked_rows(page)
    )
    assert texts(page, "//h1") == ["What changed"]


def test_a_caught_exception_is_quoted_on_the_page_and_in_a_drawing(report, tmp_path):
    def catching(n):
        root, client, store = request(n)
        exception = {"exception.type": "KeyError", "exception.message": "ada@example.com"}
        return [root, client, replace(store, events=((store.start, "exception", exception),))]

    _, page = report(traffic(catching))
    assert texts(page, "//section[1]//*[@class='value']") == [
        "span event: KeyError: [e-mail 1]",
        'no span event like "KeyError: [e-mail 1]"',
    ]
    picture = tmp_path / "a.svg"
    draw(tmp_path / "in", report=tmp_path / "r.html", finding=1, layout="waterfall", out=picture)
    assert "span event: KeyError" in picture.read_text()
    assert "ada@example.com" not in picture.read_text()


def test_a_findings_rows_are_not_folded_and_the_title_names_the_events(report, tmp_path):
    def tree(n, failed):
        # The other services are all slower than the faulty one, so their rows rank higher.
        others = [call(f"1-{k}", "WEB", f"S{k}", 0.5 + failed / 1000) for k in range(1, 21)]
        faulty = call("1-99", "WEB", "PAY", 0.01, QueryType="refund" if failed else "pay")
        return call("1", "EXT", "WEB", 11, *others, faulty)

    folder = write_incident(tmp_path / "in", tree)
    _, page = report(folder)
    assert page.xpath("//tbody[@class='folded']")
    assert any(row.startswith("WEB → PAY") for row in marked_rows(page))
    assert not page.xpath("//*[@class='folded']//*[contains(@class, 'marked')]")
    assert texts(page, "//head/title") == ["in with e.avro: what the failed trees have in common"]
