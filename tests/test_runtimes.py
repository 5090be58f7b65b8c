"""One suite that every runtime must pass. Docker's runs wherever an engine answers."""

import json
from contextlib import closing

import docker
import psutil
import pytest
from conftest import stopping
from graphs import assert_same, database_graph
from reference import reference_graph
from trees import chain, event, h, t, u, write_summary, write_trees

from cormel_import import (
    CormelError,
    Progress,
    append,
    db_dump,
    db_start,
    db_status,
    db_stop,
    load,
    query,
)
from cormel_import.neo4j import runtimes
from cormel_import.neo4j.docker_engine import DockerRuntime
from cormel_import.neo4j.download import DEFAULT_VERSION, fetch_release
from cormel_import.neo4j.folder import DatabaseFolder
from cormel_import.neo4j.importer import run_admin
from cormel_import.neo4j.store import RuntimeChoice, Store

TREES = [u('s "é"\n', 1, t("1", t("1-1"), hops=[h(HopTimeSec=0.0012), h()])), chain("deep", 40)]
# Their Rel_TreeList takes several of the store's array records.
TREES += [u("wide", n, t("0", hops=[h()])) for n in range(300)]


def has_docker():
    try:
        with closing(docker.from_env()) as engine:
            return engine.ping()
    except docker.errors.DockerException:
        return False


def installation(folder, version=DEFAULT_VERSION):
    """Laid out as Neo4j's own archive is, with data and settings that must stay as they are."""
    for name in ("lib", "conf", "data"):
        (folder / name).mkdir(parents=True)
    for jar in (fetch_release(version, Progress()) / "lib").iterdir():
        (folder / "lib" / jar.name.removeprefix("org.neo4j-")).symlink_to(jar)
    (folder / "conf" / "neo4j.conf").write_text("a.setting.that.would.stop.neo4j=1\n")
    return folder


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module", params=["current", "lts", "home", "docker"])
def subject(request, tmp_path_factory):
    if request.param == "docker" and not has_docker():
        pytest.skip("no Docker engine answers")
    folder = tmp_path_factory.mktemp("runtime") / "an (é), [x] {y} =$z"
    home = installation(folder / "their neo4j")
    before = listing(home)
    options = {"home": {"neo4j_home": home}, "docker": {"docker": True}}
    files = [
        write_trees(folder / "a b,c[é].avro", TREES),
        write_summary(folder / "e.avro", [event("deep", "1", errors=["1 - x"])]),
    ]
    with stopping(folder / "db") as db:
        load(files, db=db, **options.get(request.param, {"neo4j_version": request.param}))
        yield db, files
    assert listing(home) == before


def test_it_loads_the_reference_graph_under_awkward_paths(subject):
    db, files = subject
    assert_same(database_graph(db), reference_graph(files[:1], files[1:]))
    assert {path.stat().st_uid for path in db.rglob("*")} == {files[0].stat().st_uid}


def test_it_listens_on_loopback_alone(subject):
    port = int(db_status(subject[0]).uri.rpartition(":")[2])
    listeners = [
        c.laddr.ip
        for c in psutil.net_connections()
        if c.status == "LISTEN" and c.laddr.port == port
    ]
    assert all(address.endswith("127.0.0.1") for address in listeners)
    assert query("RETURN 1 AS x", db=subject[0]).rows == [{"x": 1}]


def test_it_appends_and_its_dump_restores_the_graph(subject, tmp_path):
    db, files = subject
    more = write_trees(tmp_path / "z.avro", [*TREES, u("deep", 2, t("1", Flags="other"))])
    append([more, files[1]], db=db)
    db_dump(db, out=tmp_path / "neo4j.dump")
    query("MATCH (n) DETACH DELETE n", db=db)
    assert not db_stop(db).running
    store = DatabaseFolder(db).current()
    runtime = runtimes.runtime_for(store, Progress())
    run_admin(
        store, runtime, ["load", "neo4j", "--from-path=.", "--overwrite-destination"], tmp_path
    )
    assert db_start(db).running
    assert_same(database_graph(db), reference_graph([files[0], more], files[1:]))


def test_a_store_is_opened_only_by_the_version_that_made_it(subject, tmp_path):
    db, _ = subject
    other = "2026.08.1" if db_stop(db).neo4j_version.startswith("5.") else "5.26.30"
    before = listing(db / "stores")
    for options in ({"neo4j_version": other}, {"neo4j_home": installation(tmp_path, other)}):
        with pytest.raises(CormelError, match=f"Neo4j {other} could damage it"):
            db_start(db, **options)
    assert listing(db / "stores") == before


def test_a_folder_of_a_later_format_is_left_alone(tmp_path, incident):
    (tmp_path / "cormel-db.json").write_text(json.dumps({"format_version": 2, "current": 1}))
    with pytest.raises(CormelError, match="has format version 2"):
        load(incident, db=tmp_path, replace=True)
    assert len(listing(tmp_path)) == 1


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (RuntimeChoice("4.4"), "is not one that we fetch"),
        (RuntimeChoice("4.4.1", docker=True), "too old"),
        (RuntimeChoice(home="."), "is not a Neo4j installation"),
        (RuntimeChoice(home=".", docker=True), "not both"),
    ],
)
def test_a_runtime_that_cannot_work_is_refused(choice, message):
    with pytest.raises(CormelError, match=message):
        runtimes.find_runtime(choice, Progress())


def test_a_container_gets_the_store_and_no_password(tmp_path):
    runtime, store = DockerRuntime(RuntimeChoice("5.26.30", docker=True)), Store(tmp_path / "a:b,c")
    store.create(runtime.choice, "the-password")
    options = runtime.container(store, ["neo4j", "console"], {})
    assert {mount["Target"]: mount["Source"] for mount in options["mounts"]}["/data"] == str(
        store.data
    )
    assert options["image"] == "neo4j:5.26.30-community"
    assert "the-password" not in repr(options)
