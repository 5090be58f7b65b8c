"""Time `tables sync` on TPC-H, with nothing changed and with 1% of the rows changed.

Each sync follows the load of its database at once, and so meets a server that has just started.
"""

import shutil
import sys
from pathlib import Path

import polars as pl
import table_rivals

from targets.harness import MAX_GROWTH, run_program
from targets.servers import MAX_ROUNDS, seed_database, temporary_database
from targets.tpch import tpch_parquet

SCALE = 0.1
MAX_MEMORY = 2 << 30
# Of this many rows, one is changed, one is deleted and one is added.
PERIOD = 300
NEW_KEYS_FROM = 1_000_000_000


def measure(bench):
    seed_database(bench)
    scale = SCALE * bench.size
    first_day = tpch_parquet(bench.folder, scale)
    second_day = write_second_day(first_day)
    rounds = min(bench.rounds, MAX_ROUNDS)
    loads = []
    changed = []

    def sync_after_load(first, second):
        with temporary_database(bench) as db:
            loads.append(bench.command("tables", "load", first, "--db", db))
            return bench.command("tables", "sync", second, "--db", db)

    def sync_changes():
        changed.append(sync_after_load(first_day, second_day))
        return changed[-1]

    def merge_after_load():
        with temporary_database(bench) as db:
            bench.command("tables", "load", first_day, "--db", db)
            script = Path(__file__).with_name("merge_script.py")
            return run_program(sys.executable, script, second_day.parent, db)

    work = f"`tables sync` of TPC-H {scale:g} with nothing changed, against `tables load`"
    yield bench.compare(work, lambda: sync_after_load(first_day, first_day), loads.pop, 1)
    work = "The same with 1% of the rows changed, against a batched MERGE of every row"
    yield bench.compare(work, sync_changes, merge_after_load, 0.2, rounds=rounds)

    large = tpch_parquet(bench.folder, 10 * scale)
    larger_changes = write_second_day(large)
    work = "The same at ten times the size, against a tenth"
    yield bench.compare(
        work, lambda: sync_after_load(large, larger_changes), changed.pop, MAX_GROWTH, MAX_MEMORY, 1
    )


def write_second_day(mapping):
    """Write the tables again with 1% of the rows different, and return their mapping."""
    folder = mapping.parent.with_name(f"{mapping.parent.name}-later")
    folder.mkdir()
    turn = pl.int_range(pl.len()) % PERIOD
    for label, (name, key) in table_rivals.NODES.items():
        rows = table_rivals.table(mapping.parent, label).collect()
        comment = pl.col(rows.columns[-1])
        new_rows = rows.filter(turn == 0).with_columns(pl.col(key[-1]) + NEW_KEYS_FROM)
        if label == "LineItem":
            # Only these can go and leave no foreign key dangling. Some get another part.
            part = pl.col("l_partkey")
            rows = rows.with_columns(pl.when(turn == 1).then(part.shift()).otherwise(part))
        is_changed = turn == 1 if label == "LineItem" else turn.is_in([1, 2])
        rows = rows.with_columns(pl.when(is_changed).then(comment + "!").otherwise(comment))
        if label == "LineItem":
            rows = rows.filter(turn != 2)
        pl.concat([rows, new_rows]).write_parquet(folder / f"{name}.parquet")
    return Path(shutil.copy(mapping, folder))
