"""Neo4j Browser, in a real browser: it draws a finding's trees, and asks no third party."""

import pytest
from browsers import browser_page
from incidents import call, shop, write_incident
from playwright.sync_api import expect
from spans import write

from cormel_import import append, db_status, incident_report

DRAWN = """nodes => nodes
  .filter(own => ["Tsegment", "Span", "Resource"].includes(own.__data__.labels[0]))
  .map(own => [own.textContent.trim(), getComputedStyle(own.querySelector(".b-outline")).fill])"""
RED, BLUE = "rgb(194, 51, 0)", "rgb(185, 220, 242)"
GREY = "rgb(236, 239, 242)"


@pytest.mark.extended
def test_a_findings_cypher_draws_named_calls_with_the_failed_one_red(tmp_path, scratch):
    def tree(n, failed):
        below = (
            call("1-1", "WEB", "ADS", 0.1),
            call("1-2", "WEB", "STORE", 0.1, ReplyErrorCode=int(failed)),
        )
        return call("1", "EXT", "WEB", 1, *below)

    cases = [
        (write_incident(tmp_path / "trees", tree), {("WEB", RED), ("ADS", BLUE), ("STORE", RED)}),
        (
            write(tmp_path / "traces", list(shop())),
            {("web", BLUE), ("ads", BLUE), ("store", RED), ("2", GREY)},
        ),
    ]
    with browser_page() as (page, outside):
        queries = []
        for path, _ in cases:
            append(path, db=scratch)
            incident_report(path, out=tmp_path / "r.html")
            page.goto((tmp_path / "r.html").as_uri())
            queries.append(page.inner_text(".cypher"))
        page.goto(db_status(scratch).browser)
        page.get_by_test_id("username").fill("neo4j")
        page.get_by_test_id("password").fill((scratch / "password").read_text().strip())
        page.get_by_test_id("connect").click()
        page.get_by_text("You are connected").wait_for()
        # Browser also joins the faulty calls' hop to the five other calls that share it.
        for cypher, (_, calls), links in zip(queries, cases, (25, 20), strict=True):
            page.get_by_test_id("activeEditor").click()
            page.keyboard.insert_text(cypher)
            page.keyboard.press("Control+Enter")
            frame = page.get_by_test_id("frame").filter(has_text=cypher.splitlines()[0]).first
            # Five traces have four nodes each, and their faulty calls share one hop or resource.
            expect(frame.locator("g.node")).to_have_count(21, timeout=90_000)
            expect(frame.locator("g.relationship")).to_have_count(links)
            assert set(map(tuple, frame.locator("g.node").evaluate_all(DRAWN))) == calls
    assert outside == []
