"""Time `tables build-csv` on TPC-H: from each format, beside a polars script, and at ten times.

Ten times the scale needs 25 GB of disk.
"""

import shutil
import sys
from functools import partial

import table_rivals

from targets.harness import run_program
from targets.tpch import convert, tpch_parquet

# By file ending: the format's name, and how many times as long as Parquet it may take.
FORMATS = {
    "sqlite": ("SQLite", 2.5),
    "jsonl": ("JSON Lines", 2.5),
    "csv": ("CSV", 1.8),
    "avro": ("Avro", 1.8),
}
SCALE_OF_FORMATS = 0.5
MAX_MEMORY = 1536 << 20


def measure(bench):
    def build_csv(mapping):
        return partial(bench.write, "tables", "build-csv", mapping)

    # Small runs come first, to fill the cache of compiled kernels.
    small = tpch_parquet(bench.folder, 0.001)
    parquet = tpch_parquet(bench.folder, SCALE_OF_FORMATS * bench.size)
    for ending, (name, max_ratio) in FORMATS.items():
        build_csv(convert(small, ending))()
        work = f"`tables build-csv` from {name}, against the same rows as Parquet"
        ours = build_csv(convert(parquet, ending))
        yield bench.compare(work, ours, build_csv(parquet), max_ratio)
    shutil.rmtree(parquet.parent)

    once = tpch_parquet(bench.folder, bench.size)
    work = f"`tables build-csv` on TPC-H {bench.size:g}, against a polars script"
    yield bench.compare(work, build_csv(once), partial(_polars_script, bench, once), 1.2)

    tenfold = tpch_parquet(bench.folder, 10 * bench.size)
    work = f"TPC-H {10 * bench.size:g}, against TPC-H {bench.size:g}"
    yield bench.compare(work, build_csv(tenfold), build_csv(once), 11, MAX_MEMORY, rounds=1)


def _polars_script(bench, mapping):
    out = bench.folder / "polars"
    run = run_program(sys.executable, table_rivals.__file__, mapping.parent, out)
    shutil.rmtree(out)
    return run
