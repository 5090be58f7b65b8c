"""Measure `load` beside other ways to load the same trees; write a table and a chart to bench/.

The slow ways get the first trees of the first file, and all are compared by trees per second.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import rivals
from matplotlib.figure import Figure
from measuring import command, fastavro_reads, hardware, timed

from cormel_import.drawing.render.timings import NEO4J_STAGES
from cormel_import.neo4j.bolt.sessions import connect

OURS = "cormel-import load"
# Those that warm the server up, and those that are then timed.
MERGE_TREES, UNWIND_TREES = (1_000, 1_400), (10_000, 12_000)


def warm_up(work):
    """A first load leaves the compiled kernels, and its stop Java's ahead-of-time caches."""
    command("generate", work / "seed", "--files", 1, "--trees", 1, "--seed", 1)
    command("load", work / "seed", "--db", work / "first")
    command("db", "stop", "--db", work / "first")


def over_bolt(work, files, trees_per_file):
    """One after another, on a server that has the constraints and indexes in place."""
    (work / "bolt.conf").write_text(rivals.ROOMY_SERVER)
    command("load", work / "seed", "--db", work / "bolt", "--conf", work / "bolt.conf")
    trees = list(rivals.first_trees(files[0], sum(MERGE_TREES + UNWIND_TREES)))
    done, results = 0, {}
    try:
        with connect(work / "bolt", None) as session:
            for name, loader, counts in (
                ("batched UNWIND", rivals.batched_unwind, UNWIND_TREES),
                ("MERGE node by node", rivals.merge_node_by_node, MERGE_TREES),
            ):
                for count in counts:
                    some = trees[done : done + count]
                    results[name] = len(some), timed(loader, session, some, done + 2)
                    done += count
        seconds = timed(command, "append", files[1], "--db", work / "bolt")
        results["cormel-import append"] = trees_per_file, seconds
    finally:
        command("db", "stop", "--db", work / "bolt")
    shutil.rmtree(work / "bolt")
    return results


def measure(work, files, trees):
    command("generate", work / "in", "--files", files, "--trees", trees)
    paths, total = sorted((work / "in").glob("par_*")), files * trees
    warm_up(work)
    results = over_bolt(work, paths, trees)
    results["fastavro, only reading"] = total, timed(fastavro_reads, paths)
    some = list(rivals.first_trees(paths[0], UNWIND_TREES[1]))
    results["BioCypher, only writing files"] = (
        len(some),
        rivals.biocypher_writer(some, work / "bio"),
    )
    del some
    results["cormel-import build-csv"] = (
        total,
        timed(command, "build-csv", *paths, "--out", work / "csv"),
    )
    manifest = json.loads((work / "csv" / "manifest.json").read_text())
    rivals.with_string_ids(work / "csv", work / "common")
    shutil.rmtree(work / "csv")
    seconds = rivals.common_importer(work / "common", work / "common-db", manifest)
    results["neo4j-admin as commonly run"] = total, seconds
    for folder in ("common", "common-db"):
        shutil.rmtree(work / folder)
    results[OURS] = total, timed(command, "load", *paths, "--db", work / "db")
    command("db", "stop", "--db", work / "db")
    return results, json.loads((work / "db" / "timings.json").read_text())["stages"]


def report(results, stages, out):
    rates = dict(sorted(((name, n / s) for name, (n, s) in results.items()), key=lambda x: x[1]))
    lines = [hardware(), "", "| | Trees | Seconds | Trees a second | `load` is faster by |"]
    lines.append("| --- | ---: | ---: | ---: | ---: |")
    for name, rate in rates.items():
        count, seconds = results[name]
        lines.append(
            f"| {name} | {count:,} | {seconds:.1f} | {rate:,.0f} | {rates[OURS] / rate:.2f} |"
        )
    outside = 1 - sum(stages.get(name, 0) for name in NEO4J_STAGES) / results[OURS][1]
    lines += [
        "",
        f"Outside Neo4j's import, start and indexes: {outside:.1%} of `load`.",
        str(stages),
    ]
    out.mkdir(exist_ok=True)
    (out / "results.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072B2" if name.startswith("cormel") else "#999999" for name in rates]
    axes.bar_label(
        axes.barh(list(rates), list(rates.values()), color=colours, log=True),
        fmt="{:,.0f}",
        padding=3,
    )
    axes.set(xlabel="trees a second (logarithmic)", xlim=(1, 3 * max(rates.values())))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out / "loaders.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=16, help="at least 2")
    parser.add_argument("--trees", type=int, default=24_499, help="per file; at least 24,400")
    parser.add_argument("--out", type=Path, default=Path("bench"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(*measure(Path(folder), options.files, options.trees), options.out)
