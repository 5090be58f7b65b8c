"""`--replace` keeps what the user has added to a database, and no index leaves one unusable."""

import signal
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import polars as pl
import pytest
from interrupting import Sabotage, load_reaching
from servers import wait_until, write_quota_jar
from trees import u, write_trees

from cormel_import import (
    CormelError,
    append,
    db_dump,
    db_start,
    db_status,
    db_stop,
    load,
    query,
    tables_load,
)
from cormel_import.neo4j.bolt.load_record import is_record_index
from cormel_import.neo4j.runtime import local
from cormel_import.neo4j.store.folder import DatabaseFolder

MINE = """
CREATE INDEX `my ``range` FOR (t:Town) ON (t.name, t.size);
CREATE TEXT INDEX my_text FOR (t:Town) ON (t.name);
CREATE POINT INDEX my_point FOR (t:Town) ON (t.place);
CREATE FULLTEXT INDEX my_words FOR (t:Town|Note) ON EACH [t.name]
  OPTIONS {indexConfig: {`fulltext.analyzer`: 'german'}};
CREATE VECTOR INDEX my_vector FOR (t:Town) ON (t.embedding)
  OPTIONS {indexConfig: {`vector.dimensions`: 3, `vector.similarity_function`: 'euclidean'}};
CREATE INDEX my_roads FOR ()-[r:ROAD]-() ON (r.km);
CREATE CONSTRAINT my_road_ids FOR ()-[r:ROAD]-() REQUIRE r.id IS UNIQUE;
CREATE INDEX Town_code FOR (n:Note) ON (n.takesOurName);
CREATE CONSTRAINT my_unique_names FOR (t:Town) REQUIRE t.name IS UNIQUE;
CREATE INDEX my_stories FOR (t:Town) ON (t.story);
"""


def load_towns(db, key, towns, **options):
    mapping = {"version": 1, "nodes": [{"label": "Town", "from": "towns", "key": key}]}
    run = tables_load(mapping, sources={"towns": pl.DataFrame(towns)}, db=db, **options)
    return run.written.server


def indexes(db):
    cypher = "SHOW INDEXES YIELD * WHERE type <> 'LOOKUP'"
    rows = query(cypher, db=db).rows
    return {row["name"]: row for row in rows if not is_record_index(row["name"])}


def test_every_kind_of_index_and_the_version_go_on_and_only_the_broken_are_named(db, tmp_path):
    (tmp_path / "sub").mkdir()
    load_towns(tmp_path / "sub" / ".." / "db", "id", {"id": [1], "name": ["Cork"]})
    query(MINE, db=db)
    before = indexes(db)
    db_stop(db)
    towns = {"code": ["a", "b"], "name": ["Cork", "Cork"], "story": ["x" * 9000, "y"]}
    status = load_towns(db, "code", towns, replace=True, neo4j_version="lts")
    reasons = {index.name: index.reason for index in status.left_out}
    assert reasons.keys() == {"my_unique_names", "my_stories"}
    assert "Cork" in reasons["my_unique_names"]
    assert "too large" in reasons["my_stories"]

    # Nothing has been written to this store, so its own record says what it hands on.
    # What it left out is tried again, and the names are unique this time.
    status = load_towns(db, "code", towns | {"name": ["Cork", "Cobh"]}, replace=True)
    assert status.neo4j_version == "5.26.30"
    assert [index.name for index in status.left_out] == ["my_stories"]
    after = indexes(db)
    kept = before.keys() - {"my_stories", "Town_id"}
    (new_key,) = after.keys() - kept
    assert after[new_key]["properties"] == ["code"]
    for name in kept:
        for field in ("type", "entityType", "labelsOrTypes", "properties", "owningConstraint"):
            assert after[name][field] == before[name][field]
    assert {row["state"] for row in after.values()} == {"ONLINE"}
    assert after["my_words"]["options"]["indexConfig"]["fulltext.analyzer"] == "german"
    assert after["my_vector"]["options"]["indexConfig"]["vector.dimensions"] == 3


@pytest.mark.extended
def test_a_plugin_works_and_goes_on_and_one_that_stops_the_server_is_named(db, tmp_path):
    load_towns(db, "id", {"id": [1]}, neo4j_version="lts")
    db_stop(db)
    first = db / "stores" / "1"
    write_quota_jar(first / "plugins" / "quota.jar", tmp_path)
    (first / "conf" / "apoc.conf").write_text("apoc.export.file.enabled=true\n")
    with ZipFile(first / "plugins" / "half.jar", "w") as jar:
        jar.writestr("META-INF/services/org.neo4j.kernel.extension.ExtensionFactory", "half.Bad")
        jar.writestr("half/Bad.class", "no class")
    with pytest.raises(CormelError, match=r"in the plugin half\.jar, in the store's plugins/"):
        db_start(db)
    (first / "plugins" / "half.jar").unlink()

    load_towns(db, "id", {"id": [2]}, replace=True)
    second = DatabaseFolder(db).current()
    assert second.is_unchanged_since_load()
    assert (second.path / "conf" / "apoc.conf").exists()
    (second.path / "full").touch()
    with pytest.raises(CormelError, match="quota is used up"):
        query("CREATE (:Note)", db=db)


def test_an_index_that_cannot_be_built_fails_the_load_and_no_later_command(db, tmp_path):
    def write_a_long_value():
        query("MATCH (u:Usegment) SET u.TreeStatus = $text", parameters={"text": "x" * 9000}, db=db)

    trees = write_trees(tmp_path / "a.avro", [u("a")])
    with pytest.raises(CormelError, match=r"Usegment\(TreeStatus\) is left out.*too large"):
        load(trees, db=db, progress=Sabotage("indexes", write_a_long_value))
    status = db_start(db)
    assert status.indexes_ready
    assert [index.name for index in status.left_out] == ["Usegment(TreeStatus)"]
    assert append(write_trees(tmp_path / "b.avro", [u("b")]), db=db).trees == 1
    assert {row["state"] for row in indexes(db).values()} == {"ONLINE"}
    db_stop(db)
    assert db_dump(db, out=tmp_path / "neo4j.dump").bytes > 0


@pytest.mark.extended
def test_commands_wait_for_a_server_that_is_starting_or_stopping(one_tree_db, tmp_path):
    db = one_tree_db

    def keys():
        return query("MATCH (u:Usegment) RETURN u.key AS key", db=db).rows

    def servers():
        return local.find_processes(DatabaseFolder(db).current())

    with load_reaching("restart", write_trees(tmp_path / "b.avro", [u("b")]), "--db", db):
        conf = DatabaseFolder(db).current().conf
        aside = conf.read_text()
        wait_until(lambda: conf.read_text() != aside and servers())
    assert keys() == [{"key": "b_1"}]

    (server,) = servers()
    server.send_signal(signal.SIGTERM)
    console = DatabaseFolder(db).current().log("console")
    wait_until(lambda: "shutdown initiated" in console.read_text())
    with ThreadPoolExecutor() as pool:
        answers = []
        progress = Sabotage("start", lambda: answers.extend(map(pool.submit, [keys, restart])))

        def restart():
            return db_start(db).running

        db_start(db, progress=progress)
        assert [answer.result() for answer in answers] == [[{"key": "b_1"}], True]

    console.write_text("")
    assert db_status(db).running
    (tmp_path / "my.conf").write_text("db.transaction.timeout=77s\n")
    with pytest.raises(CormelError, match="cannot take other settings"):
        db_start(db, conf=tmp_path / "my.conf")
