"""A real browser, in which a page's requests to anywhere but loopback are noted and stopped."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def browser_page(width=1280):
    """Yields the page, and the list of what it asked for outside."""
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    outside = []

    def gate(route):
        if urlsplit(route.request.url).hostname in ("127.0.0.1", None):
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.set_default_timeout(90_000)
        page.route("**/*", gate)
        yield page, outside
