"""`append` gives the graph of one load of all the files, and sets aside what is refused."""

import json
import os
import threading

import pytest
import strategies
from graphs import assert_same, database_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import reference_graph
from trees import chain, event, h, read_avro, t, u, write_summary, write_trees

from cormel_import import BadFileError, append, apply_status, db_status, load, query
from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.sources.cormel.database import batches


@settings(max_examples=8)
@given(strategies.tree_files, st.lists(strategies.events, max_size=8), st.integers(1, 4))
def test_appending_file_by_file_gives_the_reference_graph(
    tmp_path_factory, scratch, files, events, size
):
    folder = tmp_path_factory.mktemp("append")
    paths = [write_trees(folder / f"{n}.avro", trees) for n, trees in enumerate(files)]
    summary = write_summary(folder / "fum.avro", events)
    query("MATCH (n) DETACH DELETE n", db=scratch)
    apply_status(summary, db=scratch, replace=True)
    for path in paths:
        append(path, db=scratch, batch_size=size)
    again = append(paths, db=scratch)
    assert_same(database_graph(scratch), reference_graph(paths, [summary]))
    assert not any((again.nodes | again.relationships).values())


def test_a_shared_edge_that_passes_256_trees_keeps_one_list(scratch, tmp_path):
    shared = t("0", hops=[h()])
    paths = [
        write_trees(tmp_path / "a.avro", [u("s", n, shared) for n in range(250)]),
        write_trees(tmp_path / "b.avro", [u("s", n, shared) for n in range(240, 270)]),
    ]
    append(paths, db=scratch, batch_size=125)
    assert_same(database_graph(scratch), reference_graph(paths))


def test_a_generated_incident_and_a_deep_tree_are_appended(scratch, incident, tmp_path):
    files = [
        *sorted(incident.glob("par_*"))[:2],
        write_trees(tmp_path / "z.avro", [chain("s", 200)]),
    ]
    append(files, events=incident / "fum.json", db=scratch, batch_size=300)
    assert_same(database_graph(scratch), reference_graph(files, [incident / "fum.avro"]))


def test_events_from_a_load_from_apply_status_and_from_an_append_all_reach_later_trees(
    db, tmp_path
):
    trees = [
        write_trees(tmp_path / f"{n}.avro", [u(n, 1, t("1")), u(n, 2), u(n, 3)]) for n in "abc"
    ]
    events = [
        write_summary(tmp_path / f"e{n}.avro", [event(s, str(n), errors=["1 - x"]) for s in "abc"])
        for n in (1, 2, 3)
    ]
    load(trees[0], events=events[0], db=db)
    apply_status(events[1], db=db)
    append(trees[1], events=events[2], db=db)
    last = append(trees[2], db=db)
    assert_same(database_graph(db), reference_graph(trees, events))
    assert (last.statuses["trees"], last.notices) == ({"KO": 9}, [])


def test_trees_that_the_database_refuses_go_to_a_file(scratch, tmp_path, cli):
    trees = [u("s", n, t(str(n)), PnrId="taken" if n in (0, 3, 6) else None) for n in range(7)]
    write_trees(tmp_path / "a.avro", trees)
    login = os.environ | {"NEO4J_PASSWORD": (scratch / "password").read_text().strip()}
    query("CREATE CONSTRAINT own FOR (u:Usegment) REQUIRE u.PnrId IS UNIQUE", db=scratch)
    try:
        done = cli(
            "append", "a.avro", "--uri", db_status(scratch).uri, "--json", status=4, env=login
        )
    finally:
        query("DROP CONSTRAINT own", db=scratch)
    assert [tree["TreeId"] for tree in json.loads(done.stdout)["rejected"]] == [3, 6]
    assert "only if those events are passed again" in done.stderr
    assert [tree["TreeId"] for tree in read_avro(tmp_path / "rejected-1.avro")] == [3, 6]
    good = write_trees(tmp_path / "good" / "a.avro", [trees[n] for n in (0, 1, 2, 4, 5)])
    assert_same(database_graph(scratch), reference_graph([good]))


def test_batches_that_wait_for_each_other_are_still_judged_in_order(scratch, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MAX_OVERLAP_WAIT_SECONDS", 0.5)
    # The T of the second tree clashes with the first's, so it is created late. The third tree's is
    # created early, and locks the value that the second needs.
    trees = [
        u("s", 1, t("1", SAPName="free")),
        u("s", 2, t("1", SAPName="taken")),
        u("s", 3, t("3", SAPName="taken")),
        u("s", 4, t("4", SAPName="other")),
    ]
    path = write_trees(tmp_path / "a.avro", trees)
    query("CREATE CONSTRAINT own FOR (t:Tsegment) REQUIRE t.SAPName IS UNIQUE", db=scratch)
    try:
        result = append(path, db=scratch, batch_size=1)
    finally:
        query("DROP CONSTRAINT own", db=scratch)
    assert [tree["TreeId"] for tree in result.rejected] == [3]
    good = write_trees(tmp_path / "good" / "a.avro", [trees[n] for n in (0, 1, 3)])
    assert_same(database_graph(scratch), reference_graph([good]))


def test_a_transaction_that_the_server_ends_is_retried(scratch, tmp_path):
    paths = [write_trees(tmp_path / f"{name}.avro", [u(name)]) for name in "ab"]
    append(paths[0], db=scratch)
    appending = threading.Thread(target=append, args=[paths[1]], kwargs={"db": scratch})
    waiting = "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status"
    with connect(scratch, None) as session, session.begin_transaction() as rival:
        # The rival holds a lock that the append needs, then wants the append's: a deadlock.
        rival.run(
            "CREATE (:Usegment {key: 'b_1'}) WITH 1 AS x "
            "UNWIND range(1, 50) AS n CREATE (:Usegment {key: toString(n)})"
        ).consume()
        appending.start()
        while appending.is_alive() and not query(waiting, db=scratch).rows:
            pass
        rival.run("MATCH (u:Usegment {key: 'a_1'}) SET u.touched = true").consume()
        rival.rollback()
    appending.join()
    assert_same(database_graph(scratch), reference_graph(paths))


def test_a_damaged_file_stops_an_append_before_any_change(scratch, tmp_path):
    write_trees(tmp_path / "a.avro", [u("a")])
    cut = write_trees(tmp_path / "b.avro", [u("b")])
    cut.write_bytes(cut.read_bytes()[:-3])
    with pytest.raises(BadFileError, match="cut short"):
        append(tmp_path, db=scratch)
    assert database_graph(scratch) == ({}, {})


@given(st.lists(st.booleans()))
def test_halving_applies_every_good_item_once_and_in_order(goodness):
    applied = []

    def attempt(batch):
        return applied.extend(batch) if all(goodness[i] for i in batch) else "bad"

    failed = [item for item, _ in apply_with_bisection(range(len(goodness)), attempt)]
    assert applied == [i for i, good in enumerate(goodness) if good]
    assert failed == [i for i, good in enumerate(goodness) if not good]
