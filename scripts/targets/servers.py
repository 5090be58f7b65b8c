"""Give a benchmark small databases whose servers have just started."""

import shutil
from contextlib import contextmanager

# A run that fills a database takes about a minute, so such a row has no more rounds than this.
MAX_ROUNDS = 2


def seed_database(bench, baseline=False):
    """Return a stopped database of one tree, made by this checkout or by the baseline.

    Its load also fills the caches of compiled kernels and of Java's classes.
    """
    trees = bench.folder / "seed-trees"
    if not trees.exists():
        bench.command("generate", trees, "--files", 1, "--trees", 1, "--seed", 1)
    db = bench.folder / ("baseline-seed" if baseline else "seed")
    if not db.exists():
        bench.command("load", *trees.glob("par_*"), "--db", db, baseline=baseline)
        bench.command("db", "stop", "--db", db, baseline=baseline)
    return db


@contextmanager
def temporary_database(bench, baseline=False):
    """Yield the path for a database, which is stopped and deleted afterwards."""
    db = bench.folder / "db"
    try:
        yield db
    finally:
        if (db / "stores").exists():
            bench.command("db", "stop", "--db", db, baseline=baseline)
        shutil.rmtree(db, ignore_errors=True)


@contextmanager
def started_database(bench, baseline=False):
    """Yield a copy of the seed database, whose server has just started."""
    seed = seed_database(bench, baseline)
    with temporary_database(bench, baseline) as db:
        shutil.copytree(seed, db, symlinks=True)
        bench.command("db", "start", "--db", db, baseline=baseline)
        yield db
