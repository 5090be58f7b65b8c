"""Labelling at load, labelling afterwards and filtering first agree."""

import itertools

import pytest
from graphs import assert_same, csv_graph, database_graph
from reference import reference_graph
from trees import event, h, t, u, write_summary, write_trees

from cormel_import import append, apply_status, build_csv, select
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.sources.cormel.database.statuses import FIND_NODES_QUERY

TREES = [
    u("s", 1, t("1", t("1-1", hops=[h()]), t("1-1", Flags="retry"), t("1-1~x"), t("7-7"))),
    u("s", 2, t("2", t("7-7"))),
    u("s", 2, t("2"), PnrId="variant"),
    u("s_1", 1, t("1")),
    u("quiet", 1, t("1")),
]
EVENTS = {
    "a.avro": [
        event("s", "1-1", "OK", warnings=["plain"]),
        event("s", "2", "Timeout"),
        event("s", "0"),
    ],
    "a-b.avro": [
        event("s", "1-1", errors=["1 - x - y"]),
        event("s", "7-7", "", ["1 - x - y"], tree_id=2),
    ],
    "c.gz.avro": [
        event("s", "1-1", errors=["1 - x - y"]),
        event("s", "2", "Abort"),
        event("s", "7-7", "", ["1 - x - y"], tree_id=1),
        event("s", "7-7", "", ["1 - x - y"], tree_id=7),
        event("s", "1_1", "KO", tree_id=9),
    ],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statuses")
    summaries = [write_summary(folder / name, events) for name, events in EVENTS.items()]
    return write_trees(folder / "trees.avro", TREES), summaries


@pytest.fixture
def unlabelled(files, scratch):
    append(files[0], db=scratch)
    return scratch


def test_the_worst_status_wins_on_every_variant_of_a_key(files, tmp_path):
    build_csv(files[0], events=files[1], out=tmp_path)
    nodes, _ = graph = csv_graph(tmp_path)
    assert_same(graph, reference_graph([files[0]], files[1]))
    assert {
        key: (node["TransactionStatus"], node["AppEventFile"])
        for (_, key), node in nodes.items()
        if "TransactionStatus" in node
    } == {"s_1-1": ("KO", "a-b"), "s_1-1~2": ("KO", "a-b"), "s_2": ("Abort", "c")}
    assert nodes["Error", "1 - x - y"]["Description"] == "x - y"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_labelling_afterwards_in_any_order_gives_the_same_graph(files, unlabelled, order):
    trees, summaries = files
    apply_status(summaries[order[0]], db=unlabelled, replace=True)
    assert_same(database_graph(unlabelled), reference_graph([trees], [summaries[order[0]]]))
    for number in (*order[1:], order[0]):
        apply_status(summaries[number], db=unlabelled)
    assert_same(database_graph(unlabelled), reference_graph([trees], summaries))


def test_labelling_afterwards_accounts_for_events_as_a_load_does(files, unlabelled, tmp_path):
    at_load = build_csv(files[0], events=files[1], out=tmp_path / "out")
    afterwards = apply_status(files[1], db=unlabelled, replace=True, keys=tmp_path / "keys")
    assert (vars(afterwards.events), afterwards.statuses) == (at_load.events, at_load.statuses)
    assert (tmp_path / "keys" / "tree-keys.txt").read_text().split() == [
        "quiet_1",
        "s_1",
        "s_1_1",
        "s_2",
    ]
    stray = write_summary(tmp_path / "stray.avro", [event("quiet", "5")])
    assert "other TreeIds" in apply_status(stray, db=unlabelled).events.why_none_matched


def test_events_find_their_nodes_by_index_seeks(loaded):
    def operators(plan):
        return [
            plan["operatorType"],
            *(o for child in plan.get("children", ()) for o in operators(child)),
        ]

    with connect(loaded, None) as session:
        for cypher in FIND_NODES_QUERY.values():
            used = " ".join(
                operators(session.run(f"EXPLAIN {cypher}", rows=[["a", "1"]]).consume().plan)
            )
            assert "IndexSeek" in used
            assert "Scan" not in used


def test_filter_first_gives_the_graph_of_selects_output_and_the_same_labels(incident, tmp_path):
    def labels(graph):
        names = ("TransactionStatus", "AppEventFile", "TreeStatus")
        return {(k, n, node[n]) for k, node in graph[0].items() for n in names if n in node}

    filtered = build_csv(incident, out=tmp_path / "filtered", filter_first=True)
    whole = build_csv(incident, out=tmp_path / "whole")
    select(incident, out=tmp_path / "selected")
    graph = csv_graph(tmp_path / "filtered")
    assert_same(
        graph, reference_graph((tmp_path / "selected").glob("*.avro"), [incident / "fum.avro"])
    )
    assert labels(graph) == labels(csv_graph(tmp_path / "whole")) != set()
    assert (filtered.trees, filtered.events) == (400, whole.events)
