"""A first load can be queried before it has its indexes, and gets them whatever stops it."""

import signal

import pytest
import requests
from graphs import assert_same, database_graph
from interrupting import Sabotage, load_reaching
from reference import reference_graph
from servers import wait_until
from trees import h, t, u, write_trees

from cormel_import import (
    CormelError,
    Progress,
    append,
    db_dump,
    db_start,
    db_status,
    generate,
    load,
    query,
)
from cormel_import.cli.progress import LineProgress
from cormel_import.neo4j.bolt import index_builder
from cormel_import.neo4j.bolt.indexes import index_states, indexes_of
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.runtime import selection
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.sources.cormel.model import SCHEMA

ALL_ONLINE = dict.fromkeys(indexes_of(SCHEMA), "ONLINE")


@pytest.fixture
def trees(tmp_path):
    return write_trees(tmp_path / "a.avro", [u("s", n, t(str(n), hops=[h()])) for n in (1, 2)])


def states(db):
    with connect(db, None) as session:
        return {index: found.state for index, found in index_states(session).items()}


def is_as_loaded(db):
    return DatabaseFolder(db).current().is_unchanged_since_load()


def interrupt():
    raise KeyboardInterrupt


def test_the_whole_graph_is_announced_and_answers_before_any_index_is_built(db, trees):
    notices = []

    def visit():
        status = db_status(db)
        assert status.running and not status.indexes_ready
        assert status.browser in notices[-1] and status.uri in notices[-1]
        assert states(db) == {}
        assert_same(database_graph(db), reference_graph([trees]))
        query("CREATE (:Mine)", db=db)

    progress = Sabotage("indexes", visit)
    progress.notice = notices.append
    assert load(trees, db=db, progress=progress).server.indexes_ready
    assert list(progress.seconds)[-2:] == ["check", "indexes"]
    assert states(db) == ALL_ONLINE
    assert not is_as_loaded(db)


def test_what_is_written_over_http_meanwhile_is_a_users_work_too(db, trees):
    def visit():
        address = db_status(db).browser.replace("browser/", "db/neo4j/query/v2")
        login = "neo4j", DatabaseFolder(db).password()
        requests.post(address, json={"statement": "CREATE (:Mine)"}, auth=login).raise_for_status()

    load(trees, db=db, progress=Sabotage("indexes", visit))
    assert not is_as_loaded(db)


def test_large_labels_come_in_the_order_that_analysts_need_and_show_their_progress(
    db, incident, monkeypatch, capsys
):
    monkeypatch.setattr(index_builder, "LARGE_LABEL_NODES", 1200)
    monkeypatch.setattr(index_builder, "LARGE_SCANS", 1)
    load(incident, db=db, progress=LineProgress())
    done = [line.strip() for line in capsys.readouterr().err.splitlines() if "): done" in line]
    assert [line[0] for line in done] == [*"UUUUUTTH"]
    assert "Usegment(TreeStatus): done" in done
    assert is_as_loaded(db)


def test_the_same_load_again_only_finishes_the_indexes_and_another_is_refused(
    db, trees, incident, tmp_path
):
    with pytest.raises(KeyboardInterrupt) as stopped:
        load(trees, db=db, progress=Sabotage("indexes", interrupt))
    assert "The graph is whole, but not its indexes" in stopped.value.__notes__[-1]
    with pytest.raises(CormelError, match="already has a database"):
        load(incident, db=db)
    with pytest.raises(CormelError, match="a dump would lack them"):
        db_dump(db, out=tmp_path / "neo4j.dump")
    assert load(trees, db=db, progress=(progress := Progress())).nodes["Usegment"] == 2
    assert "import" not in progress.seconds
    assert states(db) == ALL_ONLINE


def test_a_key_that_a_user_repeats_meanwhile_is_named_and_a_writer_finishes_the_rest(db, trees):
    def repeat_a_key():
        query("CREATE (:Usegment:Mine {key: 's_1'})", db=db)

    with pytest.raises(CormelError, match="s_1"):
        load(trees, db=db, progress=Sabotage("indexes", repeat_a_key))
    query("MATCH (n:Mine) DELETE n", db=db)
    append(trees, db=db)
    assert db_status(db).indexes_ready
    assert states(db) == ALL_ONLINE


@pytest.mark.extended
def test_after_a_load_and_its_server_die_within_a_constraint_a_start_finishes_all(db, tmp_path):
    generate(tmp_path / "in", files=1, trees=15_000)
    filling = "SHOW INDEXES YIELD labelsOrTypes AS l, state WHERE l = ['Hsegment']"
    with load_reaching("indexes", tmp_path / "in", "--db", db) as process:
        with connect(db, None) as session:
            wait_until(lambda: session.run(filling).data())
        process.send_signal(signal.SIGKILL)
        selection.stop_server(DatabaseFolder(db).current(), kill=True)
    assert not db_status(db).indexes_ready
    assert db_start(db).indexes_ready
    assert states(db) == ALL_ONLINE
