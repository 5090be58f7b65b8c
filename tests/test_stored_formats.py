"""What each release stored still opens, whole.

A release wrote all of its archive in `stored/`, from the synthetic inputs that are in it too. Its
database folder has two stores: `a.avro` with a note of the user's, replaced by `b.avro` and events.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import networkx as nx
import pytest
from graphs import assert_same, database_graph
from reference import reference_graph
from servers import stopping
from trees import hit, u, write_json, write_trees

import cormel_import
from cormel_import import append, build_csv, db_rollback, db_start, load, query, summarise_events


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / f"{release}.tar.xz") as archive:
        # Python has these filters from 3.11.4 on.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    return tmp_path


@pytest.mark.server
def test_a_database_folder_opens_and_its_earlier_store_outlasts_a_replace(stored, release):
    with stopping(stored / "db") as db:
        db_start(db)
        expected = reference_graph([stored / "b.avro"], [stored / "events" / "fum.avro"])
        for node in expected[0].values():
            if "AppEventFile" in node:
                node["AppEventFile"] = "noon"
        assert_same(database_graph(db), expected)
        again = append(stored / "b.avro", db=db)
        assert not any((again.nodes | again.relationships).values())
        # The first release did not keep a store's events.
        lacks_events = any("no record of the events" in notice for notice in again.notices)
        assert lacks_events == (release == "0.1.0")
        status = load(write_trees(stored / "c.avro", [u("c")]), db=db, replace=True).server
        assert [store.number for store in status.kept] == [2, 1]
        db_rollback(db, to=1)
        assert query("MATCH (n:Note) RETURN n.text AS text", db=db).rows == [{"text": "mine"}]


def test_a_manifest_has_the_same_fields_and_values_today(stored):
    old = json.loads((stored / "csv" / "manifest.json").read_text())
    build_csv([stored / "b.avro", stored / "noon.json"], out=stored / "new")
    new = json.loads((stored / "new" / "manifest.json").read_text())
    assert {name: new[name] for name in old} == old | {"made_by": new["made_by"]}


def test_the_events_table_takes_a_changed_hit_and_no_earlier_one_twice(stored):
    changed = write_json(stored / "later.json", [hit("A:second:2", "KO", event_id="2")])
    (stored / "events" / "fum.avro").unlink()
    runs = [summarise_events(f, out=stored / "events") for f in (stored / "noon.json", changed) * 2]
    assert [run.added_to_sqlite for run in runs] == [0, 1, 0, 0]
    with closing(sqlite3.connect(stored / "events" / "fum.sqlite")) as database:
        statuses = database.execute("SELECT TransactionStatus FROM fum").fetchall()
    assert statuses == [("KO",), ("OK",), (None,), ("KO",)]


def test_a_mail_store_is_read_unchanged_and_takes_a_redirect(stored):
    store, log = stored / "mail.sqlite", stored / "MSGTRK.LOG"

    def edges():
        graph = nx.read_graphml(
            cormel_import.mail_export(store=store, out=stored / "g.graphml").out
        )
        names = {node: address[0] for node, address in graph.nodes("address")}
        assert dict(zip(names.values(), dict(graph.nodes("rank")).values(), strict=True))["b"] == 1
        return {names[a] + names[b]: weight for a, b, weight in graph.edges(data="weight")}

    before = store.read_bytes()
    assert edges() == {"ab": 1, "ac": 1, "ba": 1}
    assert store.read_bytes() == before
    log.write_text(log.read_text() + "2024-01-25T15:16:10Z,x,RECEIVE,<1>,d@x.org,b@example.org\n")
    assert cormel_import.mail_add(log, store=store).new_deliveries == 1
    assert edges() == {"ab": 1, "ac": 1, "ba": 1, "bd": 1}
