"""Measure the `tables` commands on TPC-H, beside other ways to make the same graph.

    python scripts/bench_tables.py [biocypher] [load] [append]

Each line of results is also added to bench/tables.md.
"""

import json
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import rivals
import table_rivals
from measuring import command, hardware, seconds_and_memory, timed
from targets.tpch import tpch_parquet

from cormel_import import db_status, query
from cormel_import.graph.schema import GraphSchema, Label


@contextmanager
def passing(folder):
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def build_csv(work, scale):
    """Seconds, the peak of memory, and the manifest."""
    mapping = tpch_parquet(work, scale)
    with passing(work / "csv") as out:
        seconds, memory = seconds_and_memory("tables", "build-csv", mapping, "--out", out)
        return seconds, memory, json.loads((out / "manifest.json").read_text())


def biocypher(work):
    seconds, _, manifest = build_csv(work, 1)
    ours = (sum(manifest["nodes"].values()) + sum(manifest["relationships"].values())) / seconds
    nodes, edges = table_rivals.biocypher_input(tpch_parquet(work, 0.02).parent)
    theirs = (len(nodes) + len(edges)) / rivals.biocypher_seconds(nodes, edges, work / "bio")
    return (
        f"rows a second: build-csv {ours:,.0f}; BioCypher {theirs:,.0f}; {ours / theirs:.0f} times"
    )


def load(work):
    mapping = tpch_parquet(work, 1)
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
        tpch_parquet(work, 0.001),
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
            mapping, project = tpch_parquet(work, scale), work / f"nodestream-{scale}"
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
    parts = {part.__name__: part for part in (biocypher, load, append)}
    Path("bench").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Path("bench/tables.md").open("a") as results:
        # This leaves the compiled kernels in the cache.
        build_csv(Path(folder), 0.01)
        for name in ["", *(sys.argv[1:] or parts)]:
            line = f"- {name}: {parts[name](Path(folder))}" if name else hardware()
            for stream in (sys.stdout, results):
                print(line, file=stream, flush=True)
