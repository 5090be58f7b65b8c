"""A real Neo4j ends up with exactly the reference graph, behind safe defaults."""

import json
import stat

import psutil
import pytest
from graphs import assert_same, database_graph
from neo4j import GraphDatabase
from neo4j.exceptions import AuthError
from reference import reference_graph
from trees import chain, write_trees

from cormel_import import CormelError, db_start, db_status, load, query
from cormel_import.neo4j.bolt.counts import check_counts
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.runtime import local
from cormel_import.neo4j.store.folder import DatabaseFolder


def test_a_generated_incident_loads_as_the_reference_graph(incident, loaded):
    expected = reference_graph(incident.glob("par_*"), [incident / "fum.avro"])
    assert_same(database_graph(loaded), expected)


def test_constraints_and_indexes_are_online(loaded):
    rows = query("SHOW RANGE INDEXES", db=loaded).rows
    assert {row["state"] for row in rows} == {"ONLINE"}
    labels = ["Usegment", "Tsegment", "Hsegment", "Asegment", "Esegment", "Error", "Warning"]
    assert {(*r["labelsOrTypes"], *r["properties"], bool(r["owningConstraint"])) for r in rows} == {
        *((label, "key", True) for label in labels),
        *(("Usegment", name, False) for name in ("CormelFile", "DcxId", "TreeKey", "TreeStatus")),
        ("Tsegment", "TransactionStatus", False),
    }


def test_the_count_check_names_what_differs(loaded):
    manifest = json.loads((DatabaseFolder(loaded).current().path / "manifest.json").read_text())
    with connect(loaded, None) as session:
        check_counts(session, manifest["nodes"], manifest["relationships"])
        with pytest.raises(CormelError, match="Usegment nodes: 1,200 in place of 1,201"):
            check_counts(session, manifest["nodes"] | {"Usegment": 1201}, manifest["relationships"])


def test_the_server_talks_only_on_loopback_and_only_with_its_password(loaded):
    status = db_status(loaded)
    (server,) = local.find_processes(DatabaseFolder(loaded).current())
    sockets = server.net_connections("inet")
    assert {s.laddr.ip.removeprefix("::ffff:") for s in sockets} == {"127.0.0.1"}
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) == 2
    assert stat.S_IMODE((loaded / "password").stat().st_mode) == 0o600
    with (
        pytest.raises(AuthError),
        GraphDatabase.driver(status.uri, auth=("neo4j", "neo4j")) as driver,
    ):
        driver.verify_connectivity()


def test_the_password_is_in_no_other_file_and_on_no_command_line(loaded):
    password = (loaded / "password").read_text().strip()
    (server,) = local.find_processes(DatabaseFolder(loaded).current())
    assert password not in " ".join([*server.cmdline(), *server.environ().values()])
    holders = [
        p.name for p in loaded.rglob("*") if p.is_file() and password.encode() in p.read_bytes()
    ]
    assert holders == ["password"]


def test_a_database_is_not_touched_without_replace(incident, loaded):
    with pytest.raises(CormelError, match=r"already has a database\. Pass --replace"):
        load(incident, db=loaded)
    assert db_status(loaded).running


def test_a_load_leaves_its_timings_and_a_server_that_restarts_with_other_settings(
    tmp_path, db, cli
):
    write_trees(tmp_path / "a.avro", [chain("s", 1000)])
    summary = cli("load", "a.avro", "--db", db, "--plot", "times.png").stdout
    timings = json.loads((db / "timings.json").read_text())
    assert {"scan", "import", "indexes"} <= timings["stages"].keys()
    assert list(timings["files"]["a.avro"]) == ["checksum", "scan", "write"]
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")
    assert db_status(db).browser in summary
    assert f"cormel-import db stop --db {db}" in summary
    assert "is stopped" in cli("db", "stop", "--db", db).stdout
    assert (
        f"`cormel-import db start --db {db}`"
        in cli("query", "RETURN 1", "--db", db, status=1).stderr
    )
    (tmp_path / "bad.conf").write_text("no.such.setting=1\n")
    with pytest.raises(CormelError, match=r"did not start: .*no\.such\.setting"):
        db_start(db, conf=tmp_path / "bad.conf")
    assert DatabaseFolder(db).current().user_conf.read_text() == ""
    (tmp_path / "my.conf").write_text("# mine\ndb.transaction.timeout = 77s\n")
    # The test session holds the usual port.
    assert not db_start(db, conf=tmp_path / "my.conf").uri.endswith(":7687")
    rows = query("SHOW SETTINGS 'db.transaction.timeout' YIELD value", db=db).rows
    assert rows == [{"value": "1m17s"}]
