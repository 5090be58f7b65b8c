"""A table is read in segments, whose types are guessed from the first, from one snapshot."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from cormel_import.formats.tabular.chunks import LINE, ReadOptions, every_column
from cormel_import.formats.tabular.readers import make_chunks
from cormel_import.formats.tabular.sqlite import reader, snapshot

VALUES = [None, 1, 7, 2**60 + 1, 0.5, 1e300, "text", "", b"\xff"]


def create(path, declaration, rows, script=""):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"CREATE TABLE t{declaration}")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", rows)
        database.commit()
        database.executescript(script)
    return path


def read(path, monkeypatch, rows_per_segment, table="t"):
    monkeypatch.setattr(reader, "ROWS_PER_SEGMENT", rows_per_segment)
    chunks = make_chunks(path, ReadOptions(table=table), path.with_suffix(".chunk"))
    frame = pl.concat(chunk.read(every_column) for chunk in chunks)
    return frame.schema, frame.rows(), {chunk.untyped for chunk in chunks}


@pytest.mark.parametrize("declared_type", ["", "BOOLEAN", "TEXT COLLATE NOCASE"])
@pytest.mark.parametrize("first", VALUES)
def test_a_late_value_of_another_class_gives_what_an_early_one_does(
    tmp_path, monkeypatch, declared_type, first
):
    for number, last in enumerate(VALUES):
        rows = [[first], [first], [first], [last]]
        path = create(tmp_path / f"{number}.db", f"(x {declared_type})", rows)
        assert read(path, monkeypatch, 2) == read(path, monkeypatch, 100), last


@pytest.mark.parametrize(
    ("declaration", "table"),
    [
        ("(id INTEGER PRIMARY KEY, x)", "t"),
        ("(rowid, oid)", "t"),
        ("(id PRIMARY KEY, x) WITHOUT ROWID", "t"),
        ("(id, x)", "v"),
    ],
)
def test_every_row_is_read_once_and_in_order(tmp_path, monkeypatch, declaration, table):
    rows = [(-(2**63), 0.5), (-5, 1), (0, 2), (9, 3), (10, 4), (2**62, 5), (2**63 - 1, 6)]
    path = create(tmp_path / "t.db", declaration, rows, "CREATE VIEW v AS SELECT * FROM t")
    schema, read_rows, _ = read(path, monkeypatch, 2, table)
    assert schema.names()[-1] == LINE
    assert read_rows == [(*row, line) for line, row in enumerate(rows, 1)]


@pytest.mark.parametrize("commits_while_opening", [False, True])
def test_all_connections_see_the_file_as_it_was_at_one_time(
    tmp_path, monkeypatch, commits_while_opening
):
    path = create(tmp_path / "t.db", "(x)", [[1]], "PRAGMA journal_mode = WAL")
    begin_reading = snapshot._begin_reading
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:

        def commit_and_begin(connection):
            writer.execute("UPDATE t SET x = x + 1")
            return begin_reading(connection)

        if commits_while_opening:
            monkeypatch.setattr(snapshot, "_begin_reading", commit_and_begin)
        with snapshot.open_snapshot(f"{path.as_uri()}?mode=ro", 3) as opened:
            (value,) = writer.execute("SELECT x FROM t").fetchone()
            writer.execute("UPDATE t SET x = 0")
            assert {opened.first_row("SELECT x FROM t") for _ in range(3)} == {(value,)}
