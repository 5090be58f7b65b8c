"""The report finds planted causes and nothing else, and its Cypher is right."""

import csv
import random
import re
from collections import Counter, defaultdict
from dataclasses import replace

import networkx as nx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from incidents import awkward_tree, call, write_incident
from trees import event, h, read_avro, t, u, write_summary, write_trees

from cormel_import import Progress, append, generate, incident_report, query
from cormel_import.engine.workers import Workers
from cormel_import.report.features import extract_features
from cormel_import.report.statistics.centrality import (
    service_centrality,
    service_links,
    tree_centrality,
)
from cormel_import.sources.cormel.calls import call_table
from cormel_import.sources.cormel.database.cypher import finding_query
from cormel_import.sources.cormel.inputs import read_inputs
from cormel_import.sources.cormel.model import segment_labels
from cormel_import.sources.cormel.resolver.in_memory import build_graph_in_memory
from cormel_import.sources.cormel.summaries import summarise_trees
from cormel_import.tracing.calls import WEIGHT
from cormel_import.tracing.summaries import SummaryRequest, predicate_column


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
    assert (finding.failed_with, finding.others_with, finding.trees_in_input) == (20, 0, 20)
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
    for node, scores in enumerate(tree_centrality(parents)):
        assert scores == pytest.approx([measure[node] for measure in measures])


def test_the_services_scores_are_those_of_networkx(incident):
    traces = call_table(
        build_graph_in_memory(read_inputs(incident), segment_labels(skip_ae=True))
    ).labelled()
    traces = replace(traces, roots=traces.roots.with_columns(pl.lit(1.0).alias(WEIGHT)))
    graph = nx.DiGraph()
    calls = service_links(traces).filter(pl.col("failed") > 0)
    graph.add_weighted_edges_from(calls.drop("traces").rows())
    rows = {row["service"]: row for row in service_centrality(traces)}
    for name, measure in {
        "pagerank": nx.pagerank,
        "betweenness": nx.betweenness_centrality,
        "closeness": nx.closeness_centrality,
    }.items():
        found = {service: rows[service][f"{name}_failed"] for service in graph}
        assert found == pytest.approx(measure(graph), abs=1e-4)
    assert len(graph) > 5


def test_without_healthy_trees_it_says_so(tmp_path):
    write_incident(tmp_path, lambda n, failed: t("1"), healthy=0)
    assert "no healthy tree" in incident_report(tmp_path, out=tmp_path / "r.html").conclusion


def test_a_small_difference_among_many_trees_is_no_finding(tmp_path):
    def tree(n, failed):
        return t("1", Destination="A", Flags="x" if n % 100 < (56 if failed else 44) else "y")

    folder = write_incident(tmp_path, tree, failed=1000, healthy=1000)
    assert incident_report(folder, out=tmp_path / "r.html").findings == []


def test_a_table_with_nothing_in_it_is_left_out(tmp_path):
    incident_report(write_incident(tmp_path, lambda n, failed: t("1")), out=tmp_path / "r.html")
    titles = re.findall("<h[23]>(.*?)<", (tmp_path / "r.html").read_text())
    assert titles == [
        "Events",
        "By type and status",
        "KO events, by set of errors",
        "KO events, by error",
        "Silhouettes",
    ]


def test_hops_that_are_slow_to_several_services_at_once_point_to_their_caller(tmp_path):
    def tree(n, failed):
        hop = 0.001 + n % 7 / 1000 + 0.3 * failed
        below = [
            call(f"1-{number}", "WEB", service, 0.01)
            | {"HSegments": [h(RespTimeSec=0.01, HopTimeSec=hop)]}
            for number, service in enumerate(("ADS", "CART", "SHIP"))
        ]
        return call("1", "EXT", "WEB", 3 * (hop + 0.01) + 0.02, *below)

    (finding,) = incident_report(write_incident(tmp_path, tree), out=tmp_path / "r.html").findings
    assert (finding.service, finding.kind, finding.failed_with) == ("WEB", "slow", 20)


def test_latency_and_the_critical_path_stand_failed_beside_healthy(tmp_path):
    def tree(n, failed):
        step = t("1-1-1", Initiator="STORE", Destination="STORE", ReplyErrorCode=int(n < 5))
        store = call("1-1", "A", "STORE", 1.8 if failed else 0.09, step, ReplyErrorCode=int(n < 2))
        return call("1", "EXT", "A", 2.5 if failed else 0.5, store | {"TimeStamp": None})

    latency = incident_report(write_incident(tmp_path, tree), out=tmp_path / "r.html").latency
    store = latency["services"][0]
    # The times include the hop, which takes a ninth of the response time.
    percentiles = {"p50": 2, "p95": 2, "p99": 2}
    assert store["failed"] == {"calls": 20, "traces": 20, **percentiles, "error_share": 0.25}
    assert (store["service"], store["healthy"]["p95"], store["healthy"]["error_share"]) == (
        "STORE",
        0.1,
        0,
    )
    assert (latency["calls"][0]["caller"], latency["calls"][0]["operation"]) == ("A", "q")
    spent = {
        (row["service"], row["part"]): (row["failed"], row["healthy"])
        for row in latency["critical_path"]
    }
    assert spent == {
        ("STORE", "own"): (1.8, 0.09),
        ("STORE", "hop"): (0.2, 0.01),
        ("A", "own"): (0.5, 0.4),
    }


def test_centrality_is_written_for_each_transaction(tmp_path):
    write_incident(tmp_path, awkward_tree)
    incident_report(tmp_path, out=tmp_path / "r.html", centrality=tmp_path / "c.csv")
    with (tmp_path / "c.csv").open(newline="") as stream:
        scores = [row for row in csv.DictReader(stream) if row["DcxId"] == "s1"]
    between = {row["TrxNb"]: float(row["betweenness"]) for row in scores}
    assert between == {"1": 1, "1-1": 0, "1-2": 0, "0": 0}


def test_every_kind_of_feature_has_the_same_trees_in_cypher_and_in_the_survey(tmp_path, scratch):
    append(write_incident(tmp_path, awkward_tree), db=scratch)
    traces = call_table(
        build_graph_in_memory(read_inputs(tmp_path), segment_labels(skip_ae=True))
    ).labelled()
    features, by_kind = extract_features(traces), defaultdict(list)
    request = SummaryRequest([feature.condition for feature in features])
    outline = summarise_trees(read_inputs(tmp_path), request, Workers(Progress())).summaries
    for number, feature in enumerate(features):
        by_kind[feature.kind].append(feature)
        assert (outline[predicate_column(number)].arg_true() + 1).to_list() == list(
            feature.trace_keys
        ), feature.description
    assert len(by_kind) >= 10
    for feature in (f for same in by_kind.values() for f in same[:: len(same) // 4 + 1]):
        rows = query(finding_query(feature.condition, True), db=scratch).rows
        assert sorted(int(row["DcxId"][1:]) + 1 for row in rows) == list(feature.trace_keys), (
            feature.description
        )


def test_a_findings_cypher_gives_its_counts_on_the_whole_graph(incident, loaded, tmp_path):
    (finding,) = incident_report(incident, out=tmp_path / "r.html").findings
    counts = Counter(row["TreeStatus"] for row in query(finding.cypher, db=loaded).rows)
    assert (counts["KO"], counts["OK"]) == (finding.failed_with, finding.others_with)
    (found,) = incident_report(incident, failed="errors", out=tmp_path / "r.html").findings
    assert (
        len(query(found.cypher, db=loaded).rows) == found.trees_in_input == finding.trees_in_input
    )
