"""Neo4j Browser, in a real browser: it logs in, answers, and asks no third party for anything."""

from browsers import browser_page
from playwright.sync_api import expect

from cormel_import import db_status


def test_browser_answers_a_query_without_reaching_outside(loaded):
    with browser_page() as (page, outside):
        page.goto(db_status(loaded).browser)
        page.get_by_test_id("username").fill("neo4j")
        page.get_by_test_id("password").fill((loaded / "password").read_text().strip())
        page.get_by_test_id("connect").click()
        page.get_by_text("You are connected").wait_for()
        page.get_by_test_id("activeEditor").click()
        page.keyboard.insert_text(
            "MATCH (u:Usegment) RETURN 'trees: ' + toString(count(u)) AS answer"
        )
        page.keyboard.press("Control+Enter")
        expect(page.get_by_text('"trees: 1200"')).to_be_visible(timeout=90_000)
    assert outside == []
