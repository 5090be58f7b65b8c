"""A sync that is killed, or loses its server, is finished by the next. Two never both write."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from interrupting import Sabotage
from mappings import write
from servers import COMMAND, emptied
from syncing import changes, sync, typed_graph

from cormel_import import SyncUnavailableError, db_start, db_status, db_stop, tables_sync

MAPPING = """
    sources: {t: t.csv}
    nodes: [{label: {from: kind}, from: t, key: id}]
    relationships: [{type: NEXT, from: t, start: id, end: next, properties: [size]}]
"""
FIRST_DAY = "id,kind,next,size,old\n" + "".join(f"{i},{'Gone' if i % 3 else 'Step'},{(i + 3) % 60},1,x\n" for i in range(60))  # fmt: skip
SECOND_DAY = "id,kind,next,size\n" + "".join(f"{i},Step,{(i + 3) % 120},{i % 2}\n" for i in range(0, 120, 3))  # fmt: skip
# This syncs in small transactions, and kills itself once the stage that it is given has run one.
KILLED_SYNC = """
import os, sys
import cormel_import
from cormel_import.neo4j.bolt import rows
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner

def attempt_and_die(runner, batch, attempt=BatchRunner._attempt):
    attempt(runner, batch)
    os.kill(os.getpid(), 9)

class Killer(cormel_import.Progress):
    def begin(self, stage, steps):
        if stage == sys.argv[2]:
            BatchRunner._attempt = attempt_and_die

    def end(self, stage, seconds):
        if stage == sys.argv[2]:
            os.kill(os.getpid(), 9)

rows.ROWS_PER_TRANSACTION = 4
cormel_import.tables_sync("map.yaml", db=sys.argv[1], progress=Killer())
"""
STAGES = ["read", "compare nodes", "compare relationships", "delete", "store nodes", "store relationships", "indexes"]  # fmt: skip


def prepare(db):
    """Return the graph of the second day, and leave the first in the database."""
    sync(emptied(db), MAPPING, t=SECOND_DAY)
    expected = typed_graph(db)
    sync(emptied(db), MAPPING, t=FIRST_DAY)
    write({"t.csv": SECOND_DAY})
    return expected


def by_uri(db, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", (db / "password").read_text().strip())
    return db_status(db).uri


@pytest.mark.parametrize("stage", STAGES)
def test_the_next_run_finishes_one_that_was_killed(scratch, stage):
    expected = prepare(scratch)
    killed = subprocess.run([sys.executable, "-c", KILLED_SYNC, scratch, stage])
    assert killed.returncode == -signal.SIGKILL
    sync(scratch, MAPPING)
    assert typed_graph(scratch) == expected


def test_the_next_run_finishes_one_whose_server_went_away(one_tree_db, cli, monkeypatch):
    expected = prepare(one_tree_db)
    uri = by_uri(one_tree_db, monkeypatch)
    outage = Sabotage("store relationships", lambda: db_stop(one_tree_db))
    with pytest.raises(SyncUnavailableError) as failure:
        tables_sync("map.yaml", uri=uri, progress=outage)
    assert failure.value.__notes__ == ["The graph may be partly synced. Run again to finish it."]
    assert "is stopped" in cli("tables", "sync", "map.yaml", "--db", one_tree_db, status=6).stderr
    db_start(one_tree_db)
    assert set(changes(sync(one_tree_db, MAPPING))) == {"NEXT created", "NEXT updated"}
    assert typed_graph(one_tree_db) == expected


def test_a_second_sync_is_turned_away_while_one_runs(scratch, cli, monkeypatch):
    expected = prepare(scratch)
    refusals = []

    def try_others():
        for place in (["--db", scratch], ["--uri", by_uri(scratch, monkeypatch)]):
            refusals.append(cli("tables", "sync", "map.yaml", *place, status=6, timeout=120).stderr)

    tables_sync("map.yaml", db=scratch, progress=Sabotage("delete", try_others))
    assert ["Another run is using" in refusal for refusal in refusals] == [True, True]
    assert typed_graph(scratch) == expected


def test_syncs_that_start_together_write_the_difference_once(scratch, monkeypatch):
    expected = prepare(scratch)
    command = [*COMMAND, "tables", "sync", "map.yaml", "--uri", by_uri(scratch, monkeypatch)]
    with ThreadPoolExecutor(2) as executor:
        runs = list(executor.map(lambda _: subprocess.run(command, capture_output=True), range(2)))
    assert sorted(run.returncode for run in runs) in ([0, 0], [0, 6])
    assert typed_graph(scratch) == expected
