"""One run at a time writes to a database, however it reaches it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import keyed
import polars as pl
import pytest
from servers import wait_until

import cormel_import
from cormel_import import CormelError, query
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import SourceOpener
from cormel_import.neo4j.bolt import write_lock
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.options.groups import DatabaseOptions

HOLDER = """
import sys
from cormel_import.neo4j.bolt.sessions import connect
with connect("", sys.argv[1], writing=True):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def uri(scratch, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", (scratch / "password").read_text().strip())
    return cormel_import.db_status(scratch).uri


def test_of_runs_that_start_together_only_one_holds_the_lock_at_a_time(scratch, uri):
    def add_if_missing(_):
        with suppress(CormelError), connect("", uri, writing=True) as session:
            if not session.run("MATCH (n:Once) RETURN count(n)").value()[0]:
                session.run("UNWIND range(1, 20000) AS i CREATE (:Once)").consume()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_if_missing, range(4)))
    assert query("MATCH (n) RETURN count(n) AS n", db=scratch).rows == [{"n": 20000}]


def test_every_append_is_refused_until_the_holder_is_killed(scratch, uri, incident, tmp_path):
    cormel_import.generate(tmp_path / "traces", format="otlp", files=1, trees=1)
    mapping = {
        "version": 1,
        "nodes": [{"from": "towns", "label": "Town", "key": "id"}],
    }
    towns = {"towns": pl.DataFrame({"id": [1, 2]})}
    writers = [
        lambda: cormel_import.append(incident, uri=uri),
        lambda: cormel_import.append(tmp_path / "traces", db=scratch),
        lambda: cormel_import.apply_status(incident, db=scratch),
        lambda: cormel_import.tables_load(mapping, sources=towns, uri=uri),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, uri], **pipes) as holder:
        assert holder.stdout.readline() == b"locked\n"
        for write in writers:
            with pytest.raises(CormelError, match="Another run is using the database"):
                write()
        assert query("MATCH (n) RETURN n", db=scratch).rows == []
        holder.kill()
    writers[-1]()
    assert query("MATCH (n) RETURN labels(n) AS l", db=scratch).rows == [{"l": ["Town"]}] * 2
    query("DROP CONSTRAINT Town_id", db=scratch)


def test_a_command_can_read_what_is_stored_under_its_own_lock(scratch):
    options = DatabaseOptions(db=scratch, append=True)
    source = keyed.random_source(keyed.random_rows(2, 20))
    with open_destination(options) as destination:
        assert destination.session.run("RETURN 1").value() == [1]
        # Writing would wait for a second lock, if it did not use this session.
        written = destination.write(SourceOpener.of(source)).written
        stored = destination.session.run("MATCH (n) WHERE NOT n:CormelImportLock RETURN count(n)")
        assert stored.value() == [sum(written.nodes.values())]


def test_a_claim_that_is_not_renewed_expires_and_its_run_writes_no_more(scratch, uri, monkeypatch):
    monkeypatch.setattr(write_lock, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(write_lock, "EXPIRY_SECONDS", 0)
    with connect("", uri, writing=True) as suspended:
        with connect("", uri, writing=True) as successor:
            successor.run("CREATE (:Successor)").consume()
        with pytest.raises(CormelError, match="lost its lock"):
            suspended.execute_write(lambda transaction: transaction.run("CREATE (:Late)").consume())
    assert query("MATCH (n) RETURN labels(n) AS l", db=scratch).rows == [{"l": ["Successor"]}]


def test_a_holder_sends_heartbeats_and_leaves_no_transaction_open(scratch, uri, monkeypatch):
    def marked():
        cypher = "SHOW TRANSACTIONS YIELD transactionId, metaData WHERE metaData.host IS NOT NULL"
        return {row["transactionId"] for row in query(cypher, db=scratch).rows}

    monkeypatch.setattr(write_lock, "HEARTBEAT_SECONDS", 0.01)
    seen = set()
    with connect("", uri, writing=True):
        wait_until(lambda: seen.update(marked()) or len(seen) > 10)
    assert marked() == set()
