"""Time `tables load --append`: of new rows, of stored ones, and with many labels and types."""

import json
import random
from functools import partial

from targets.harness import MAX_GROWTH, MAX_MEMORY
from targets.servers import MAX_ROUNDS, started_database
from targets.tpch import tpch_parquet

SCALE = 0.1
KINDS = 3
ROWS_PER_KIND = 100
# An end without a label would also match the small keys of the seed database.
FIRST_ID = 1_000_000


def measure(bench):
    # A small run comes first, to fill the cache of compiled kernels.
    for baseline in (False, True):
        bench.command("tables", "check", tpch_parquet(bench.folder, 0.001), baseline=baseline)
    yield from _measure_tpch(bench)
    yield _measure_kinds(bench)


def _measure_tpch(bench):
    scale = SCALE * bench.size
    mapping = tpch_parquet(bench.folder, scale)
    # Each append of new rows is repeated at once, on the database that it has filled.
    repeats = {False: [], True: []}

    def append_twice(baseline=False):
        with started_database(bench, baseline) as db:
            first = _append(bench, mapping, db, baseline)
            repeats[baseline].append(_append(bench, mapping, db, baseline))
        return first

    rounds = min(bench.rounds, MAX_ROUNDS)
    against = f"against {bench.baseline_commit}"
    work = f"`tables load --append` of new rows (TPC-H {scale:g}), {against}"
    yield bench.compare(work, append_twice, partial(append_twice, True), 0.6, rounds=rounds)
    work = f"The same when every row is already there, {against}"
    yield bench.compare(work, repeats[False].pop, repeats[True].pop, 0.25, rounds=rounds)


def _measure_kinds(bench):
    def append(mapping):
        with started_database(bench) as db:
            return _append(bench, mapping, db)

    count = bench.scaled(KINDS)
    few = _write_kinds(bench.folder / "few-kinds", count)
    many = _write_kinds(bench.folder / "many-kinds", 10 * count)
    bench.command("tables", "check", few)
    work = f"An append with {10 * count} labels and types, against a tenth of those and of the rows"
    return bench.compare(work, partial(append, many), partial(append, few), MAX_GROWTH, MAX_MEMORY)


def _append(bench, mapping, db, baseline=False):
    return bench.command("tables", "load", mapping, "--db", db, "--append", baseline=baseline)


def _write_kinds(folder, count):
    """Write rows that name their own label and type, of `count` each, and return their mapping."""
    generator = random.Random(count)
    ids = range(FIRST_ID, FIRST_ID + ROWS_PER_KIND * count)
    lines = ["id,kind,target,link"]
    for row in ids:
        target = generator.choice(ids)
        lines.append(f"{row},Kind{row % count},{target},LINK{generator.randrange(count)}")
    mapping = {
        "sources": {"things": "things.csv"},
        "nodes": [{"from": "things", "label": {"from": "kind"}, "key": "id"}],
        "relationships": [
            {"from": "things", "type": {"from": "link"}, "start": "id", "end": "target"}
        ],
    }
    folder.mkdir()
    (folder / "things.csv").write_text("\n".join(lines) + "\n")
    (folder / "map.yaml").write_text(json.dumps(mapping))
    return folder / "map.yaml"
