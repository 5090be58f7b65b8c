"""Time `tables sync` on TPC-H, with nothing changed and with 1% of the rows changed.

Each database has just been loaded, so Java has yet to compile the server's code. One row times the
second refresh instead, as on a server that keeps running from night to night.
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
    loads = []
    first_syncs = []

    def sync(mapping, db):
        return bench.command("tables", "sync", mapping, "--db", db)

    def merge(mapping, db):
        script = Path(__file__).with_name("merge_script.py")
        return run_program(sys.executable, script, mapping.parent, db)

    def after_load(refresh, loaded, *days):
        """Load a database, refresh it with each day's tables, and return the last of those runs."""
        with temporary_database(bench) as db:
            loads.append(bench.command("tables", "load", loaded, "--db", db))
            return [refresh(day, db) for day in days][-1]

    def first_sync():
        first_syncs.append(after_load(sync, first_day, second_day))
        return first_syncs[-1]

    rounds = min(bench.rounds, MAX_ROUNDS)
    yield bench.compare(
        f"`tables sync` of TPC-H {scale:g} with nothing changed, against `tables load`",
        lambda: after_load(sync, first_day, first_day),
        loads.pop,
        max_ratio=1,
    )
    yield bench.compare(
        "The same with 1% of the rows changed, against a batched MERGE of every row",
        first_sync,
        lambda: after_load(merge, first_day, second_day),
        max_ratio=0.2,
        rounds=rounds,
    )
    yield bench.compare(
        "The same on a server where each has run once before",
        lambda: after_load(sync, second_day, first_day, second_day),
        lambda: after_load(merge, first_day, first_day, second_day),
        max_ratio=0.2,
        rounds=rounds,
    )
    large = tpch_parquet(bench.folder, 10 * scale)
    larger_changes = write_second_day(large)
    yield bench.compare(
        f"`tables sync` of TPC-H {10 * scale:g} with 1% changed, against a tenth",
        lambda: after_load(sync, large, larger_changes),
        first_syncs.pop,
        MAX_GROWTH,
        MAX_MEMORY,
        rounds=1,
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
