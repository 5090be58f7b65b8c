"""The report finds planted causes and nothing else; its page is safe and its Cypher is right."""

import csv
import json
import random
from collections import Counter, defaultdict

import pytest
from browsers import browser_page
from trees import event, h, read_avro, t, u, write_summary, write_trees

from cormel_import import CormelError, append, generate, incident_report, query
from cormel_import.cormel.in_memory import whole_graph
from cormel_import.cormel.model import segment_labels
from cormel_import.inputs import gather
from cormel_import.report.calls import traces_of
from cormel_import.report.cypher import trees_where
from cormel_import.report.features import features_of

MARKUP = "<img src=x onerror=alert(1)>\"'\\u0041`"


def write_incident(folder, tree_of, failed=20, healthy=80):
    """`tree_of` takes a number and whether that tree failed, and gives its root T."""
    outcomes = [n < failed for n in range(failed + healthy)]
    trees = [
        u(f"s{n}", 1, tree_of(n, ko), PnrId="ZQ7XKW" if ko else f"PNR{n}")
        for n, ko in enumerate(outcomes)
    ]
    write_trees(folder / "t.avro", trees)
    errors = [f"{MARKUP} booking zq7xkw is locked"]
    events = [
        event(f"s{n}", "1", "KO" if ko else "OK", errors * ko) for n, ko in enumerate(outcomes)
    ]
    write_summary(folder / "e.avro", events)
    return folder


def call(number, caller, service, seconds, *below, **fields):
    fields = {"QueryType": "q", "TimeStamp": len(number) + int(number[-1])} | fields
    return t(
        number,
        *below,
        hops=[h(RespTimeSec=seconds, HopTimeSec=seconds / 9)],
        Initiator=caller,
        Destination=service,
        **fields,
    )


@pytest.mark.parametrize("cause", ["link", "slow", "host", "office", "two"])
def test_the_planted_causes_are_the_findings(tmp_path, cause):
    planted = generate(tmp_path, files=1, trees=4000, seed=5, cause=cause).causes
    result = incident_report(tmp_path, out=tmp_path / "r.html")
    assert result.failed == 40
    assert {f.service for f in result.findings} == {c["service"] for c in planted}
    assert all(any(c["subject"] in f.description for f in result.findings) for c in planted)
    assert 8 <= result.unexplained <= 10


def test_with_shuffled_labels_nothing_stands_out(incident, tmp_path):
    events = read_avro(incident / "fum.avro")
    statuses = [one["Status"] for one in events]
    random.Random(1).shuffle(statuses)
    shuffled = write_summary(
        tmp_path / "e.avro", [e | {"Status": s} for e, s in zip(events, statuses, strict=True)]
    )
    result = incident_report(incident.glob("par_*"), events=shuffled, out=tmp_path / "r.html")
    assert (result.findings, result.failed > 5) == ([], True)
    assert "Nothing stands out" in (tmp_path / "r.html").read_text()


def test_a_delay_that_matters_is_found_in_its_own_service_and_a_drift_is_not(tmp_path):
    def tree(n, failed):
        store = 0.05 + n % 10 / 1000 + 2 * (failed and n < 12)
        drift = 0.003 if failed else 0.002
        below = call("1-1", "A", "STORE", store), call("1-2", "A", "CACHE", drift)
        return call("1", "EXT", "A", store + drift + 0.01, *below)

    findings = incident_report(write_incident(tmp_path, tree), out=tmp_path / "r.html").findings
    assert [(f.service, f.kind, f.failed_with, f.others_with) for f in findings] == [
        ("STORE", "slow", 12, 0)
    ]


def test_without_healthy_trees_or_events_it_says_so(tmp_path):
    write_incident(tmp_path, lambda n, failed: t("1"), healthy=0)
    assert "no healthy tree" in incident_report(tmp_path, out=tmp_path / "r.html").conclusion
    with pytest.raises(CormelError, match="needs events"):
        incident_report(tmp_path / "t.avro", out=tmp_path / "r.html")


def awkward_tree(n, failed):
    inner = call("1-1-1", MARKUP, "DB", 0.01 + n % 7 / 100, ReplyErrorCode=5 * (n % 3 == 0))
    first = call(
        "1-1",
        "A",
        MARKUP,
        0.1 + n % 5 / 10,
        *[inner] * (not failed),
        ReplyErrorCode=7 * failed,
        Flags="ZQ7XKW" * failed,
    )
    loop = t("0", t("0", Destination="LOOP", Initiator="A"), Destination="LOOP", Initiator="A")
    return call("1", "EXT", "A", 1.0, first, *[call("1-2", "A", "B", 0.1)] * (n % 2), loop)


@pytest.mark.parametrize("width", [1280, 380])
def test_the_page_is_offline_fits_and_keeps_markup_as_text_and_bookings_out(tmp_path, cli, width):
    write_incident(tmp_path, awkward_tree)
    printed = cli("report", ".", "--out", "r.html", "--json", "--centrality", "c.csv").stdout
    assert json.loads(printed)["findings"][0]["service"] == MARKUP
    assert "ZQ7XKW" not in (printed + (tmp_path / "r.html").read_text()).upper()
    with (tmp_path / "c.csv").open(newline="") as stream:
        scores = [row for row in csv.DictReader(stream) if row["DcxId"] == "s1"]
    assert {row["TrxNb"]: float(row["betweenness"]) for row in scores} == {
        "1": 1,
        "1-1": 0,
        "1-2": 0,
        "0": 0,
    }
    with browser_page(width) as (page, outside):
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())
        assert MARKUP in page.locator(".verdict").inner_text()
        assert page.locator("img, script").count() == 0
        assert page.locator(".pair svg").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert complaints == outside == []


def test_the_cypher_of_every_kind_of_feature_returns_its_trees(tmp_path, scratch):
    append(write_incident(tmp_path, awkward_tree), db=scratch)
    traces = traces_of(whole_graph(gather(tmp_path), segment_labels(True))).with_status()
    by_kind = defaultdict(list)
    for feature in features_of(traces):
        by_kind[feature.kind].append(feature)
    assert len(by_kind) >= 11
    for feature in (
        f for features in by_kind.values() for f in features[:: len(features) // 5 + 1]
    ):
        rows = query(trees_where(feature.condition), db=scratch).rows
        assert sorted(int(row["DcxId"][1:]) + 1 for row in rows) == feature.trees, feature.words


def test_a_findings_cypher_gives_its_counts_on_the_whole_graph(incident, loaded, tmp_path):
    (finding,) = incident_report(incident, out=tmp_path / "r.html").findings
    counts = Counter(row["TreeStatus"] for row in query(finding.cypher, db=loaded).rows)
    assert (counts["KO"], counts["OK"]) == (finding.failed_with, finding.others_with)
