"""One suite that every runtime must pass. Docker's runs wherever an engine answers.

`home` has the jars of the default version, which all other tests run.
"""

import json
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import docker
import psutil
import pytest
import requests
from graphs import assert_same, database_graph
from reference import reference_graph
from servers import free_port, installation, stopping
from trees import chain, event, h, t, u, write_summary, write_trees

from cormel_import import (
    CormelError,
    Progress,
    append,
    build_csv,
    db_dump,
    db_start,
    db_status,
    db_stop,
    load,
    query,
)
from cormel_import.neo4j.bulk.importer import run_admin
from cormel_import.neo4j.runtime import selection
from cormel_import.neo4j.runtime.docker import DockerRuntime, container_user
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.settings import BOLT, read_settings
from cormel_import.neo4j.store.store import RuntimeChoice, Store

TREES = [u('s "é"\n', 1, t("1", t("1-1"), hops=[h(HopTimeSec=0.0012), h()])), chain("deep", 40)]
# Their Rel_TreeList takes several of the store's array records.
TREES += [u("wide", n, t("0", hops=[h()])) for n in range(300)]


def container_engine():
    """Return the name of the engine that answers, or skip the test if none does."""
    try:
        with closing(docker.from_env()) as engine:
            return engine.version()["Components"][0]["Name"]
    except docker.errors.DockerException:
        pytest.skip("no Docker engine answers")


def debian_package(folder):
    """The jars are apart from the home, and Browser is a zip file in that, as since 2026.02."""
    lib = installation(folder / "root" / "usr" / "share" / "neo4j") / "lib"
    (web := folder / "root" / "var" / "lib" / "neo4j" / "web").mkdir(parents=True)
    (browser,) = lib.glob("*browser*")
    with ZipFile(web / "neo4j-browser-2026.02.01+0.zip", "w") as archive:
        archive.mkdir("browser")
        archive.writestr("browser/index.html", ZipFile(browser).read("browser/index.html"))
    browser.unlink()
    return web.parent


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(
    scope="module", params=["lts", "home", pytest.param("docker", marks=pytest.mark.extended)]
)
def runtime_database(request, tmp_path_factory):
    name = "an (é), [x] {y} =$z"
    if request.param == "docker" and "Podman" in container_engine():
        # Podman cannot mount a path with a comma.
        name = name.replace(",", "")
    folder = tmp_path_factory.mktemp("runtime") / name
    home = debian_package(folder)
    before = listing(home.parents[2])
    options = {"home": {"neo4j_home": home}, "docker": {"docker": True}}
    files = [
        write_trees(folder / "a b,c[é].avro", TREES),
        write_summary(folder / "e.avro", [event("deep", "1", errors=["1 - x"])]),
    ]
    with stopping(folder / "db") as db:
        (conf := folder / "my.conf").write_text(f"{BOLT}=127.0.0.1:{free_port()}\n")
        load(
            files, db=db, conf=conf, **options.get(request.param, {"neo4j_version": request.param})
        )
        yield db, files
    assert listing(home.parents[2]) == before


def test_it_loads_the_reference_graph_under_awkward_paths(runtime_database):
    db, files = runtime_database
    assert_same(database_graph(db), reference_graph(files[:1], files[1:]))
    assert {path.stat().st_uid for path in db.rglob("*")} == {files[0].stat().st_uid}


def test_it_listens_on_loopback_alone(runtime_database):
    port = int(db_status(runtime_database[0]).uri.rpartition(":")[2])
    listeners = [
        c.laddr.ip
        for c in psutil.net_connections()
        if c.status == "LISTEN" and c.laddr.port == port
    ]
    assert {address.removeprefix("::ffff:") for address in listeners} == {"127.0.0.1"}
    assert (runtime_database[0].with_name("my.conf")).read_text().endswith(f":{port}\n")
    assert query("RETURN 1 AS x", db=runtime_database[0]).rows == [{"x": 1}]


def test_it_serves_browser_and_has_the_format_that_every_edition_opens(runtime_database):
    assert "<title>Neo4j Browser" in requests.get(db_status(runtime_database[0]).browser).text
    (row,) = query("SHOW DATABASE neo4j YIELD store", db=runtime_database[0]).rows
    assert row["store"].startswith("record-aligned")


def test_it_appends_and_its_dump_restores_the_graph(runtime_database, tmp_path):
    db, files = runtime_database
    more = write_trees(tmp_path / "z.avro", [*TREES, u("deep", 2, t("1", Flags="other"))])
    append([more, files[1]], db=db)
    db_dump(db, out=tmp_path / "neo4j.dump")
    query("MATCH (n) DETACH DELETE n", db=db)
    assert not db_stop(db).running
    store = DatabaseFolder(db).current()
    runtime = selection.runtime_for_store(store, Progress())
    run_admin(
        store, runtime, ["load", "neo4j", "--from-path=.", "--overwrite-destination"], tmp_path
    )
    assert db_start(db).running
    assert_same(database_graph(db), reference_graph([files[0], more], files[1:]))


def test_a_store_is_opened_only_by_the_version_that_made_it(runtime_database, tmp_path):
    db, _ = runtime_database
    other = "2026.08.1" if db_stop(db).neo4j_version.startswith("5.") else "5.26.30"
    before = listing(db / "stores")
    for options in ({"neo4j_version": other}, {"neo4j_home": installation(tmp_path, other)}):
        with pytest.raises(CormelError, match=f"Neo4j {other} could damage it"):
            db_start(db, **options)
    assert listing(db / "stores") == before


def test_a_folder_of_a_later_format_is_left_alone(tmp_path, incident):
    (tmp_path / "cormel-db.json").write_text(json.dumps({"format_version": 3, "current": 1}))
    with pytest.raises(CormelError, match="has format version 3"):
        load(incident, db=tmp_path, replace=True)
    assert len(listing(tmp_path)) == 1


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (RuntimeChoice("4.4"), "cannot be downloaded"),
        (RuntimeChoice("4.4.1", docker=True), "too old"),
        (RuntimeChoice(home="."), "is not a Neo4j installation"),
        (RuntimeChoice(home=".", docker=True), "not both"),
    ],
)
def test_a_runtime_that_cannot_work_is_refused(choice, message):
    with pytest.raises(CormelError, match=message):
        selection.find_runtime(choice, Progress())


def test_a_container_gets_the_store_and_no_password(tmp_path):
    runtime, store = DockerRuntime(RuntimeChoice("5.26.30", docker=True)), Store(tmp_path / "a:b,c")
    store.create(runtime.choice, "the-password")
    options = runtime.container(store, ["neo4j", "console"], {}, "0:0")
    assert {mount["Target"]: mount["Source"] for mount in options["mounts"]}["/data"] == str(
        store.data
    )
    assert options["image"] == "neo4j:5.26.30-community"
    assert "the-password" not in repr(options)


def test_the_importer_is_told_the_format_so_that_enterprise_does_not_choose_its_own(tmp_path):
    build_csv(write_trees(tmp_path / "a.avro", TREES), out=tmp_path / "csv")
    assert "--format=aligned" in (tmp_path / "csv" / "import.args").read_text().split()


@pytest.mark.parametrize(
    ("line", "host"),
    [
        ("", "127.0.0.1"),
        (f"{BOLT}=127.0.0.1:7688", "127.0.0.1"),
        (f"{BOLT}=:7688", "127.0.0.1"),
        (f"{BOLT}=:7688\nserver.default_listen_address=0.0.0.0", "0.0.0.0"),
        (f"{BOLT}=[::1]:7688", "[::1]"),
    ],
)
def test_a_users_address_is_for_the_machine_and_not_for_the_container(tmp_path, line, host):
    (tmp_path / "my.conf").write_text(line)
    assert read_settings(tmp_path / "my.conf").host(BOLT) == host
    assert DockerRuntime(RuntimeChoice(docker=True)).listen_host(host) == "0.0.0.0"


@pytest.mark.parametrize(
    ("engine", "user"),
    [
        ({"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}, "0:0"),
        ({"SecurityOptions": None, "Rootless": True}, "0:0"),
        ({"SecurityOptions": ["name=apparmor"]}, "1000:100"),
    ],
)
def test_a_rootless_engine_sees_us_as_root(engine, user):
    assert container_user(engine, 1000, 100) == user


def test_compose_turns_off_all_that_we_turn_off_for_privacy():
    compose = (Path(__file__).parents[3] / "conf" / "compose.yaml").read_text()
    for name in ("dbms.usage_report", "dbms.fleet_manager", "server.fleet_discovery"):
        assert f'NEO4J_{name.replace("_", "__").replace(".", "_")}_enabled: "false"' in compose
