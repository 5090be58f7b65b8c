"""Measure the `tables` commands on TPC-H, beside other ways to make the same graph.

    python scripts/bench_tables.py [polars] [biocypher] [scaling] [load] [append]

`scaling` needs 25 GB of disk. Each line of results is also added to bench/tables.md.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import rivals
import table_rivals
from measuring import command, hardware, seconds_and_memory, timed

from cormel_import import db_status, query
from cormel_import.graph.schema import GraphSchema, Label

ROUNDS = 5


def tpch(work, scale):
    """Return the mapping, which lies beside the Parquet files."""
    if not (folder := work / f"tpch-{scale}").exists():
        tables = ",".join(name for name, _ in table_rivals.NODES.values())
        program = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run(
            [program, "parquet", "-q", f"-s{scale}", f"-T{tables}", "-o", folder], check=True
        )
    return table_rivals.mapping(folder)


@contextmanager
def passing(folder):
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def build_csv(work, scale):
    """Seconds, the peak of memory, and the manifest."""
    mapping = tpch(work, scale)
    with passing(work / "csv") as out:
        seconds, memory = seconds_and_memory("tables", "build-csv", mapping, "--out", out)
        return seconds, memory, json.loads((out / "manifest.json").read_text())


def spread(values, digits=1):
    middle, low, high = (f"{own(values):.{digits}f}" for own in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def polars(work):
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(build_csv(work, 1)[0])
        with passing(work / "csv") as out:
            script = [sys.executable, table_rivals.__file__, tpch(work, 1).parent, out]
            theirs.append(timed(subprocess.check_call, script))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"build-csv {spread(ours)} s; polars {spread(theirs)} s; ratio {spread(ratios, 2)}"


def biocypher(work):
    seconds, _, manifest = build_csv(work, 1)
    ours = (sum(manifest["nodes"].values()) + sum(manifest["relationships"].values())) / seconds
    nodes, edges = table_rivals.biocypher_input(tpch(work, 0.02).parent)
    theirs = (len(nodes) + len(edges)) / rivals.biocypher_seconds(nodes, edges, work / "bio")
    return (
        f"rows a second: build-csv {ours:,.0f}; BioCypher {theirs:,.0f}; {ours / theirs:.0f} times"
    )


def scaling(work):
    (before, small, _), (seconds, large, _), (after, _, _) = (
        build_csv(work, s) for s in (1, 10, 1)
    )
    shutil.rmtree(tpch(work, 10).parent)
    return (
        f"scale 1: {before:.1f} s and {after:.1f} s, {small >> 20:,} MiB; "
        f"scale 10: {seconds:.1f} s, {large >> 20:,} MiB; "
        f"{2 * seconds / (before + after):.1f} times"
    )


def load(work):
    mapping = tpch(work, 1)
    with passing(work / "db") as db:
        ours = timed(command, "tables", "load", mapping, "--db", db)
        manifest = json.loads((db / "stores" / "1" / "manifest.json").read_text())
        stages = json.loads((db / "timings.json").read_text())["stages"]
        command("db", "stop", "--db", db)
    keys = {label: Label(key=dict.fromkeys(key)) for label, (_, key) in table_rivals.NODES.items()}
    with passing(work / "ready") as csv, passing(work / "db") as db:
        table_rivals.ready_made_csv(mapping.parent, csv)
        theirs = rivals.common_importer(csv, db, manifest, GraphSchema(keys, {}))
    return f"load {ours:.0f} s; neo4j-admin {theirs:.0f} s; ratio {ours / theirs:.2f}; {stages}"


def append(work):
    """Each way fills the same server, emptied, after it has warmed that up on a smaller scale."""
    program = table_rivals.install_nodestream(work / "nodestream")
    (work / "bolt.conf").write_text(rivals.ROOMY_SERVER)
    command(
        "tables",
        "load",
        tpch(work, 0.001),
        "--db",
        db := work / "bolt",
        "--conf",
        work / "bolt.conf",
    )
    uri, password, seconds, counts = (
        db_status(db).uri,
        (db / "password").read_text().strip(),
        {},
        set(),
    )
    try:
        for scale in (0.005, 0.03):
            mapping, project = tpch(work, scale), work / f"nodestream-{scale}"
            table_rivals.nodestream_project(mapping.parent, project, uri, password)
            counts = set()
            for name, run in (
                ("append", [command, "tables", "load", mapping, "--db", db, "--append"]),
                ("nodestream", [table_rivals.nodestream, program, project]),
            ):
                query("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS", db=db)
                seconds[name] = timed(*run)
                (found,) = query("RETURN COUNT { () } AS n, COUNT { ()-->() } AS r", db=db).rows
                counts.add(tuple(found.values()))
    finally:
        command("db", "stop", "--db", db)
    ((nodes, relationships),) = counts
    return (
        f"{nodes:,} nodes, {relationships:,} relationships: append {seconds['append']:.1f} s; "
        f"nodestream {seconds['nodestream']:.1f} s; "
        f"{seconds['nodestream'] / seconds['append']:.1f} times"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (polars, biocypher, scaling, load, append)}
    Path("bench").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Path("bench/tables.md").open("a") as results:
        # This leaves the compiled kernels in the cache.
        build_csv(Path(folder), 0.01)
        for name in ["", *(sys.argv[1:] or parts)]:
            line = f"- {name}: {parts[name](Path(folder))}" if name else hardware()
            for stream in (sys.stdout, results):
                print(line, file=stream, flush=True)
