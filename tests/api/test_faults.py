"""Whatever happens to `load --replace`, the earlier database stays whole, and a rerun succeeds."""

import resource
import shutil
import signal

import psutil
import pytest
from graphs import assert_same, database_graph
from interrupting import Sabotage, load_reaching
from reference import reference_graph
from servers import small_disk, stopping, wait_until
from trees import h, t, u, write_trees

from cormel_import import (
    CormelError,
    db_prune,
    db_rollback,
    db_start,
    db_status,
    db_stop,
    generate,
    load,
    query,
)
from cormel_import.neo4j.store.folder import DatabaseFolder


@pytest.fixture(scope="module")
def old_database(tmp_path_factory):
    """A running database, and the graph that it must still have after each test."""
    folder = tmp_path_factory.mktemp("faults")
    path = write_trees(folder / "old.avro", [u("old", 1, t("1", hops=[h()]))])
    with stopping(folder / "db") as db:
        load(path, db=db)
        yield db, reference_graph([path])


@pytest.fixture
def db(old_database):
    yield old_database[0]
    assert_same(database_graph(old_database[0]), old_database[1])


def jvms(db):
    """The stores of this folder that some Java process works on."""
    homes = (p.info["environ"] or {} for p in psutil.process_iter(["environ"]))
    return [home for e in homes if (home := e.get("NEO4J_HOME", "")).startswith(str(db))]


def only_the_current_server(db):
    return jvms(db) == [str(DatabaseFolder(db).current().path)]


@pytest.mark.extended
def test_after_a_kill_at_each_stage_the_next_run_succeeds_and_rollback_undoes_it(
    old_database, db, incident
):
    uri = db_status(db).uri
    for stage in ("scan", "write", "import", "start", "indexes"):
        with load_reaching(stage, incident, "--db", db, "--workers", 2) as process:
            if stage in ("import", "start"):
                wait_until(lambda: len(jvms(db)) == 2)
            family = psutil.Process(process.pid).children()
            workers = [child for child in family if child.name() != "java"]
        wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))  # noqa: B023
        assert_same(database_graph(db), old_database[1])
    result = load(incident, db=db, replace=True)
    assert (result.reused_csv, result.server.uri) == (True, uri)
    assert query("MATCH (u:Usegment) RETURN count(u) AS n", db=db).rows == [{"n": 1200}]
    assert only_the_current_server(db)
    assert not list(db.rglob("*.csv"))
    assert db_rollback(db).uri == uri
    assert not db_prune(db).can_roll_back
    with pytest.raises(CormelError, match="no earlier database"):
        db_rollback(db)


@pytest.mark.extended
def test_a_kill_while_the_databases_change_places_leaves_a_whole_one(old_database, db, incident):
    with load_reaching("restart", incident, "--db", db):
        pass
    db_start(db)
    assert query("MATCH (u:Usegment) RETURN count(u) AS n", db=db).rows == [{"n": 1200}]
    db_rollback(db)


@pytest.mark.parametrize(
    ("stage", "ending"),
    [("import", signal.SIGINT), ("start", signal.SIGTERM)],
)
def test_an_interrupted_run_leaves_no_jvm(db, incident, stage, ending):
    with load_reaching(stage, incident, "--db", db) as process:
        wait_until(lambda: len(jvms(db)) == 2)
        process.send_signal(ending)
        assert process.wait() == 130
        assert process.stderr.read().endswith("Interrupted. The database is as it was.\n")
    assert only_the_current_server(db)


def test_a_second_run_on_the_folder_is_refused(db, incident):
    def second_run():
        load(incident, db=db, replace=True)

    with pytest.raises(CormelError, match="Another run is using"):
        load(incident, db=db, replace=True, progress=Sabotage("read events", second_run))


def test_a_dead_worker_stops_the_run(db, tmp_path):
    generate(tmp_path, files=4, trees=8000)
    with load_reaching("scan", tmp_path, "--db", db, "--workers", 2) as process:
        for child in psutil.Process(process.pid).children():
            if "LokyProcess" in " ".join(child.cmdline()):
                child.kill()
        assert process.wait() == 1
        assert "Error: A worker process died" in process.stderr.read()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: [*rows, "not,a,number,of,any,kind\n"], "neo4j-admin database import failed"),
        (lambda rows: rows[:-1], r"does not match its manifest \(HAS_A"),
    ],
)
def test_a_failing_or_lossy_import_stops_the_run(db, incident, edit, message):
    def spoil():
        part = db / "csv" / "HAS_A-00000.csv"
        part.write_text("".join(edit(part.read_text().splitlines(keepends=True))))

    with pytest.raises(CormelError, match=message):
        load(incident, db=db, replace=True, progress=Sabotage("import", spoil))
    assert only_the_current_server(db)
    assert (db / "stores" / "failed-logs" / "import.log").exists()
    shutil.rmtree(db / "csv")


@pytest.mark.parametrize(
    "limit", [50_000, 1_500_000], ids=["while writing CSVs", "while importing"]
)
def test_a_write_that_fails_stops_the_run(db, incident, cli, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = cli("load", incident, "--db", db, "--replace", "--skip-ae", status=1, preexec_fn=cap)
    assert "File too large" in done.stderr
    assert only_the_current_server(db)


@pytest.mark.extended
def test_a_disk_too_small_is_refused_with_figures_and_a_full_one_loses_nothing(
    old_database, incident, tmp_path
):
    generate(tmp_path / "large", files=1, trees=6000)
    with small_disk(tmp_path / "disk", 40) as disk, stopping(disk / "db") as db:
        db_stop(old_database[0])
        shutil.copytree(old_database[0], db, ignore=shutil.ignore_patterns("csv"))
        db_start(old_database[0])
        db_prune(db)
        with pytest.raises(
            CormelError, match=r"needs about \d+ MB of disk \(store \d+ MB.* MB free"
        ):
            load(tmp_path / "large", db=db, replace=True)
        with pytest.raises((CormelError, OSError), match="No space left"):
            load(tmp_path / "large", db=db, replace=True, skip_estimate=True)
        db_start(db)
        assert_same(database_graph(db), old_database[1])
