"""A folder loses no work, password or setting to `--replace` or a rollback, and survives a move."""

import shutil
from pathlib import Path

import psutil
import pytest
from neo4j import GraphDatabase
from servers import stopping, wait_until
from trees import u, write_trees

from cormel_import import (
    CormelError,
    db_prune,
    db_rollback,
    db_start,
    db_status,
    db_stop,
    load,
    query,
)
from cormel_import.neo4j.runtime import local
from cormel_import.neo4j.store.folder import DatabaseFolder


def keys(db):
    return sorted(row["key"] for row in query("MATCH (n) RETURN n.key AS key", db=db).rows)


def load_one(db, name, **options):
    return load(write_trees(db.with_name(f"{name}.avro"), [u(name)]), db=db, **options).server


def kept(db):
    return [(store.number, store.as_loaded) for store in db_status(db).kept]


def test_a_store_that_was_written_to_is_kept_until_it_is_pruned_with_the_settings_going_on(
    one_tree_db, cli
):
    db = one_tree_db
    status = db_status(db)
    password = (db / "password").read_text().strip()
    with GraphDatabase.driver(status.uri, auth=("neo4j", password)) as other_client:
        other_client.execute_query("MATCH (u:Usegment) SET u.key = 'mine'")
    db_stop(db)
    db.with_name("my.conf").write_text("db.transaction.timeout=77s\n")
    db_start(db, conf=db.with_name("my.conf"))
    load_one(db, "b", replace=True)
    assert keys(db) == ["b_1"]
    assert kept(db) == [(1, False)]
    load_one(db, "c", replace=True)
    assert kept(db) == [(2, True), (1, False)]
    db_stop(db)
    load_one(db, "d", replace=True)
    assert kept(db) == [(3, True), (1, False)]
    assert sorted(path.name for path in (db / "stores").iterdir()) == ["1", "3", "4"]
    timeout = query("SHOW SETTINGS 'db.transaction.timeout' YIELD value", db=db).rows
    assert timeout == [{"value": "1m17s"}]
    assert "db prune: it may hold work of yours" in cli("db", "status", "--db", db).stdout

    with pytest.raises(CormelError, match="keeps no earlier store 2"):
        db_rollback(db, to=2)
    cli("db", "rollback", "--to", 1, "--db", db)
    assert keys(db) == ["mine"]
    (db / "stores" / "3" / "import" / "mine.csv").touch()
    assert kept(db) == [(4, True), (3, False)]
    assert [store.number for store in db_prune(db, only=4).kept] == [3]
    assert db_prune(db).kept == []
    assert [path.name for path in (db / "stores").iterdir()] == ["1"]


def test_a_rollback_takes_the_new_password_along_and_keeps_other_logins(one_tree_db):
    db = one_tree_db
    query("CREATE USER colleague SET PASSWORD 'their own one'", db=db)
    load_one(db, "b", replace=True)
    old = (db / "password").read_text().strip()
    change = "ALTER CURRENT USER SET PASSWORD FROM $old TO 'a new password'"
    query(change, parameters={"old": old}, db=db)
    (db / "password").write_text("a new password\n")
    uri = db_rollback(db).uri
    assert keys(db) == ["a_1"]
    assert {row["user"] for row in query("SHOW USERS", db=db).rows} == {"neo4j", "colleague"}
    with pytest.raises(CormelError, match="refused the login"):
        query("RETURN 1", uri=uri)
    db_rollback(db)
    assert keys(db) == ["b_1"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def watchdog_of(server):
    def watches(process):
        command = process.info["cmdline"] or [""]
        return str(server.pid) in command and any(w.endswith("watchdog.py") for w in command)

    (found,) = filter(watches, psutil.process_iter(["cmdline"]))
    return found


def test_a_server_whose_folder_is_moved_never_writes_to_the_old_place(
    one_tree_db, _one_tree_database, tmp_path
):
    db = one_tree_db
    shutil.copytree(_one_tree_database, tmp_path / "other")
    uri = db_status(db).uri
    (server,) = local.find_processes(DatabaseFolder(db).current())
    # Our own commands must not depend on the watchdog having been quick enough.
    watchdog_of(server).kill()
    with stopping(db.rename(tmp_path / "moved")) as moved:
        before = snapshot(Path(tmp_path / "other").rename(db))
        query("CREATE INDEX FOR (n:Mine) ON (n.x)", db=moved)
        query("CREATE (:Mine {key: 'mine', x: 1})", db=moved)
        query("CALL db.awaitIndexes()", db=moved)
        assert (db_status(moved).uri, keys(moved)) == (uri, ["a_1", "mine"])
        assert snapshot(db) == before

        (server,) = local.find_processes(DatabaseFolder(moved).current())
        with stopping(moved.rename(tmp_path / "again")) as again:
            wait_until(lambda: server.status() == psutil.STATUS_ZOMBIE)
            assert keys(again) == ["a_1", "mine"]
        assert not db_status(again).running
