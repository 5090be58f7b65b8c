"""The page, in a real browser: it is offline, shows the faulty call, and fits a phone and A4."""

import io
import json

import numpy as np
import pypdfium2
import pytest
from browsers import browser_page
from incidents import MARKUP, awkward_tree, call, shop, write_incident
from spans import write

from cormel_import import incident_report

pytestmark = [pytest.mark.server, pytest.mark.extended]

# Each text that is outside the page, outside its cell, or too small to read.
FAULTS = """() => {
  document.querySelectorAll("details").forEach(own => own.open = true);
  const faults = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode, range = document.createRange();
    range.selectNode(text);
    const box = range.getBoundingClientRect();
    const cell = text.parentElement.closest("td, th, .stop, .side");
    const limit = (cell || document.body).getBoundingClientRect();
    const size = parseFloat(getComputedStyle(text.parentElement).fontSize);
    const isOut = box.left < limit.left - 1 || box.right > limit.right + 1;
    if (text.data.trim() && box.width && (isOut || size < 11)) faults.push(text.data);
  }
  return faults;
}"""
LONG = "ts-verification-code-service-with-a-name-that-goes-on"


def slow_store(n, failed):
    store = 0.05 + n % 10 / 1000 + 2 * (failed and n < 12)
    ads = [call(f"1-{k}", "WEB", "ADS", 0.001, QueryType="/api/" + "x" * 90) for k in range(1, 61)]
    return call("1", "EXT", "WEB", store + 0.2, *ads, call("1-99", "WEB", LONG, store))


def test_markup_stays_text_and_bookings_stay_out(tmp_path, cli):
    write_incident(tmp_path, awkward_tree)
    printed = cli("report", ".", "--out", "r.html", "--json").stdout
    assert json.loads(printed)["findings"][0]["service"] == MARKUP
    assert "ZQ7XKW" not in (printed + (tmp_path / "r.html").read_text()).upper()
    with browser_page() as (page, outside):
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())
        assert MARKUP in page.locator(".verdict").inner_text()
        assert page.locator("img, script").count() == 0
        assert not page.locator(".centrality table").is_visible()
    assert complaints == outside == []


def test_the_faulty_call_is_marked_on_both_sides_on_the_map_and_in_time(tmp_path):
    incident_report(write(tmp_path / "shop", list(shop())), out=tmp_path / "r.html")
    with browser_page(320) as (page, _):
        page.goto((tmp_path / "r.html").as_uri())
        assert "shop: 200 traces, from 2023-11-14 22:13:20 to 22:16:39 UTC" in page.inner_text(
            "header"
        )
        assert page.locator(".call .name b").all_inner_texts() == ["web", "ads", "store"]
        assert page.locator(".call.marked .value").all_inner_texts() == [
            f"locked {MARKUP}",
            "no error",
        ]
        assert page.locator(".call.marked .time").all_inner_texts() == ["20 ms", "20 ms"]
        assert page.locator(".stop.marked").inner_text().startswith("store")
        assert page.locator(".map path.marked").count() == 1
        assert page.inner_text(".finding .rule") == "began 22:15:02"
        assert page.locator(".finding .axis span").all_inner_texts() == ["22:14", "22:15", "22:16"]
        assert page.evaluate(FAULTS) == []


def test_nothing_is_cut_off_on_a_phone_or_on_paper(tmp_path):
    (finding,) = incident_report(
        write_incident(tmp_path, slow_store), out=tmp_path / "r.html"
    ).findings
    with browser_page(320) as (page, _):
        page.goto((tmp_path / "r.html").as_uri())
        assert page.locator(".call.marked .value").first.inner_text().startswith("2.05 s")
        assert page.locator("section .panel").count() == 2
        paper = pypdfium2.PdfDocument(io.BytesIO(page.pdf(prefer_css_page_size=True)))
        assert page.evaluate(FAULTS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1000})
        assert page.evaluate(FAULTS) == []
    assert [round(side) for side in paper[0].get_size()] == [595, 842]
    printed = "".join("".join(sheet.get_textpage().get_text_range().split()) for sheet in paper)
    assert "".join(finding.cypher.split()) in printed
    # The folded rows of the waterfall, and the folded table of centrality.
    assert printed.count("/api/") > 60
    assert "HowcentraleachserviceisInthegraph" in printed
    pixels = np.concatenate(
        [sheet.render(rev_byteorder=True).to_numpy()[..., :3] for sheet in paper]
    )
    # Of the map's key alone: no service has this share of failed trees.
    assert (np.abs(pixels.astype(int) - (0xE0, 0x52, 0x06)).max(axis=2) <= 2).any()
