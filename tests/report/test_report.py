"""The report finds planted causes and nothing else; its page is safe and its Cypher is right."""

import csv
import json
import random
from collections import Counter, defaultdict

import networkx as nx
import polars as pl
import pytest
from browsers import browser_page
from hypothesis import given
from hypothesis import strategies as st
from trees import event, h, read_avro, t, u, write_summary, write_trees

from cormel_import import CormelError, append, generate, incident_report, query
from cormel_import.report.centrality import service_calls, service_centrality, tree_scores
from cormel_import.report.features import features_of
from cormel_import.sources.cormel.calls import traces_of
from cormel_import.sources.cormel.cypher import query_for
from cormel_import.sources.cormel.in_memory import whole_graph
from cormel_import.sources.cormel.inputs import gather
from cormel_import.sources.cormel.model import segment_labels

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


def test_two_slow_links_at_once_are_both_named_and_their_caller_is_not(tmp_path):
    def tree(n, failed):
        links = {"CART": 0.5 * (failed and n % 2), "SHIP": 0.3 * (failed and not n % 2)}
        below = [
            call(f"1-{number}", "WEB", service, 0.01)
            | {"HSegments": [h(RespTimeSec=0.01, HopTimeSec=0.001 + n % 7 / 1000 + delay)]}
            for number, (service, delay) in enumerate(links.items())
        ]
        waited = sum(
            hop["RespTimeSec"] + hop["HopTimeSec"] for c in below for hop in c["HSegments"]
        )
        return call("1", "EXT", "WEB", waited + 0.02 + n % 5 / 1000, *below)

    findings = incident_report(write_incident(tmp_path, tree), out=tmp_path / "r.html").findings
    assert {(f.service, f.failed_with, f.others_with) for f in findings} == {
        ("CART", 10, 0),
        ("SHIP", 10, 0),
    }


def test_no_reference_of_any_tree_is_shown_even_if_no_event_names_its_tree(tmp_path):
    trees = [u(f"s{n}", 1, t("1"), PnrId=f"ZQ{n}XK7") for n in range(6)]
    write_trees(tmp_path / "t.avro", [u("sZQ9XK7", 1, t("1"), PnrId="ZQ9XK7"), *trees])
    errors = ["1 - ref=zq1xk7 is locked", "2 - cannot merge withZQ5XK7"]
    events = [event("sZQ9XK7", "1", errors=errors), event("s2", "0", errors=["ZQ2XK7"])]
    write_summary(tmp_path / "e.avro", [*events, event("s0", "1", "OK")])
    incident_report(tmp_path, out=tmp_path / "r.html", centrality=tmp_path / "c.csv")
    page = (tmp_path / "r.html").read_text()
    assert "cannot merge with[booking]" in page
    assert "XK7" not in (page + (tmp_path / "c.csv").read_text()).upper()


@pytest.mark.parametrize("reference", ["TICKET", "TICKETING"])
def test_a_reference_that_spells_a_services_name_leaves_its_finding(tmp_path, reference):
    write_incident(tmp_path, lambda n, ko: call("1", "WEB", "TICKETING", 1, ReplyErrorCode=int(ko)))
    write_trees(tmp_path / "z.avro", [u("z", PnrId=reference), u("s0", PnrId=reference)])
    (finding,) = incident_report(tmp_path, out=tmp_path / "r.html").findings
    assert (finding.service, finding.failed_with, finding.others_with) == ("TICKETING", 20, 0)


def test_a_finding_about_a_masked_value_stays_and_its_cypher_finds_its_trees(tmp_path, scratch):
    def tree(n, failed):
        return call("1", "EXT", "A", 1, Flags="for ZQ7XKW" if failed else "for PNR99")

    (finding,) = incident_report(write_incident(tmp_path, tree), out=tmp_path / "r.html").findings
    assert (finding.failed_with, finding.others_with) == (20, 0)
    assert "for [booking " in finding.description
    assert "ZQ7XKW" not in finding.cypher
    append([tmp_path / "t.avro", tmp_path / "e.avro"], db=scratch)
    assert [row["TreeStatus"] for row in query(finding.cypher, db=scratch).rows] == ["KO"] * 20


@given(st.lists(st.integers(0, 99), min_size=1, max_size=12))
def test_a_trees_scores_are_those_of_networkx(choices):
    parents = tuple(choice % (node + 1) - 1 for node, choice in enumerate(choices))
    graph = nx.DiGraph((parent, node) for node, parent in enumerate(parents) if parent >= 0)
    graph.add_nodes_from(range(len(parents)))
    paths = graph.to_undirected()
    ranks = nx.pagerank(graph, tol=1e-12, max_iter=1000)
    measures = (ranks, nx.betweenness_centrality(paths), nx.closeness_centrality(paths))
    for node, scores in enumerate(tree_scores(parents)):
        assert scores == pytest.approx([measure[node] for measure in measures])


def test_the_services_scores_are_those_of_networkx(incident):
    traces = traces_of(whole_graph(gather(incident), segment_labels(skip_ae=True))).with_status()
    graph = nx.DiGraph()
    calls = service_calls(traces).filter(pl.col("failed") > 0)
    graph.add_weighted_edges_from(calls.drop("trees").rows())
    rows = {row["service"]: row for row in service_centrality(traces)}
    for name, measure in {
        "pagerank": nx.pagerank,
        "betweenness": nx.betweenness_centrality,
        "closeness": nx.closeness_centrality,
    }.items():
        found = {service: rows[service][f"{name}_failed"] for service in graph}
        assert found == pytest.approx(measure(graph), abs=1e-4)
    assert len(graph) > 5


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
@pytest.mark.server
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
    traces = traces_of(whole_graph(gather(tmp_path), segment_labels(skip_ae=True))).with_status()
    by_kind = defaultdict(list)
    for feature in features_of(traces):
        by_kind[feature.kind].append(feature)
    assert len(by_kind) >= 11
    for feature in (
        f for features in by_kind.values() for f in features[:: len(features) // 5 + 1]
    ):
        rows = query(query_for(traces, feature.condition, feature.trees), db=scratch).rows
        assert sorted(int(row["DcxId"][1:]) + 1 for row in rows) == feature.trees, feature.words


def test_a_findings_cypher_gives_its_counts_on_the_whole_graph(incident, loaded, tmp_path):
    (finding,) = incident_report(incident, out=tmp_path / "r.html").findings
    counts = Counter(row["TreeStatus"] for row in query(finding.cypher, db=loaded).rows)
    assert (counts["KO"], counts["OK"]) == (finding.failed_with, finding.others_with)
