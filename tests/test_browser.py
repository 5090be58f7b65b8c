"""Neo4j Browser, in a real browser: it logs in, answers, and asks no third party for anything."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from cormel_import import db_status

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_browser_answers_a_query_without_reaching_outside(loaded):
    outside = []

    def gate(route):
        if urlsplit(route.request.url).hostname == "127.0.0.1":
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.set_default_timeout(90_000)
        page.route("**/*", gate)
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
