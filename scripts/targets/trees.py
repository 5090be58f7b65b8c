"""Time `build-csv`, `load` and `append` on synthetic CorMel files."""

from functools import partial

from measuring import fastavro_reads, timed

from targets.harness import Run
from targets.servers import MAX_ROUNDS, seed_database, started_database, temporary_database

FILES = 16
TREES_PER_FILE = 24_499


def measure(bench):
    folder = bench.folder / "trees"
    bench.command("generate", folder, "--files", FILES, "--trees", bench.scaled(TREES_PER_FILE))
    files = sorted(folder.glob("par_*"))
    for baseline in (False, True):
        seed_database(bench, baseline)

    work = "`build-csv` on CorMel trees, against fastavro only reading"
    ours = partial(bench.write, "build-csv", *files)
    yield bench.compare(work, ours, lambda: Run(timed(fastavro_reads, files)), 1 / 7)

    def load(baseline=False):
        with temporary_database(bench, baseline) as db:
            return bench.command("load", *files, "--db", db, baseline=baseline)

    def append(baseline=False):
        with started_database(bench, baseline) as db:
            return bench.command("append", files[0], "--db", db, baseline=baseline)

    rounds = min(bench.rounds, MAX_ROUNDS)
    for what, run, max_ratio in (
        (f"`load` of {FILES} CorMel files", load, 0.85),
        ("`append` of one CorMel file to a server that has just started", append, 0.75),
    ):
        work = f"{what}, against {bench.baseline_commit}"
        yield bench.compare(work, run, partial(run, baseline=True), max_ratio, rounds=rounds)
