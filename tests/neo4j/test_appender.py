"""A keyed append writes only the difference, whatever its batches do to each other."""

import random
import time
from collections import Counter

import polars as pl
import pytest

from cormel_import import query, tables_load
from cormel_import.neo4j.bolt import rows as bolt_rows
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.sessions import connect, connect_sessions

MAPPING = {
    "nodes": [{"from": "things", "label": {"from": "kind"}, "key": "id", "properties": ["size"]}],
    "relationships": [
        {
            "from": "links",
            "type": {"from": "type"},
            "start": "start",
            "end": "end",
            "properties": ["tags"],
        }
    ],
}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(bolt_rows, "ROWS_PER_TRANSACTION", 16)


def values(db, cypher):
    return [tuple(row.values()) for row in query(cypher, db=db).rows]


def test_appends_that_overlap_add_only_what_is_missing(scratch, small_batches):
    generator = random.Random(1)
    sizes = {}
    links = Counter()
    for day in (1, 2, 3):
        ids = range(20 * day - 20, 20 * day + 20)
        # A node's size is unknown on its first day, and some ends are only in the database.
        things = [(id, f"Kind{id % 3}", id if id in sizes else None) for id in ids]
        todays_links = [
            (
                generator.randrange(8),
                generator.choice(["A", "B"]),
                generator.randrange(ids.stop),
                generator.choice([None, (), (1,), (1, 2)]),
            )
            for _ in range(400)
        ]
        link_schema = {"start": int, "type": str, "end": int, "tags": pl.List(pl.Int64)}
        sources = {
            "things": pl.DataFrame(things, {"id": int, "kind": str, "size": int}, orient="row"),
            "links": pl.DataFrame(todays_links, link_schema, orient="row"),
        }
        run = tables_load(MAPPING, sources=sources, db=scratch, append=True)
        assert not run.rejected
        assert run.written.already_there == (links & Counter(todays_links)).total()
        assert sum(run.written.changed_nodes.values()) == len(sizes.keys() & ids)
        sizes |= {id: size for id, _, size in things}
        links |= Counter(todays_links)
    assert dict(values(scratch, "MATCH (n) RETURN n.id, n.size")) == sizes
    stored = values(scratch, "MATCH (a)-[r]->(b) RETURN a.id, type(r), b.id, r.tags")
    assert (
        Counter((*ends, tags if tags is None else tuple(tags)) for *ends, tags in stored) == links
    )


def test_many_relationships_between_two_nodes_are_compared_one_by_one(scratch):
    mapping = {
        "nodes": [{"from": "calls", "label": "Kind0", "key": "id", "properties": []}],
        "relationships": [
            {
                "from": "calls",
                "type": "A",
                "start": {"Kind0": "id"},
                "end": {"Kind0": "id"},
                "properties": ["size", "note"],
            }
        ],
    }

    def append(sizes):
        calls = pl.DataFrame({"size": sizes}, {"size": float}, strict=False)
        calls = calls.with_columns(id=1, note=pl.lit("7"))
        return tables_load(mapping, sources={"calls": calls}, db=scratch, append=True).written

    stored = [*range(100), 5, None, float("nan")]
    append(stored)
    query("MATCH ()-[r {size: 3}]->() SET r.size = 3, r.note = 7", db=scratch)
    written = append([*stored, 5, 100, None])
    assert (written.already_there, written.relationships) == (len(stored), {"A": 3})


def test_a_key_finds_the_few_stored_nodes_that_equal_it(scratch):
    query("CREATE (:Kind0 {id: 1}), (:Kind0 {id: 2.0}), (:Kind0 {id: 3.5})", db=scratch)
    mapping = {"nodes": [{"from": "things", "label": "Kind0", "key": "id"}]}
    things = pl.DataFrame({"id": range(50)})
    run = tables_load(mapping, sources={"things": things}, db=scratch, append=True)
    assert run.written.nodes == {"Kind0": 48}


def test_batches_that_deadlock_are_each_applied_once(scratch, small_batches):
    query("UNWIND range(0, 15) AS id CREATE (:Tally {id: id, count: 0})", db=scratch)
    # Each batch locks all the nodes, in the opposite order to the batch before.
    ids = [*range(16), *reversed(range(16))] * 10
    rows = RowParameters.from_frame(pl.DataFrame({"id": ids}))
    cypher = f"MATCH (n:Tally {{id: {rows.expressions['id']}}}) SET n.count = n.count + 1"
    with connect_sessions(scratch, None, writing=True) as new_session:
        done = BatchRunner(new_session).collect(rows, cypher)
    assert done[ROW_NUMBER].to_list() == list(range(len(ids)))
    assert values(scratch, "MATCH (n:Tally) RETURN DISTINCT n.count") == [(20,)]


@pytest.mark.extended
def test_the_id_of_a_deleted_node_is_not_reused_while_a_run_holds_the_lock(scratch):
    create = "UNWIND range(1, 20000) AS i CREATE (n:Passing) RETURN id(n)"
    with connect(scratch, None, writing=True), connect(scratch, None) as other_client:
        seen = set()
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            ids = other_client.run(create).value()
            assert seen.isdisjoint(ids)
            seen.update(ids)
            other_client.run("MATCH (n:Passing) DELETE n").consume()
